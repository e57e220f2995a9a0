package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

const (
	pollInterval = 100 * time.Millisecond
	// A worker commits every second, and an idle server moves its position at least every 20.
	silentAfter = 15 * time.Second
	stuckAfter  = 45 * time.Second
)

// Bridge is what the checkpoints tell of the worker that publishes a collection.
type Bridge struct {
	Store     *checkpoint.Store
	Namespace change.Namespace
}

// AwaitSnapshot returns once the collection has no snapshot or purge left, or with
// the reason why waiting would not help.
func (b Bridge) AwaitSnapshot(ctx context.Context) (obstacle string, err error) {
	return b.await(ctx, &waiter{})
}

// AwaitPublished is AwaitSnapshot that also waits for every change up to a cluster time.
func (b Bridge) AwaitPublished(ctx context.Context, through bson.Timestamp) (obstacle string, err error) {
	return b.await(ctx, &waiter{through: through})
}

func (b Bridge) await(ctx context.Context, w *waiter) (obstacle string, err error) {
	for {
		state, err := b.Store.Load(ctx)
		if err != nil {
			return "", err
		}
		if done, obstacle := w.look(state, b.Namespace, time.Now()); done {
			return obstacle, nil
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// waiter judges successive states. It compares the bridge's clock only with itself.
type waiter struct {
	through bson.Timestamp // zero to wait for the snapshot and the purge alone

	reached  time.Time // by the bridge's clock, the first report with a position at through
	reported time.Time // by the bridge's clock, the last report
	position change.Position
	heard    time.Time // when reported changed
	moved    time.Time // when position did
}

func (w *waiter) look(state checkpoint.State, namespace change.Namespace, now time.Time) (done bool, obstacle string) {
	record, position := state.Collections[namespace], state.Position(namespace)
	worker := state.Workers[record.Worker]
	if w.heard.IsZero() || !worker.Report.Time.Equal(w.reported) {
		w.reported = worker.Report.Time
		w.heard = now
	}
	if w.moved.IsZero() || position != w.position {
		w.position = position
		w.moved = now
	}
	switch activity := cmp.Or(worker.Report.Activity, checkpoint.Running); {
	case record.Parked != nil:
		return true, fmt.Sprintf("%s is parked: %s", namespace, record.Parked.Message)
	case w.covered(worker.Report) && record.Copy == nil && record.Purge == nil:
		return true, ""
	case record.Worker == "":
		return true, "the bridge no longer watches " + namespace.String()
	case worker.Stopped || now.Sub(w.heard) > silentAfter:
		return true, "the bridge is not running"
	case activity != checkpoint.Running:
		return true, "the bridge is " + string(activity)
	case now.Sub(w.moved) > stuckAfter && (worker.Report.Problem != "" || record.Copy == nil && record.Purge == nil):
		return true, "the bridge makes no progress: " + cmp.Or(worker.Report.Problem, "its position stands still")
	}
	return false, ""
}

// covered reports whether every event up to through is published. A position
// at that very time can be inside a transaction, and an idle server gives no
// later one for seconds, so it is enough that the cursor has run dry since.
func (w *waiter) covered(report checkpoint.Report) bool {
	if w.through.IsZero() || !w.position.Settled().Before(w.through) {
		return true
	}
	if w.position.Time().Before(w.through) {
		return false
	}
	if w.reached.IsZero() {
		w.reached = report.Time
	}
	return report.Time.Add(-time.Duration(report.LagSeconds * float64(time.Second))).After(w.reached)
}
