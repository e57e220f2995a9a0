package broker

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"tailrace/internal/setting"
)

// Settings say where Kafka is and how to log in to it.
type Settings struct {
	Brokers setting.List `env:"KAFKA_BROKERS" envDefault:"127.0.0.1:9092" help:"The brokers to connect to first, each as host:port."`

	// MaxRequest is the brokers' socket.request.max.bytes, or 0 to find it out.
	MaxRequest setting.Bytes `env:"KAFKA_MAX_REQUEST" example:"1MiB" help:"The largest request that the brokers take, from 64KiB to 100MiB. Without it Tailrace finds the limit by trial."`

	TLS     setting.Bool `env:"KAFKA_TLS" envDefault:"false" help:"Whether to connect to the brokers with TLS."`
	TLSCA   string       `env:"KAFKA_TLS_CA" help:"A PEM file of the certificate authorities to trust for Kafka, in place of the system's."`
	TLSCert string       `env:"KAFKA_TLS_CERT" help:"A PEM file with the client's certificate, for mutual TLS."`
	TLSKey  string       `env:"KAFKA_TLS_KEY" help:"A PEM file with the unencrypted key of KAFKA_TLS_CERT."`

	SASL         Mechanism      `env:"KAFKA_SASL" envDefault:"off" help:"The SASL mechanism with which to log in to Kafka."`
	Username     string         `env:"KAFKA_USERNAME" help:"The SASL user, or the OAuth client id."`
	Password     setting.Secret `env:"KAFKA_PASSWORD" help:"The SASL password, or the OAuth client secret."`
	PasswordFile string         `env:"KAFKA_PASSWORD_FILE" help:"A file that holds KAFKA_PASSWORD."`

	OAuthTokenFile  string       `env:"KAFKA_OAUTH_TOKEN_FILE" help:"A file that holds the bearer token, in place of a token endpoint, a client id and a secret."`
	OAuthTokenURL   string       `env:"KAFKA_OAUTH_TOKEN_URL" help:"The token endpoint for OAuth's client credentials grant."`
	OAuthScopes     setting.List `env:"KAFKA_OAUTH_SCOPES" help:"The scopes to ask the token endpoint for."`
	OAuthAudience   string       `env:"KAFKA_OAUTH_AUDIENCE" help:"The audience to ask the token endpoint for."`
	OAuthExtensions setting.List `env:"KAFKA_OAUTH_EXTENSIONS" example:"logicalCluster=lkc-1" help:"SASL extensions that are sent to the broker with the token, each as name=value."`
}

// Validate reports the first fault, and reads the files that the settings name.
func (s Settings) Validate() error {
	if len(s.Brokers) == 0 {
		return setting.Invalid("KAFKA_BROKERS", errors.New("name at least one broker as host:port"))
	}
	for i, address := range s.addresses() {
		if err := checkAddress(address); err != nil {
			return setting.Invalid("KAFKA_BROKERS", fmt.Errorf("broker %d: %w", i+1, err))
		}
	}
	if s.MaxRequest != 0 && s.MaxRequest < 64_000 {
		return setting.Invalid("KAFKA_MAX_REQUEST", fmt.Errorf("%s is too small: use 64KiB or more", s.MaxRequest))
	}
	if err := s.validateTLS(); err != nil {
		return err
	}
	return s.validateSASL()
}

// addresses returns the brokers as host:port. It accepts the listener prefix
// that Java's clients do, as in SASL_SSL://host:9093, and a missing port.
func (s Settings) addresses() []string {
	addresses := make([]string, len(s.Brokers))
	for i, address := range s.Brokers {
		if _, rest, found := strings.Cut(address, "://"); found {
			address = strings.TrimSuffix(rest, "/")
		}
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += ":9092"
		}
		addresses[i] = address
	}
	return addresses
}

func checkAddress(address string) error {
	if strings.Contains(address, "@") {
		return errors.New("a login does not belong in the address; set TAILRACE_KAFKA_USERNAME and TAILRACE_KAFKA_PASSWORD")
	}
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.Atoi(port); err != nil || host == "" || strings.ContainsAny(host, " \t/") || number < 1 || number > 65535 {
		return fmt.Errorf("%q is not host:port; put commas between brokers", address)
	}
	return nil
}
