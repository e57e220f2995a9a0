package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/progress"
	"tailrace/internal/change"
)

// errRestart ends a session so that the next one tries a parked collection again.
var errRestart = errors.New("the worker starts again")

// requests acts on what operators have stored for a worker.
type requests struct {
	worker        string
	auditsControl bool // of all workers, this one reports a pause
	checkpoints   Checkpoints
	tracker       *progress.Tracker
	collections   collections
	catalog       *catalog
	auditor       *auditor
	attempts      *Attempts
	monitor       *monitor.Monitor
	log           *slog.Logger

	control checkpoint.Activity // what operators want of the whole connector
	taken   map[string]bool     // the ids of requests that this session has answered
}

func (r *requests) paused() bool {
	return r.control == checkpoint.Paused || r.control == checkpoint.Halted
}

// take answers the requests that are waiting, oldest first.
func (r *requests) take(ctx context.Context) error {
	control, waiting := r.checkpoints.Signals()
	if err := r.setControl(cmp.Or(control.Activity, checkpoint.Running)); err != nil {
		return err
	}
	byTime := func(a, b string) int { return cmp.Or(waiting[a].Time.Compare(waiting[b].Time), cmp.Compare(a, b)) }
	for _, id := range slices.SortedFunc(maps.Keys(waiting), byTime) {
		if r.taken[id] || !r.isDue(waiting[id]) {
			continue
		}
		if err := r.answer(ctx, id, waiting[id]); err != nil {
			return err
		}
	}
	return nil
}

func (r *requests) setControl(activity checkpoint.Activity) error {
	if activity == r.control {
		return nil
	}
	if r.control != "" && r.auditsControl {
		if err := r.auditor.note(change.Namespace{}, "request", "the connector is now "+string(activity)); err != nil {
			return err
		}
	}
	r.control = activity
	r.monitor.Advanced(time.Now())
	return nil
}

func (r *requests) isDue(request checkpoint.Request) bool {
	// A repair was worked out for the topic as it is, and waits for what would change that.
	// A snapshot of some documents must not take the place of one that is unfinished, even while its collection is parked.
	if c := r.collections[request.Namespace]; (request.Kind == checkpoint.Repair || request.Copy != nil) && c != nil &&
		(c.Task.Snapshot() != nil || c.Task.Purge() != nil) {
		return false
	}
	return request.Worker == r.worker || request.Worker == "" && r.catalog.owns(request.Namespace)
}

func (r *requests) answer(ctx context.Context, id string, request checkpoint.Request) error {
	if request.Kind != checkpoint.Restart && r.collections[request.Namespace] == nil {
		if err := r.catalog.addNamed(ctx, change.Patterns{change.Pattern(request.Namespace)}); err != nil {
			return err
		}
	}
	message := fmt.Sprintf("%s asked for a %s at %s", request.By, request.Kind, request.Time.Format(time.RFC3339))
	r.log.Info(message, "ns", request.Namespace.String())
	if err := r.auditor.note(request.Namespace, "request", message); err != nil {
		return err
	}
	r.taken[id] = true
	r.tracker.Answer(id)

	switch c := r.collections[request.Namespace]; request.Kind {
	case checkpoint.Restart:
		r.attempts.retryAll()
		return errRestart
	case checkpoint.Snapshot:
		if request.Copy != nil {
			c.Task.Repair(request)
		} else {
			c.Task.RequestSnapshot()
		}
	case checkpoint.Repair:
		c.Task.Repair(request)
	case checkpoint.Skip:
		skipped := c.Skip(request.Park, r.tracker.Position(c.Collection))
		if skipped {
			return errRestart
		}
	}
	return nil
}
