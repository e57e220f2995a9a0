package broker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
)

// Coordinator finds and remembers the broker in charge of a group or a
// transactional id. It is safe for concurrent use.
type Coordinator struct {
	client  *Client
	kind    kafka.CoordinatorKeyType
	key     string
	address atomic.Pointer[string] // nil until found
}

// GroupCoordinator returns the coordinator of a group.
func (c *Client) GroupCoordinator(group string) *Coordinator {
	return &Coordinator{client: c, kind: kafka.CoordinatorKeyTypeConsumer, key: group}
}

// TransactionCoordinator returns the coordinator of a transactional id.
func (c *Client) TransactionCoordinator(id string) *Coordinator {
	return &Coordinator{client: c, kind: kafka.CoordinatorKeyTypeTransaction, key: id}
}

// Ask is Call, addressed to a coordinator.
func Ask[Reply protocol.Message](ctx context.Context, c *Coordinator, request protocol.Message, wait time.Duration) (reply Reply, err error) {
	address, err := c.Find(ctx)
	if err != nil {
		return reply, err
	}
	reply, err = Call[Reply](ctx, c.client, address, request, wait)
	if err != nil && ctx.Err() == nil {
		c.address.Store(nil)
	}
	return reply, err
}

// Find makes one attempt to learn the coordinator's address, unless it is known.
func (c *Coordinator) Find(ctx context.Context) (string, error) {
	if known := c.address.Load(); known != nil {
		return *known, nil
	}
	request := &findcoordinator.Request{Key: c.key, KeyType: int8(c.kind)}
	reply, err := Call[*findcoordinator.Response](ctx, c.client, c.client.AnyBroker(), request, 0)
	if err != nil {
		return "", err
	}
	if err := c.Fault(reply.ErrorCode); err != nil {
		return "", err
	}
	address := joinAddress(reply.Host, reply.Port)
	c.address.Store(&address)
	return address, nil
}

// Fault is the package's Fault for a code that this coordinator sent. It names
// a missing ACL, and forgets a coordinator that has moved. A cluster without
// transactions ends a Retry.
func (c *Coordinator) Fault(code int16) error {
	err := Fault(code, "")
	switch {
	case errors.Is(err, kafka.GroupAuthorizationFailed):
		return Denied("Read", "group", c.key)
	case errors.Is(err, kafka.TransactionalIDAuthorizationFailed):
		return Denied("Write", "transactional id", c.key)
	case errors.Is(err, kafka.NotCoordinatorForGroup), errors.Is(err, kafka.GroupCoordinatorNotAvailable):
		c.address.Store(nil)
		return fmt.Errorf("no broker coordinates %q; if this lasts, check that the cluster has as many brokers as "+
			"offsets.topic.replication.factor and transaction.state.log.replication.factor ask for: %w", c.key, err)
	case errors.Is(err, kafka.ClusterAuthorizationFailed):
		return fmt.Errorf("%w: %w", DeniedIdempotence(), err)
	case errors.Is(err, kafka.PolicyViolation):
		return fmt.Errorf("the cluster's policy refuses %q; ask its operator to allow that id, or change TAILRACE_NAME: %w", c.key, err)
	case deniesTransactions(err) && c.kind == kafka.CoordinatorKeyTypeTransaction:
		return backoff.Permanent(noTransactions(err))
	case deniesTransactions(err):
		return fmt.Errorf("the cluster does not offer the classic group protocol; check group.coordinator.rebalance.protocols: %w", err)
	default:
		return err
	}
}
