package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

var (
	// ErrUnanswered marks a request that may have been sent but got no reply. It may
	// have taken effect, and it may still do so later.
	ErrUnanswered = errors.New("the request went unanswered")

	// ErrHungUp marks an unanswered request whose connection the broker closed.
	// That is also all that a broker says to a request above its size limit.
	ErrHungUp = errors.New("the connection was closed")

	errSilent    = errors.New("no answer in time; the broker is overloaded or the network drops packets")
	errThrottled = errors.New("a quota has muted its connection")
)

// Call makes one attempt at a request, which the broker may hold for wait.
// Errors in the reply's fields are the caller's to read.
func Call[Reply protocol.Message](ctx context.Context, c *Client, address string, request protocol.Message, wait time.Duration) (reply Reply, err error) {
	err = c.pool(address).use(ctx, func(conn *connection) (err error) {
		reply, err = ask[Reply](ctx, conn, request, wait)
		return err
	})
	return reply, err
}

// Pipeline is Call for several requests, which are in flight together on one
// connection and so reach the broker in order. With an error it returns the
// replies that came before it. It does not wait for those that a quota holds up.
func Pipeline[Reply protocol.Message](ctx context.Context, c *Client, address string, requests []protocol.Message, wait time.Duration) (replies []Reply, err error) {
	err = c.pool(address).use(ctx, func(conn *connection) error {
		return conn.roundTrip(ctx, requests, wait, nil, func(r response) error {
			reply, err := conn.decode(r)
			if err != nil {
				return err
			}
			replies = append(replies, reply.(Reply))
			if len(replies) < len(requests) && conn.muted() > briefMute {
				return Routine(errThrottled)
			}
			return nil
		})
	})
	return replies, err
}

// unanswered describes the failure of a request on a connection that had worked.
func unanswered(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = errSilent
	case hungUp(err): // as when an idle connection or a SASL session has expired
		err = Routine(fmt.Errorf("%w: %w", ErrHungUp, err))
	}
	return fmt.Errorf("%w: %w", ErrUnanswered, err)
}
