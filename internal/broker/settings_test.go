package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/caarlos0/env/v11"

	"tailrace/internal/setting"
)

func parse(variables string) (Settings, error) {
	environment := map[string]string{}
	for variable := range strings.SplitSeq(variables, ";") {
		name, value, _ := strings.Cut(variable, "=")
		environment["KAFKA_"+name] = value
	}
	settings, err := env.ParseAsWithOptions[Settings](env.Options{Environment: environment})
	return settings, errors.Join(err, settings.Validate())
}

func TestSettingsWorkAsPeopleTypeThem(t *testing.T) {
	settings, err := parse("BROKERS= SASL_SSL://a.test:9093/, b.test,[::1],\n;SASL= SCRAM_SHA_512 ;USERNAME=u;PASSWORD=p")
	if want := []string{"a.test:9093", "b.test:9092", "[::1]:9092"}; err != nil || settings.SASL != ScramSHA512 || !slices.Equal(settings.addresses(), want) {
		t.Fatalf("got %v and %v: %v", settings.addresses(), settings.SASL, err)
	}
}

func TestBadSettingsNameTheVariableAndNoSecret(t *testing.T) {
	const oauth = "SASL=oauthbearer;USERNAME=u;PASSWORD=hunter2;"
	for variables, variable := range map[string]string{
		"BROKERS=,":                                            "BROKERS",
		"BROKERS=a:1 b:2":                                      "BROKERS",
		"BROKERS=a:99999":                                      "BROKERS",
		"BROKERS=kafka://u:hunter2@a:1":                        "BROKERS",
		"TLS_CA=ca.pem":                                        "TLS",
		"TLS=on;TLS_CA=missing.pem":                            "TLS_CA",
		"TLS=on;TLS_CA=settings.go":                            "TLS_CA",
		"TLS=on;TLS_CERT=settings.go":                          "TLS_KEY",
		"TLS=on;TLS_CERT=settings.go;TLS_KEY=tls.go":           "TLS_CERT",
		"TLS=on;TLS_CERT=tls.go;TLS_KEY=-----hunter2":          "TLS_KEY",
		"PASSWORD=hunter2":                                     "SASL",
		"SASL=plain;PASSWORD=hunter2":                          "USERNAME",
		"SASL=plain;USERNAME=u":                                "PASSWORD",
		"SASL=plain;USERNAME=u;PASSWORD_FILE=missing":          "PASSWORD_FILE",
		"SASL=aws-msk-iam":                                     "TLS",
		"MAX_REQUEST=1000":                                     "MAX_REQUEST",
		"OAUTH_TOKEN_FILE=token":                               "SASL",
		"SASL=oauthbearer;OAUTH_TOKEN_FILE=missing":            "OAUTH_TOKEN_FILE",
		"SASL=oauthbearer;OAUTH_TOKEN_FILE=settings_test.go":   "OAUTH_TOKEN_FILE",
		oauth + "OAUTH_TOKEN_FILE=token":                       "OAUTH_TOKEN_FILE",
		"OAUTH_SCOPES=kafka":                                   "SASL",
		oauth:                                                  "OAUTH_TOKEN_URL",
		oauth + "OAUTH_TOKEN_URL=https://u:hunter2@a":          "OAUTH_TOKEN_URL",
		oauth + "OAUTH_TOKEN_URL=https://a;OAUTH_EXTENSIONS=x": "OAUTH_EXTENSIONS",
	} {
		_, err := parse(variables)
		if bad, ok := errors.AsType[*setting.Error](err); !ok || bad.Variable != "KAFKA_"+variable || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", variables, err)
		}
	}
}

func TestPasswordThatSCRAMForbidsIsNotQuoted(t *testing.T) {
	_, err := Settings{SASL: ScramSHA256, Username: "u", Password: "hunter2\x07"}.passwordMechanism()
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}

// firstCause returns the error of a call that is given up at its first failure.
func firstCause(t *testing.T, settings Settings) error {
	t.Helper()
	client, err := New(settings, "test")
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	_, err = client.Describe(WithObserver(ctx, func(error) { giveUp() }), "topic")
	return err
}

func TestWebServerIsNotTakenForABroker(t *testing.T) {
	web, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer web.Close()
	go func() {
		for conn, err := web.Accept(); err == nil; conn, err = web.Accept() {
			_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	err = firstCause(t, Settings{Brokers: []string{web.Addr().String()}})
	if !errors.Is(err, errNotKafka) || !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
