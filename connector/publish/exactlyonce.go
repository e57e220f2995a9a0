package publish

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/sink"
)

// longestFill is how long a busy stream keeps adding to one transaction.
const longestFill = 250 * time.Millisecond

// exactlyOnce commits records together with the checkpoint that covers them.
// After any failure the transaction is aborted, and the next session reads what was committed.
type exactlyOnce struct {
	producer     Producer
	queue        *Queue
	sender       *sender
	quota        quota
	acknowledged *acknowledged
	monitor      *monitor.Monitor

	// held is a send that waits for a quota. It does so outside any transaction, which would time out.
	held      *pendingSend
	heldUntil time.Time
}

// openTransaction is a transaction and the sends that it holds.
type openTransaction struct {
	transaction Transaction
	began       time.Time // when it got its first records; zero if it has none
	sends       []*pendingSend
	// last is done only with the commit: the event loop gathers what arrives
	// meanwhile, and if it waits for the outcome it may read the records back.
	last    *pendingSend
	covered bool // the acknowledged state covers exactly its records, so it may commit
}

// endsWith reports whether the transaction should commit after a send, and not wait for the regular time.
func (t *openTransaction) endsWith(send *pendingSend, now time.Time) bool {
	filled := !t.began.IsZero() && (!send.more || now.Sub(t.began) > longestFill)
	return send.checkpoint != nil && (filled || send.checkpoint.Urgent && !send.more)
}

// FencePartitions has nothing to do, since transactions are fenced everywhere.
func (p *exactlyOnce) FencePartitions(context.Context, string, int) error { return nil }

func (p *exactlyOnce) Run(ctx context.Context) error {
	defer func() {
		if p.held != nil {
			p.queue.release(p.held)
		}
	}()
	for {
		open := &openTransaction{transaction: p.producer.Begin(), covered: true}
		closed, err := p.fill(ctx, open)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil || !open.covered {
			return p.abort(ctx, err)
		}
		if err := p.commit(ctx, open); err != nil {
			return fmt.Errorf("commit: %w", err)
		}
		if closed {
			return nil
		}
	}
}

// fill adds to a transaction until it should commit or the queue is closed.
func (p *exactlyOnce) fill(ctx context.Context, open *openTransaction) (closed bool, err error) {
	if send := p.held; send != nil {
		if !p.quota.wait(ctx, p.heldUntil) {
			return false, nil
		}
		p.held = nil
		if err := p.include(ctx, open, send); err != nil {
			return false, err
		}
	}
	due := time.Now().Add(checkpoint.Interval)
	for open.last == nil && ctx.Err() == nil {
		var timeout <-chan time.Time
		if open.covered {
			left := time.Until(due)
			if left <= 0 {
				break
			}
			timeout = time.After(left)
		}
		select {
		case send, more := <-p.queue.sends:
			if !more {
				return true, nil
			}
			if until := p.quota.holdUntil(send); !until.IsZero() && open.covered {
				p.held = send
				p.heldUntil = until
				return false, nil
			}
			if err := p.include(ctx, open, send); err != nil {
				return false, err
			}
		case <-timeout:
		case <-ctx.Done():
		}
	}
	return false, nil
}

func (p *exactlyOnce) include(ctx context.Context, open *openTransaction, send *pendingSend) error {
	if send.records != nil && open.began.IsZero() {
		open.began = time.Now()
	}
	open.covered = send.checkpoint != nil || open.covered && send.records == nil
	refusal, err := p.sender.send(ctx, send, open.transaction.Send)
	if err != nil {
		return err
	}
	p.acknowledged.advance(send, nil)
	open.sends = append(open.sends, send)
	if open.endsWith(send, time.Now()) {
		open.last = send
	} else {
		p.queue.done(send, refusal)
	}
	return nil
}

func (p *exactlyOnce) commit(ctx context.Context, open *openTransaction) error {
	changes := p.acknowledged.take()
	if err := open.transaction.Commit(p.monitor.Committing.Observe(ctx), changes); err != nil {
		return err
	}
	p.monitor.Committed(changes)
	for _, send := range open.sends {
		p.sender.delivered(send)
	}
	if open.last != nil {
		p.queue.done(open.last, nil)
	}
	return nil
}

// abort ends the transaction now, so that consumers need not wait for its timeout.
func (p *exactlyOnce) abort(ctx context.Context, cause error) error {
	if errors.Is(cause, sink.ErrFenced) || errors.Is(cause, sink.ErrOvertaken) {
		return cause
	}
	if err := p.producer.Renew(ctx); err != nil {
		return err
	}
	return cause
}
