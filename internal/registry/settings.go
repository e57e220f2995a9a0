package registry

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"strings"

	"tailrace/internal/setting"
)

// Settings say where the registry is, how to log in to it, and how subjects are named.
type Settings struct {
	URLs         setting.List `env:"SCHEMA_REGISTRY_URL" example:"https://registry.example.com" help:"The address of the schema registry. Several are tried in turn."`
	Strategy     Strategy     `env:"SCHEMA_REGISTRY_SUBJECT_STRATEGY" envDefault:"topic" help:"What a subject is named after, as in Confluent's subject name strategies."`
	AutoRegister setting.Bool `env:"SCHEMA_REGISTRY_AUTO_REGISTER" envDefault:"true" help:"With false, schemas are only looked up, and someone else has to register them."`
	// Normalize has the registry normalize a schema before it compares or stores it. Only a converter's options set it.
	Normalize bool

	Username     string         `env:"SCHEMA_REGISTRY_USERNAME" help:"The user name or API key for the registry's basic authentication."`
	Password     setting.Secret `env:"SCHEMA_REGISTRY_PASSWORD" help:"The password or API secret for the registry's basic authentication."`
	PasswordFile string         `env:"SCHEMA_REGISTRY_PASSWORD_FILE" help:"A file with the registry's password. It is read for each request."`
	Token        setting.Secret `env:"SCHEMA_REGISTRY_TOKEN" help:"A bearer token for the registry, in place of a user name and a password."`
	TokenFile    string         `env:"SCHEMA_REGISTRY_TOKEN_FILE" help:"A file with the registry's bearer token. It is read for each request."`

	TLSCA   string `env:"SCHEMA_REGISTRY_TLS_CA" help:"A PEM file with the authorities to trust for the registry, in place of the system's."`
	TLSCert string `env:"SCHEMA_REGISTRY_TLS_CERT" help:"A PEM file with the client certificate for the registry's mutual TLS."`
	TLSKey  string `env:"SCHEMA_REGISTRY_TLS_KEY" help:"A PEM file with the unencrypted key of the registry's client certificate."`
}

// Validate reports the first fault, and reads the files that the settings name.
func (s Settings) Validate() error {
	_, loginErr := s.authorization()
	_, tlsErr := s.tlsFiles().Config()
	return cmp.Or(s.validateURLs(), loginErr, tlsErr)
}

func (s Settings) validateURLs() error {
	valid := len(s.URLs) > 0
	for _, text := range s.URLs {
		address, err := url.Parse(text)
		valid = valid && err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https") && address.User == nil
	}
	if !valid {
		return setting.Invalid("SCHEMA_REGISTRY_URL", errors.New("the encoding needs a URL such as https://registry:8081, "+
			"with any login in TAILRACE_SCHEMA_REGISTRY_USERNAME and _PASSWORD"))
	}
	return nil
}

func (s Settings) tlsFiles() setting.TLSFiles {
	return setting.TLSFiles{Variable: "SCHEMA_REGISTRY_TLS", CA: s.TLSCA, Cert: s.TLSCert, Key: s.TLSKey}
}

// authorization returns the value of that header, or "" for no login.
func (s Settings) authorization() (string, error) {
	password, err := setting.Reveal("SCHEMA_REGISTRY_PASSWORD", s.Password, s.PasswordFile)
	switch hasLogin := s.Username != "" || password != ""; {
	case err != nil:
		return "", err
	case s.Token == "" && s.TokenFile == "" && !hasLogin:
		return "", nil
	case s.Token == "" && s.TokenFile == "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(s.Username+":"+password)), nil
	case hasLogin:
		return "", setting.Invalid("SCHEMA_REGISTRY_TOKEN", errors.New("a token takes no user name or password"))
	}
	token, err := setting.RevealToken("SCHEMA_REGISTRY_TOKEN", s.Token, s.TokenFile)
	return "Bearer " + token, err
}

// Strategy is one of Confluent's subject name strategies.
type Strategy string

// The strategies.
const (
	TopicName       Strategy = "topic"
	RecordName      Strategy = "record"
	TopicRecordName Strategy = "topic-record"
)

// UnmarshalText implements encoding.TextUnmarshaler. It also takes the names of Confluent's classes.
func (s *Strategy) UnmarshalText(text []byte) error {
	name := strings.TrimPrefix(strings.ToLower(strings.Trim(string(text), ", \t\r\n")), "io.confluent.kafka.serializers.subject.")
	if class, ok := strings.CutSuffix(name, "namestrategy"); ok {
		text = []byte(strings.Replace(class, "topicrecord", string(TopicRecordName), 1))
	}
	return setting.Choose(s, text, TopicName, RecordName, TopicRecordName)
}

// Part is the part of a record that a schema describes.
type Part string

// The parts.
const (
	Key   Part = "key"
	Value Part = "value"
)

// Subject names the subject of a schema in a topic.
func (s Settings) Subject(topic string, part Part, schema Schema) string {
	switch s.Strategy {
	case RecordName:
		return schema.Name
	case TopicRecordName:
		return topic + "-" + schema.Name
	default:
		return topic + "-" + string(part)
	}
}
