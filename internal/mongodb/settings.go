package mongodb

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/internal/setting"
)

// Settings say where MongoDB is.
type Settings struct {
	URI     setting.Secret `env:"MONGO_URI" help:"The source's connection string, with credentials, TLS and read preference as for any driver. Without it, run connects to mongodb://127.0.0.1:27017."`
	URIFile string         `env:"MONGO_URI_FILE" help:"A file that holds MONGO_URI."`

	Username     string         `env:"MONGO_USERNAME" help:"The user's name as it is, without percent-encoding. It replaces the login in MONGO_URI."`
	Password     setting.Secret `env:"MONGO_PASSWORD" help:"The password of MONGO_USERNAME as it is, without percent-encoding."`
	PasswordFile string         `env:"MONGO_PASSWORD_FILE" help:"A file that holds MONGO_PASSWORD."`
}

// Validate checks the URI without connecting.
func (s Settings) Validate() error {
	uri, err := s.uri()
	if err != nil {
		return err
	}
	if strings.HasPrefix(uri, "mongodb+srv://") { // parsing that form asks DNS
		return refuseByHost("MONGO_URI", uri)
	}
	_, err = Options("MONGO_URI", uri, "")
	return err
}

func (s Settings) uri() (string, error) {
	uri, err := setting.Reveal("MONGO_URI", s.URI, s.URIFile)
	if uri == "" {
		uri = "mongodb://127.0.0.1:27017"
	}
	password, passwordErr := setting.Reveal("MONGO_PASSWORD", s.Password, s.PasswordFile)
	if s.Username != "" {
		uri = WithLogin(uri, s.Username, password)
	} else if password != "" {
		passwordErr = setting.Invalid("MONGO_USERNAME", errors.New("required with a password"))
	}
	return uri, cmp.Or(err, passwordErr)
}

var login = regexp.MustCompile(`://(?:[^/]*@)?`)

// WithLogin returns a URI that has this login in place of any other.
func WithLogin(uri, username, password string) string {
	at := login.FindStringIndex(uri)
	if at == nil {
		return uri // which Options refuses
	}
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	return uri[:at[0]] + "://" + strings.TrimSuffix(escape(username)+":"+escape(password), ":") + "@" + uri[at[1]:]
}

var credentials = regexp.MustCompile(`(?s)://.*@`)

// Options parses the URI that a variable holds. Its errors hold no password.
func Options(variable, uri, appName string) (*options.ClientOptions, error) {
	if err := refuseByHost(variable, uri); err != nil {
		return nil, err
	}
	parsed := defaults().SetAppName(appName).ApplyURI(uri)
	err := parsed.Validate()
	if err == nil {
		return parsed, nil
	}
	if credentials.MatchString(uri) {
		// The driver quotes what it cannot parse, which may be part of a password.
		err = options.Client().ApplyURI(credentials.ReplaceAllString(uri, "://user:password@")).Validate()
		if err == nil {
			err = errors.New("percent-encode any of : / ? # [ ] @ % in the user name and the password")
		}
	}
	return nil, setting.Invalid(variable, fmt.Errorf("not a URI such as mongodb://user:password@host:27017/?replicaSet=rs0: %w", err))
}

// defaults are what a URI can override. They decide how soon an outage is
// noticed, which the length of a request cannot tell.
func defaults() *options.ClientOptions {
	// The driver gives up on a member whose heartbeat is late by the connect timeout.
	const heartbeat, connectTimeout = 2 * time.Second, 10 * time.Second
	// Keep-alives find a single connection that a firewall has dropped.
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 5}
	return options.Client().SetHeartbeatInterval(heartbeat).SetConnectTimeout(connectTimeout).
		SetDialer(&net.Dialer{KeepAliveConfig: keepAlive}).
		SetServerSelectionTimeout(3 * time.Second) // a short wait brings the reason for an outage to the log soon
}
