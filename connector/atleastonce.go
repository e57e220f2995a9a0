package connector

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/sink"
)

// lease is how long after a commit began we may still start to send. Plain
// batches are fenced only where a successor has written, so it is the commit
// that tells a replaced owner; this is shorter than any takeover.
const lease = 4 * time.Second

// committer stores the ledger beside the sending, which need not wait for it.
type committer struct {
	*publisher
	soon  chan struct{}
	now   chan chan struct{}        // closed when a commit that began after the call is done
	begun atomic.Pointer[time.Time] // when the last successful commit began
	named map[string]bool           // the topics that the stored checkpoint names; the sender's
}

func (p *publisher) runAtLeastOnce(ctx context.Context) error {
	c := &committer{publisher: p, soon: make(chan struct{}, 1), now: make(chan chan struct{}), named: p.ledger.topics()}
	c.begun.Store(new(time.Time))
	both, ctx := errgroup.WithContext(ctx)
	sent := make(chan struct{})
	both.Go(func() error { return c.commitRegularly(ctx, sent) })
	both.Go(func() error {
		defer close(sent)
		return c.sendAll(ctx)
	})
	return both.Wait()
}

func (c *committer) sendAll(ctx context.Context) error {
	for {
		var d *delivery
		select {
		case d = <-c.out.queue:
		case <-ctx.Done():
			return ctx.Err()
		}
		if d == nil {
			return c.commitNow(ctx)
		}
		if err := c.sendOne(ctx, d); err != nil {
			return err
		}
	}
}

func (c *committer) sendOne(ctx context.Context, d *delivery) error {
	defer c.out.release(d)
	if err := c.prepareFor(ctx, d); err != nil {
		return err
	}
	refusal, err := c.send(ctx, d, c.producer.Send)
	var refused refusedCollections
	if err != nil && !errors.As(err, &refused) {
		return err
	}
	c.count(d)
	switch unstored := c.advance(d, refused); {
	case refused != nil || unstored >= c.budget.Size()/2: // with the commit under way, a crash would replay more than BUFFER
		if err := c.commitNow(ctx); err != nil {
			return err
		}
	case unstored >= c.budget.Size()/4 || d.progress != nil && d.progress.urgent:
		signal(c.soon)
	}
	if err == nil {
		c.out.done(d, refusal)
	}
	return err
}

// prepareFor commits before a delivery if the lease has run out, or if it is the
// first to a topic: a handover sweeps only the topics that the checkpoint names.
func (c *committer) prepareFor(ctx context.Context, d *delivery) error {
	var topics []string
	var users []change.Namespace
	for _, t := range d.tallies {
		if !c.named[t.topic] {
			c.named[t.topic], topics, users = true, append(topics, t.topic), append(users, t.namespace)
		}
	}
	if len(topics) == 0 {
		if d.parcel == nil || time.Since(*c.begun.Load()) <= lease {
			return nil
		}
		return c.commitNow(ctx)
	}
	described, err := c.kafka.Describe(c.monitor.sending.watching(ctx), topics...)
	if err != nil {
		return err
	}
	c.mu.Lock()
	for i, topic := range described {
		c.ledger.addTopic(users[i], topics[i], topic.Partitions)
	}
	c.mu.Unlock()
	return c.commitNow(ctx)
}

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

func (c *committer) commitRegularly(ctx context.Context, sent <-chan struct{}) error {
	for {
		done := make(chan struct{})
		select {
		case done = <-c.now:
		case <-c.soon:
		case <-time.After(commitInterval):
		case <-sent:
			return nil
		}
		if err := c.commit(c.monitor.committing.watching(ctx)); err != nil {
			return fmt.Errorf("commit the checkpoint: %w", err)
		}
		close(done)
	}
}

// commit outlasts a broker's outage. The records were plain, so an aborted
// transaction loses only the checkpoint, which is written again under a new epoch.
func (c *committer) commit(ctx context.Context) error {
	c.transacting.Lock()
	defer c.transacting.Unlock()
	for changes := c.checkpoint(); ; {
		began := time.Now()
		err := checkpoint.Commit(ctx, c.producer, c.checkpoints.Records(changes))
		if err == nil {
			c.begun.Store(&began)
			c.stored(changes)
		}
		if !errors.Is(err, sink.ErrAborted) {
			return err
		}
		if err := c.producer.Renew(ctx); err != nil {
			return err
		}
	}
}
