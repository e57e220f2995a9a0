package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tailrace/sink"
)

// longestFill is how long a busy stream keeps adding to one transaction.
const longestFill = 250 * time.Millisecond

// transaction is the open one of an exactly-once publisher.
type transaction struct {
	*sink.Transaction
	began      time.Time // when it got its first records; zero if it has none
	deliveries []*delivery
	// last is done only with the commit: the session gathers what arrives
	// meanwhile, and if it waits for the outcome it may read the records back.
	last  *delivery
	whole bool // the ledger covers exactly its records, so it may commit
}

// endsWith reports whether the transaction should commit after a delivery, and not wait for the regular time.
func (t *transaction) endsWith(d *delivery, now time.Time) bool {
	filled := !t.began.IsZero() && (!d.more || now.Sub(t.began) > longestFill)
	return d.progress != nil && (filled || d.progress.urgent && !d.more)
}

// runExactlyOnce commits records together with the progress that covers them.
// After any failure the transaction is left to be aborted, and the next session
// reads what was committed.
func (p *publisher) runExactlyOnce(ctx context.Context) error {
	open := &transaction{Transaction: p.producer.Begin(), whole: true}
	due := time.NewTimer(commitInterval)
	defer due.Stop()
	for closed := false; !closed; {
		var commit bool
		select {
		case d := <-p.out.queue:
			if closed = d == nil; !closed {
				var err error
				if commit, err = p.include(ctx, open, d); err != nil {
					return p.abort(ctx, err)
				}
			}
		case <-due.C:
			commit = true
			due.Reset(longestFill)
		case <-ctx.Done():
			return ctx.Err()
		}
		if !open.whole && closed {
			return p.abort(ctx, nil)
		}
		if !open.whole || !commit && !closed {
			continue
		}
		if err := p.commitWhole(ctx, open); err != nil {
			return fmt.Errorf("commit: %w", err)
		}
		open = &transaction{Transaction: p.producer.Begin(), whole: true}
		due.Reset(commitInterval)
	}
	return nil
}

// include sends a delivery in the transaction, and reports whether that should now commit.
func (p *publisher) include(ctx context.Context, open *transaction, d *delivery) (commit bool, err error) {
	if d.parcel != nil && open.began.IsZero() {
		open.began = time.Now()
	}
	open.whole = d.progress != nil || open.whole && d.parcel == nil
	refusal, err := p.send(ctx, d, open.Send)
	if err != nil {
		return false, err
	}
	p.advance(d, nil)
	commit = open.endsWith(d, time.Now())
	if open.deliveries = append(open.deliveries, d); commit {
		open.last = d
	} else {
		p.out.done(d, refusal)
	}
	return commit, nil
}

func (p *publisher) commitWhole(ctx context.Context, open *transaction) error {
	ctx = p.monitor.committing.watching(ctx)
	changes := p.checkpoint()
	if err := open.Send(ctx, p.checkpoints.Records(changes)); err != nil {
		return err
	}
	if err := open.Commit(ctx); err != nil {
		return err
	}
	p.stored(changes)
	for _, d := range open.deliveries {
		p.count(d)
	}
	if open.last != nil {
		p.out.done(open.last, nil)
	}
	return nil
}

// abort ends the transaction now, so that consumers need not wait for its timeout.
func (p *publisher) abort(ctx context.Context, cause error) error {
	if errors.Is(cause, sink.ErrFenced) || errors.Is(cause, sink.ErrOvertaken) {
		return cause
	}
	if err := p.producer.Renew(ctx); err != nil {
		return err
	}
	return cause
}
