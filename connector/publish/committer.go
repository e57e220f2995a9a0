package publish

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/sink"
)

// lease is how long after a commit began we may still start to send. Plain
// batches are fenced only where a successor has written, so it is the commit
// that tells a replaced owner. This is shorter than any takeover.
const lease = 4 * time.Second

// committer stores the acknowledged state in at-least-once delivery.
type committer struct {
	producer     Producer
	acknowledged *acknowledged
	monitor      *monitor.Monitor

	transacting chan struct{} // holds a value while the producer's one transaction is in use
	soon        chan struct{}
	now         chan chan struct{}        // each is closed when a commit that began after the call is done
	begun       atomic.Pointer[time.Time] // when the last successful commit began
}

func newCommitter(producer Producer, acknowledged *acknowledged, monitor *monitor.Monitor) *committer {
	return &committer{producer: producer, acknowledged: acknowledged, monitor: monitor,
		transacting: make(chan struct{}, 1), soon: make(chan struct{}, 1), now: make(chan chan struct{})}
}

// run commits at intervals and on request, until stop is closed.
func (c *committer) run(ctx context.Context, stop <-chan struct{}) error {
	for {
		done, stopped := c.await(stop)
		if stopped {
			return nil
		}
		if err := c.commit(c.monitor.Committing.Observe(ctx)); err != nil {
			return fmt.Errorf("commit the checkpoint: %w", err)
		}
		if done != nil {
			close(done)
		}
	}
}

// await returns when a commit is due, with the channel of whoever waits for it.
func (c *committer) await(stop <-chan struct{}) (done chan struct{}, stopped bool) {
	select {
	case <-stop:
		return nil, true
	case done = <-c.now:
		return done, false
	default:
	}
	select {
	case <-stop:
		return nil, true
	case done = <-c.now:
	case <-c.soon:
	case <-time.After(checkpoint.Interval):
	}
	return done, false
}

// commit outlasts a broker's outage. The records were plain, so an aborted
// transaction loses only the checkpoint, which is written again under a new epoch.
func (c *committer) commit(ctx context.Context) error {
	c.transacting <- struct{}{}
	defer func() { <-c.transacting }()
	transaction := c.producer.Begin()
	select {
	case <-c.soon: // this commit covers what asked for one
	default:
	}
	for changes := c.acknowledged.take(); ; transaction = c.producer.Begin() {
		began := time.Now()
		err := transaction.Commit(ctx, changes)
		if err == nil {
			c.begun.Store(&began)
			c.monitor.Committed(changes)
		}
		if !errors.Is(err, sink.ErrAborted) {
			return err
		}
		if err := c.producer.Renew(ctx); err != nil {
			return err
		}
	}
}

func (c *committer) commitSoon() { notify(c.soon) }

func (c *committer) commitNow(ctx context.Context) error {
	done := make(chan struct{})
	select {
	case c.now <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *committer) holdsLease() bool {
	begun := c.begun.Load()
	return begun != nil && time.Since(*begun) <= lease
}

func (c *committer) fencePartitions(ctx context.Context, topic string, partitions int) error {
	c.transacting <- struct{}{}
	defer func() { <-c.transacting }()
	return c.producer.FencePartitions(ctx, map[string]int{topic: partitions})
}
