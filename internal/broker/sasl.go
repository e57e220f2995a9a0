package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/segmentio/kafka-go/sasl"
	msk "github.com/segmentio/kafka-go/sasl/aws_msk_iam_v2"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"tailrace/internal/setting"
)

// Mechanism is a way to log in. The zero value is Off.
type Mechanism string

// The values of KAFKA_SASL.
const (
	Off         Mechanism = "off"
	Plain       Mechanism = "plain"
	ScramSHA256 Mechanism = "scram-sha-256"
	ScramSHA512 Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
	AWSMSKIAM   Mechanism = "aws-msk-iam"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mechanism) UnmarshalText(text []byte) error {
	return setting.Choose(m, text, Off, Plain, ScramSHA256, ScramSHA512, OAuthBearer, AWSMSKIAM)
}

func (s Settings) validateSASL() error {
	if err := s.validateOAuth(); err != nil {
		return err
	}
	if s.SASL == AWSMSKIAM && !s.TLS {
		return setting.Invalid("KAFKA_TLS", errors.New("must be true with aws-msk-iam"))
	}
	if s.SASL == "" || s.SASL == Off || s.SASL == AWSMSKIAM {
		if s.Username+string(s.Password)+s.PasswordFile != "" {
			return setting.Invalid("KAFKA_SASL", errors.New("must be plain, scram-sha-256, scram-sha-512 or oauthbearer when a user name or a password is set"))
		}
		return nil
	}
	if s.OAuthTokenFile != "" {
		return nil
	}
	if s.Username == "" {
		return setting.Invalid("KAFKA_USERNAME", fmt.Errorf("is required with %s", s.SASL))
	}
	_, err := s.password()
	return err
}

// password reads the file anew, so that each connection sees a rotated one.
func (s Settings) password() (string, error) {
	password, err := setting.Reveal("KAFKA_PASSWORD", s.Password, s.PasswordFile)
	if err == nil && password == "" {
		err = setting.Invalid("KAFKA_PASSWORD", fmt.Errorf("this or its _FILE form is required with %s, and may not be empty", s.SASL))
	}
	return password, err
}

func (s Settings) mechanism() sasl.Mechanism {
	switch s.SASL {
	case Plain, ScramSHA256, ScramSHA512:
		return lateMechanism{strings.ToUpper(string(s.SASL)), s.passwordMechanism}
	case OAuthBearer:
		return &oauth{settings: s}
	case AWSMSKIAM:
		return lateMechanism{"AWS_MSK_IAM", sync.OnceValues(mskMechanism)}
	default:
		return nil
	}
}

// lateMechanism looks its credentials up when a connection is made.
type lateMechanism struct {
	name    string
	resolve func() (sasl.Mechanism, error)
}

func (m lateMechanism) Name() string { return m.name }

func (m lateMechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	mechanism, err := m.resolve()
	if err != nil {
		return nil, nil, err
	}
	return mechanism.Start(ctx)
}

func (s Settings) passwordMechanism() (sasl.Mechanism, error) {
	password, err := s.password()
	if err != nil {
		return nil, err
	}
	if s.SASL == Plain {
		return plain.Mechanism{Username: s.Username, Password: password}, nil
	}
	algorithm := scram.SHA512
	if s.SASL == ScramSHA256 {
		algorithm = scram.SHA256
	}
	mechanism, err := scram.Mechanism(algorithm, s.Username, password)
	if err != nil { // the library's message quotes the password
		return nil, errors.New("the user name or the password has a character that SCRAM forbids (RFC 4013)")
	}
	return mechanism, nil
}

func mskMechanism() (sasl.Mechanism, error) {
	aws, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	if aws.Region == "" {
		return nil, errors.New("aws-msk-iam needs the cluster's region: set AWS_REGION")
	}
	return msk.NewMechanism(aws), nil
}
