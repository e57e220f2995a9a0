package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// Silence is how long a broker may say nothing, beyond what the request asked
// it to wait, before the attempt fails.
const Silence = 5 * time.Second

// ErrUnanswered marks a request that may have been sent but got no reply. It may
// have taken effect, and it may still do so later.
var ErrUnanswered = errors.New("the request went unanswered")

// A link is the connections to one address.
//
// Each has a transport of its own, and routing is ours. A transport's metadata
// cannot be refreshed on demand, and it reports a wrong password as an unknown
// topic. After one failure its other idle connections are likely dead too, and
// it can only drop all of them, to every broker.
type link struct {
	address   string
	client    *Client
	transport *kafka.Transport
	failedAt  atomic.Int64 // Unix nanoseconds; 0 since the last success
}

func (c *Client) newLink(address string) *link {
	return &link{address: address, client: c, transport: &kafka.Transport{
		Dial:           c.settings.dial,
		DialTimeout:    Silence - time.Second,
		ClientID:       c.id,
		SASL:           c.mechanism,
		MetadataTTL:    time.Hour, // unused, so kept rare and empty
		MetadataTopics: []string{},
	}}
}

// Call makes one attempt at a request, which the broker may hold for wait.
// Errors in the reply's fields are the caller's to read.
func Call[Reply protocol.Message](ctx context.Context, c *Client, address string, request protocol.Message, wait time.Duration) (Reply, error) {
	var none Reply
	done, err := c.link(address).exchange(ctx, request, wait, nil)
	if err != nil {
		return none, err
	}
	reply, err := done.decode()
	if err != nil {
		return none, fmt.Errorf("broker %s: %w: %w", address, ErrUnanswered, err)
	}
	return reply.(Reply), nil
}

// exchange sends a request and reads the reply's bytes, into buffer if they fit.
func (l *link) exchange(ctx context.Context, request protocol.Message, wait time.Duration, buffer []byte) (*exchange, error) {
	e := newExchange(ctx, l.client.id, request, wait, buffer)
	_, err := l.transport.RoundTrip(e.ctx, kafka.TCP(l.address), e)
	silent := e.finish()
	if err == nil {
		l.client.answered.Store(true)
		l.failedAt.Store(0)
		return e, nil
	}
	if ctx.Err() == nil {
		l.failedAt.Store(time.Now().UnixNano())
		l.transport.CloseIdleConnections()
		err = l.explain(err, e.begun, silent)
	}
	if e.begun {
		err = fmt.Errorf("%w: %w", ErrUnanswered, err)
	}
	return nil, fmt.Errorf("broker %s: %w", l.address, err)
}

// explain names the likely cause and remedy of a failed exchange. begun says
// that the connection had been set up.
func (l *link) explain(err error, begun, silent bool) error {
	settings := l.client.settings
	switch {
	case silent, timedOut(err):
		return errSilent
	case errors.Is(err, kafka.SASLAuthenticationFailed):
		return fmt.Errorf("the login was refused; %s: %w", loginRemedy(settings.SASL), err)
	case errors.Is(err, kafka.UnsupportedSASLMechanism):
		return fmt.Errorf("this listener does not offer %s; check TAILRACE_KAFKA_SASL: %w", settings.SASL, err)
	case errors.Is(err, kafka.IllegalSASLState):
		return fmt.Errorf("this listener takes no login; set TAILRACE_KAFKA_SASL=off: %w", err)
	case isAlert(err):
		return fmt.Errorf("the broker refused the TLS connection; it may want a client certificate that it trusts, in TAILRACE_KAFKA_TLS_CERT and TAILRACE_KAFKA_TLS_KEY: %w", err)
	case !hungUp(err):
		return err
	case l.client.answered.Load() && begun: // an idle connection or a SASL session has expired
		return Routine(fmt.Errorf("the connection was closed: %w", err))
	case begun && l.client.mechanism == nil:
		return fmt.Errorf("the broker hung up after its greeting, as it does when it wants a login; set TAILRACE_KAFKA_SASL: %w", err)
	default:
		return fmt.Errorf("the connection was closed: %w", err)
	}
}

func loginRemedy(mechanism Mechanism) string {
	switch mechanism {
	case AWSMSKIAM:
		return "check the AWS credentials and their kafka-cluster:Connect permission"
	case OAuthBearer:
		return "check that the token's issuer, audience and scopes are those that the broker expects"
	default:
		return "check TAILRACE_KAFKA_USERNAME and TAILRACE_KAFKA_PASSWORD"
	}
}

// isAlert reports whether the peer sent a TLS alert, for which crypto/tls exports no type.
func isAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}

// timedOut reports whether the deadline for connecting passed, which comes before the watchdog's.
func timedOut(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Timeout()
}
