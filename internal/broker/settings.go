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
	Brokers setting.List `env:"KAFKA_BROKERS" envDefault:"127.0.0.1:9092"`

	// MaxRequest is the brokers' socket.request.max.bytes, or 0 to find it out.
	MaxRequest setting.Bytes `env:"KAFKA_MAX_REQUEST"`

	TLS     setting.Bool `env:"KAFKA_TLS" envDefault:"false"`
	TLSCA   string       `env:"KAFKA_TLS_CA"`
	TLSCert string       `env:"KAFKA_TLS_CERT"`
	TLSKey  string       `env:"KAFKA_TLS_KEY"`

	SASL         Mechanism      `env:"KAFKA_SASL" envDefault:"off"`
	Username     string         `env:"KAFKA_USERNAME"` // with OAuth, the client id
	Password     setting.Secret `env:"KAFKA_PASSWORD"` // with OAuth, the client secret
	PasswordFile string         `env:"KAFKA_PASSWORD_FILE"`

	OAuthTokenFile  string       `env:"KAFKA_OAUTH_TOKEN_FILE"`
	OAuthTokenURL   string       `env:"KAFKA_OAUTH_TOKEN_URL"`
	OAuthScopes     setting.List `env:"KAFKA_OAUTH_SCOPES"`
	OAuthAudience   string       `env:"KAFKA_OAUTH_AUDIENCE"`
	OAuthExtensions setting.List `env:"KAFKA_OAUTH_EXTENSIONS"` // name=value, sent to the broker with the token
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
