// Package connector supervises the workers of one instance of the bridge. A worker
// reads one change stream, encodes it, publishes it and then commits its position,
// so that a stored position is never ahead of an unacknowledged record.
//
// Every error has one of three outcomes: it is retried without end, the worker
// gives up ownership, or one collection is parked with the cause and the remedy.
package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/time/rate"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/internal/budget"
	"tailrace/internal/group"
	"tailrace/internal/setting"
	"tailrace/internal/supervise"
)

// ErrAllParked ends a preview, or SNAPSHOT=only, that has nothing left to do without an operator.
var ErrAllParked = errors.New("every collection is parked")

// Connector is one instance of the bridge.
type Connector struct {
	// Acknowledged, if set before Run, hears how long after their reading from
	// MongoDB each set of records was acknowledged.
	Acknowledged func(time.Duration)
	// Process is set before Run if the process reloads its settings.
	Process *supervise.Process

	settings plan.Settings
	source   func(comment string) Source
	output   Output
	log      *slog.Logger

	checked      *plan.Plan // nil unless Check has passed
	budget       *budget.Budget
	snapshotRate *rate.Limiter // nil for no cap
	oplog        oplogWindow
	oplogOff     atomic.Bool // the oplog has given other events than a change stream
	starting     *supervise.Health
	instance     supervise.Instance[*monitor.Monitor]
}

// New does no I/O. source returns a Source that signs its queries with a comment.
func New(settings plan.Settings, source func(comment string) Source, output Output, log *slog.Logger) *Connector {
	c := &Connector{settings: settings, source: source, output: output, log: log,
		budget: budget.New(int64(settings.Buffer)), starting: supervise.NewHealth(log)}
	if settings.SnapshotRate > 0 {
		c.snapshotRate = rate.NewLimiter(rate.Limit(settings.SnapshotRate), max(1, int(settings.SnapshotRate)/10))
	}
	return c
}

// Run publishes until ctx ends, then drains and returns nil. It also returns nil
// when SNAPSHOT=only is complete. A *setting.Error means that nothing was stored.
func (c *Connector) Run(ctx context.Context) error {
	planning := c.sourceFor("plan")
	layout, err := c.prepare(ctx, planning)
	if err != nil || ctx.Err() != nil {
		return supervise.UnlessStopped(ctx, err)
	}
	known, err := c.checkStoredPlan(ctx)
	if err != nil {
		return err
	}
	membership, err := c.output.Join(group.Member{Name: c.settings.Name, Instance: supervise.Name(), Plan: layout.Hash, Units: layout.UnitNames(),
		Inputs: group.InputsOf(c.settings.Selector()), Known: known, Membership: c.Process.Membership()}, c.log)
	if err != nil {
		return err
	}
	return c.instance.Run(ctx, membership,
		func(ctx context.Context, name string) error { return c.work(ctx, layout, membership, name) },
		func(ctx context.Context) error { c.output.Follow(ctx); return nil },
		func(ctx context.Context) error { c.oplog.follow(ctx, planning); return nil },
		func(ctx context.Context) error { return c.awaitEnd(ctx, layout) })
}

func (c *Connector) sourceFor(worker string) Source { return c.source(c.comment(worker)) }

// comment names a worker beside its queries in the server's slow log.
func (c *Connector) comment(worker string) string {
	return fmt.Sprintf("tailrace %s worker %s", c.settings.Name, worker)
}

// prepare waits for both servers, and stores nothing until MongoDB has accepted the settings.
func (c *Connector) prepare(ctx context.Context, source Source) (layout *plan.Plan, err error) {
	if c.checked != nil {
		return c.checked, nil
	}
	starting := c.starting.Activity()
	err = starting.Retry(ctx, func(ctx context.Context) (err error) {
		layout, err = Preflight(ctx, c.settings, source)
		return permanentIfFatal(err)
	})
	if err != nil {
		return nil, err
	}
	return layout, starting.Retry(ctx, func(ctx context.Context) error { return permanentIfFatal(c.output.Prepare(ctx)) })
}

// checkStoredPlan refuses settings that hide less before they can interrupt an
// instance that runs, and returns the hashes of the plans that have run.
//
// A crashed instance's open transaction would hold the read up until we have
// taken over, so it may stay incomplete. The handover makes the same check.
func (c *Connector) checkStoredPlan(ctx context.Context) (hashes []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	state, err := c.output.Load(ctx)
	if err != nil {
		state, _ = c.output.Latest()
		return state.Plan.Hashes(), nil
	}
	return state.Plan.Hashes(), c.settings.CheckHidden(state.Plan)
}

func permanentIfFatal(err error) error {
	if setting.IsError(err) || errors.Is(err, checkpoint.ErrUnusable) {
		return backoff.Permanent(err)
	}
	return err
}

func (c *Connector) work(ctx context.Context, layout *plan.Plan, membership supervise.Group, name string) error {
	log := c.log.With("worker", name)
	w := &worker{plan: layout, unit: layout.Units[slices.Index(layout.UnitNames(), name)], output: c.output,
		budget: c.budget, snapshotRate: c.snapshotRate, latency: c.Acknowledged, monitor: monitor.New(name, log, c.oplog.start), log: log}
	w.source = c.workerSource(name, w.monitor.CatchUp)
	w.monitor.Process = c.Process
	w.ownership = &ownership{plan: layout, unit: w.unit, source: c.sourceFor("plan"), output: c.output, group: membership}
	release := c.instance.Hold(name, w.monitor)
	defer release()
	return w.run(ctx)
}

// awaitEnd returns once every worker of the plan, here or elsewhere, is parked or finished.
// A bridge that streams has no end: it stays up while it is parked, to be looked at and restarted.
func (c *Connector) awaitEnd(ctx context.Context, layout *plan.Plan) error {
	streams := slices.ContainsFunc(layout.Units, func(unit *plan.Unit) bool { return !unit.Class.SnapshotOnly })
	if streams && !c.output.DryRun() {
		return nil
	}
	for ; ctx.Err() == nil; supervise.Sleep(ctx, checkpoint.Interval/4) {
		activities := c.endedWorkers()
		if len(activities) < len(layout.Units) {
			continue
		}
		if slices.Contains(activities, checkpoint.Parked) {
			_, _ = c.output.Load(ctx) // Latest, which has the reasons, may trail the commit that parked
			if len(c.endedWorkers()) < len(layout.Units) {
				continue
			}
			return ErrAllParked
		}
		c.log.Info("the copy is complete")
		return supervise.ErrDone
	}
	return nil
}

// endedWorkers returns the activities of the workers that have come to an end, if all that are held here have.
func (c *Connector) endedWorkers() (ended []checkpoint.Activity) {
	isEnd := func(a checkpoint.Activity) bool { return a == checkpoint.Parked || a == checkpoint.Finished }
	held := c.instance.Monitors()
	for _, monitor := range held {
		if activity := monitor.Activity(); isEnd(activity) {
			ended = append(ended, activity)
		}
	}
	if len(held) == 0 || len(ended) < len(held) {
		return nil
	}
	state, _ := c.output.Latest()
	for _, record := range state.Collections {
		if record.Worker != "" && record.Parked != nil && record.Parked.Reason == checkpoint.NoRegistry { // it will go on by itself
			return nil
		}
	}
	for name, worker := range state.Workers {
		// A parked worker that has stopped is tried again by its next owner.
		if activity := worker.Report.Activity; held[name] == nil && isEnd(activity) && (!worker.Stopped || activity == checkpoint.Finished) {
			ended = append(ended, activity)
		}
	}
	return ended
}
