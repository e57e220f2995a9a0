package capture

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

// rounds gives snapshots and purges their places in the stream.
type rounds struct {
	tracker     *progress.Tracker
	collections collections
	snapshots   *snapshots
	purger      *purger
	writer      *writer
	parker      *parker
	activity    *supervise.Activity

	committed time.Time // when a round last asked for a commit
}

// run does one round, as of the settled time, if a task is ready for one.
func (r *rounds) run(ctx context.Context) error {
	task := r.tracker.NextTask(time.Now())
	if task == nil {
		return nil
	}
	c := r.collections[task.Collection().Namespace]
	r.tracker.Advance(change.After(r.tracker.Settled()))
	if err := r.writer.flushOpen(); err != nil { // live events do not wait for the round
		return err
	}
	task.BeginRound()
	r.writer.read = time.Now()
	if err := r.purger.mark(ctx, c); err != nil {
		return err
	}
	if err := r.putOff(ctx, c, r.work(ctx, c)); err != nil {
		return err
	}
	r.tracker.EndRows(c.Collection)
	r.writer.busy = r.tracker.NextTask(time.Now()) != nil
	// Committing after every one of many quick rounds would only slow them down.
	if !r.writer.busy || time.Since(r.committed) > checkpoint.Interval/5 {
		r.tracker.Hurry()
		r.committed = time.Now()
	}
	return r.writer.flush(r.writer.busy)
}

func (r *rounds) work(ctx context.Context, c *collection) error {
	switch {
	case c.Task.Purging():
		return r.purger.round(ctx, c)
	case c.Task.Snapshot() != nil:
		return r.snapshots.round(ctx, c)
	}
	return nil
}

// putOff deals with the outcome of a round. What may pass is tried again later, so that the stream does not wait for it.
func (r *rounds) putOff(ctx context.Context, c *collection, err error) error {
	_, terminal := errors.AsType[*parkError](err)
	switch {
	case err == nil:
		r.activity.Passed()
	case terminal || r.writer.queue.Err() != nil:
		return r.parker.parkOn(c, err, checkpoint.Park{})
	case errors.Is(err, source.ErrNoSnapshot): // the stream must get further first
		settled := r.tracker.Settled()
		c.Task.NotBefore(bson.Timestamp{T: settled.T, I: settled.I + 1})
	case source.Unreadable(err):
		return r.parker.parkOn(c, parkFor(checkpoint.Unreadable, err), checkpoint.Park{})
	case ctx.Err() == nil:
		r.activity.Failed(err)
		c.Task.Delay(time.Now().Add(time.Second / 2))
	}
	return nil
}
