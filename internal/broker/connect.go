package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/apiversions"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
)

const connectTimeout = Silence - time.Second

// ErrOtherCluster marks a broker of another cluster than the one that answered first.
var ErrOtherCluster = errors.New("it belongs to another cluster")

// connect returns a connection that is logged in and leads to the client's cluster.
func (c *Client) connect(ctx context.Context, address string) (*connection, error) {
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := c.settings.dial(connecting, address)
	if err == nil {
		conn := &connection{socket: socket, clientID: c.id}
		err = c.greet(connecting, conn, address)
		if err == nil {
			return conn, nil
		}
		conn.close()
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, c.settings.explain(err)
}

func (c *Client) greet(ctx context.Context, conn *connection, address string) error {
	offered, err := ask[*apiversions.Response](ctx, conn, &apiversions.Request{}, 0)
	if err != nil {
		return err
	}
	if err := Fault(offered.ErrorCode, ""); err != nil {
		return fmt.Errorf("ask for the broker's versions: %w", err)
	}
	conn.versions = newVersions(offered)
	if c.mechanism != nil {
		if err := logIn(ctx, conn, c.mechanism, address); err != nil {
			return err
		}
	}
	view, err := conn.metadata(ctx, []string{})
	if hungUp(err) && c.mechanism == nil && c.clusterID.Load() == nil {
		return fmt.Errorf("the broker hung up after its greeting, as it does when it wants a login; set TAILRACE_KAFKA_SASL: %w", err)
	} else if err != nil {
		return err
	}
	return c.checkClusterID(view.clusterID)
}

// checkClusterID keeps producer ids, offsets and leaders from being used in a cluster where they mean something else.
func (c *Client) checkClusterID(id string) error {
	if id == "" { // a broker under ZooKeeper does not know it while it starts
		return nil
	}
	c.clusterID.CompareAndSwap(nil, &id)
	if first := *c.clusterID.Load(); id != first {
		return fmt.Errorf("%w, %s, and this process has been using %s; check TAILRACE_KAFKA_BROKERS and where its names lead, "+
			"and restart if the move is intended", ErrOtherCluster, id, first)
	}
	return nil
}

func logIn(ctx context.Context, conn *connection, mechanism sasl.Mechanism, address string) error {
	handshake, err := ask[*saslhandshake.Response](ctx, conn, &saslhandshake.Request{Mechanism: mechanism.Name()}, 0)
	if err != nil {
		return err
	}
	if err := Fault(handshake.ErrorCode, ""); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(address) // it has just been dialled
	number, _ := strconv.Atoi(port)
	ctx = sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: number})
	session, message, err := mechanism.Start(ctx)
	for done := false; err == nil && !done; {
		var challenge *saslauthenticate.Response
		challenge, err = ask[*saslauthenticate.Response](ctx, conn, &saslauthenticate.Request{AuthBytes: message}, 0)
		if err != nil {
			return err
		}
		if err := Fault(challenge.ErrorCode, challenge.ErrorMessage); err != nil {
			return err
		}
		done, message, err = session.Next(ctx, challenge.AuthBytes)
	}
	return err
}

// explain names the likely cause and remedy of a failure to connect.
func (s Settings) explain(err error) error {
	timeout, _ := err.(net.Error) //nolint:errorlint // a wrapped timeout is that of another server, such as the token endpoint
	switch {
	case timeout != nil && timeout.Timeout():
		return errSilent
	case errors.Is(err, kafka.SASLAuthenticationFailed):
		return fmt.Errorf("the login was refused; %s: %w", loginRemedy(s.SASL), err)
	case errors.Is(err, kafka.UnsupportedSASLMechanism):
		return fmt.Errorf("this listener does not offer %s; check TAILRACE_KAFKA_SASL: %w", s.SASL, err)
	case errors.Is(err, kafka.IllegalSASLState):
		return fmt.Errorf("this listener takes no login; set TAILRACE_KAFKA_SASL=off: %w", err)
	case isAlert(err):
		return fmt.Errorf("the broker refused the TLS connection; it may want a client certificate that it trusts, in TAILRACE_KAFKA_TLS_CERT and TAILRACE_KAFKA_TLS_KEY: %w", err)
	case hungUp(err):
		return fmt.Errorf("the connection was closed: %w", err)
	default:
		return err
	}
}

func loginRemedy(mechanism Mechanism) string {
	switch mechanism {
	case AWSMSKIAM:
		return "check the AWS credentials and their kafka-cluster:Connect permission"
	case OAuthBearer:
		return "check that the token's issuer, audience and scopes are those that the broker expects, and that it has not expired"
	default:
		return "check TAILRACE_KAFKA_USERNAME and TAILRACE_KAFKA_PASSWORD"
	}
}

// isAlert reports whether the peer sent a TLS alert, for which crypto/tls exports no type.
func isAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}
