package stack

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The listeners of a secured broker, beside its plaintext one.
const (
	TLSListener      = "TLS"      // asks for no login
	MutualListener   = "MUTUAL"   // TLS with a client certificate
	LoginListener    = "LOGIN"    // TLS with PLAIN, both SCRAMs or OAUTHBEARER
	ExpiringListener = "EXPIRING" // no TLS; SCRAM-SHA-256 sessions that last a second
)

// Superuser passes every ACL, whichever way it logs in. So does a client of the
// listeners that ask for no login.
const (
	Superuser = "admin"
	Password  = "correct horse+battery"
)

// SecureKafka is one broker with an authorizer that denies by default.
type SecureKafka struct {
	*Kafka
	Authority *Authority // of the broker's certificate, and of those that it trusts
	Tokens    *TokenServer

	dir string
}

// StartSecureKafka starts the broker and its token server.
func StartSecureKafka(ctx context.Context) (*SecureKafka, error) {
	k := &SecureKafka{}
	if err := k.start(ctx); err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

func (k *SecureKafka) start(ctx context.Context) (err error) {
	k.dir, err = TempDir()
	if err != nil {
		return err
	}
	k.Authority, err = NewAuthority(k.dir)
	if err != nil {
		return err
	}
	identity, err := k.Authority.Issue("broker")
	if err != nil {
		return err
	}
	pem, err := os.ReadFile(identity.BothFile)
	if err != nil {
		return err
	}
	k.Tokens, err = startTokenServer()
	if err != nil {
		return err
	}
	k.Kafka, err = StartKafka(ctx, KafkaOptions{
		Listeners:  map[string]string{TLSListener: "SSL", MutualListener: "SSL", LoginListener: "SASL_SSL", ExpiringListener: "SASL_PLAINTEXT"},
		Properties: k.settings(string(pem)),
		JVMArgs:    []string{"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=" + k.Tokens.keysURL()},
	})
	if err != nil {
		return err
	}
	return k.addSCRAMSuperuser(ctx)
}

func (k *SecureKafka) addSCRAMSuperuser(ctx context.Context) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(k.Brokers()...))
	if err != nil {
		return err
	}
	defer admin.Close()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		user := kadm.UpsertSCRAM{User: Superuser, Mechanism: mechanism, Iterations: 4096, Password: Password}
		altered, err := admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{user})
		if err := cmp.Or(err, altered.Error()); err != nil {
			return fmt.Errorf("add the SCRAM user: %w", err)
		}
	}
	return nil
}

// ChecksSignedTokens reports whether the broker has the validator that the tokens of TokenServer need.
func ChecksSignedTokens() bool { return !KafkaBefore(3, 4) }

func (k *SecureKafka) settings(pem string) map[string]string {
	const security = "org.apache.kafka.common.security."
	const scram = security + "scram.ScramLoginModule required;"
	on := func(listener, name string) string { return "listener.name." + strings.ToLower(listener) + "." + name }
	settings := map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":           "User:ANONYMOUS;User:" + Superuser + ";User:CN=" + Superuser,

		"ssl.keystore.type":                   "PEM",
		"ssl.keystore.key":                    pem, // before Kafka 3.2, a key in a file needs a password
		"ssl.keystore.certificate.chain":      pem,
		"ssl.truststore.type":                 "PEM",
		"ssl.truststore.location":             k.Authority.File,
		on(MutualListener, "ssl.client.auth"): "required",

		on(LoginListener, "sasl.enabled.mechanisms"):        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		on(LoginListener, "plain.sasl.jaas.config"):         fmt.Sprintf("%splain.PlainLoginModule required user_%s=%q;", security, Superuser, Password),
		on(LoginListener, "scram-sha-256.sasl.jaas.config"): scram,
		on(LoginListener, "scram-sha-512.sasl.jaas.config"): scram,

		on(LoginListener, "oauthbearer.sasl.jaas.config"):                   security + "oauthbearer.OAuthBearerLoginModule required;",
		on(LoginListener, "oauthbearer.sasl.server.callback.handler.class"): security + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		"sasl.oauthbearer.jwks.endpoint.url":                                k.Tokens.keysURL(),
		"sasl.oauthbearer.expected.issuer":                                  k.Tokens.URL,
		"sasl.oauthbearer.expected.audience":                                TokenAudience,

		on(ExpiringListener, "sasl.enabled.mechanisms"):                 "SCRAM-SHA-256",
		on(ExpiringListener, "scram-sha-256.sasl.jaas.config"):          scram,
		on(ExpiringListener, "scram-sha-256.connections.max.reauth.ms"): "1000",
	}
	if usesZooKeeper() {
		settings["authorizer.class.name"] = "kafka.security.authorizer.AclAuthorizer"
	}
	if !ChecksSignedTokens() {
		settings[on(LoginListener, "sasl.enabled.mechanisms")] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
		delete(settings, on(LoginListener, "oauthbearer.sasl.server.callback.handler.class"))
	}
	return settings
}

// Close ends both servers and deletes their files.
func (k *SecureKafka) Close() {
	k.Kafka.Close()
	if k.Tokens != nil {
		k.Tokens.Close()
	}
	_ = os.RemoveAll(k.dir)
}
