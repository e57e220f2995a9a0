// Package connector plans workers and supervises them. A worker reads one
// change stream, encodes it, publishes it and then commits its position, so
// that a stored position is never ahead of an unacknowledged record.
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
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/time/rate"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/budget"
	"tailrace/internal/group"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// ErrAllParked ends a connector that has nothing left to do without an operator.
var ErrAllParked = errors.New("every collection is parked")

var errFinished = errors.New("the copy is complete")

// Connector is one instance of the bridge.
type Connector struct {
	// Acknowledged, if set before Run, hears how long after their reading from
	// MongoDB each parcel's records were acknowledged.
	Acknowledged func(time.Duration)

	settings    Settings
	mongo       *mongodb.Client
	kafka       *broker.Client
	checkpoints *Checkpoints
	log         *slog.Logger
	budget      *budget.Budget
	copyRate    *rate.Limiter
	starting    trouble
	oplogStart  atomic.Int64 // Unix seconds; 0 if unknown
	plan        *Plan        // set before any worker starts

	mu       sync.Mutex
	group    *group.Group
	monitors map[string]*monitor // of the workers held
}

// New does no I/O.
func New(settings Settings, mongo *mongodb.Client, kafka *broker.Client, log *slog.Logger) *Connector {
	c := &Connector{settings: settings, mongo: mongo, kafka: kafka, checkpoints: NewCheckpoints(settings, kafka), log: log,
		budget: budget.New(int64(settings.Buffer)), copyRate: rate.NewLimiter(rate.Inf, 0),
		starting: trouble{log: log, retries: new(atomic.Int64)}, monitors: map[string]*monitor{}}
	if settings.SnapshotRate > 0 {
		c.copyRate = rate.NewLimiter(rate.Limit(settings.SnapshotRate), max(1, int(settings.SnapshotRate)/10))
	}
	return c
}

// Checkpoints returns the stored state, which Run keeps up to date.
func (c *Connector) Checkpoints() *Checkpoints { return c.checkpoints }

// Run publishes until ctx ends, then drains and returns nil. It also returns nil
// when an only-snapshot is complete. A *setting.Error means that nothing was stored.
func (c *Connector) Run(ctx context.Context) error {
	if err := c.prepare(ctx); err != nil || ctx.Err() != nil {
		return unlessStopped(ctx, err)
	}
	membership, err := group.New(c.kafka, group.Member{Name: c.settings.Name, Instance: Instance(), Plan: c.plan.Hash, Units: c.plan.unitNames()}, c.log)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.group = membership
	c.mu.Unlock()

	running, end := context.WithCancelCause(ctx)
	var background sync.WaitGroup
	background.Go(func() { c.checkpoints.Follow(running) })
	background.Go(func() { c.followOplog(running) })
	background.Go(func() { end(c.awaitEnd(running)) })
	err = membership.Run(running, func(ctx context.Context, name string) {
		if err := c.work(ctx, name); err != nil {
			end(err)
		}
	})
	end(err)
	background.Wait()
	if err = context.Cause(running); errors.Is(err, errFinished) {
		c.log.Info(err.Error())
		return nil
	}
	return unlessStopped(ctx, err)
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// prepare waits for both servers, and stores nothing until MongoDB has accepted the settings.
func (c *Connector) prepare(ctx context.Context) error {
	if err := c.preparePlan(ctx); err != nil {
		return err
	}
	return c.starting.retry(ctx, func(ctx context.Context) error {
		return permanentIfFatal(c.checkpoints.Prepare(ctx))
	})
}

func (c *Connector) preparePlan(ctx context.Context) error {
	return c.starting.retry(ctx, func(ctx context.Context) (err error) {
		c.plan, err = Preflight(ctx, c.settings, source.NewReader(c.mongo, c.comment("plan")))
		return permanentIfFatal(err)
	})
}

func fatal(err error) bool { return setting.IsError(err) || errors.Is(err, checkpoint.ErrUnusable) }

func permanentIfFatal(err error) error {
	if fatal(err) {
		return backoff.Permanent(err)
	}
	return err
}

// comment is what the server's slow log shows beside a worker's queries.
func (c *Connector) comment(worker string) string {
	return fmt.Sprintf("tailrace %s worker %s", c.settings.Name, worker)
}

func (c *Connector) work(ctx context.Context, name string) error {
	unit := c.plan.Units[slices.Index(c.plan.unitNames(), name)]
	w := c.newWorker(unit)
	c.mu.Lock()
	c.monitors[name] = w.monitor
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.monitors, name)
	}()
	return w.run(ctx)
}

// awaitEnd returns once every worker of the plan, here or elsewhere, is parked or finished.
func (c *Connector) awaitEnd(ctx context.Context) error {
	for ; ctx.Err() == nil; sleep(ctx, commitInterval/4) {
		activities := c.activities()
		if len(activities) < len(c.plan.Units) {
			continue
		}
		if slices.Contains(activities, checkpoint.Parked) {
			return ErrAllParked
		}
		return errFinished
	}
	return nil
}

// activities returns those of the workers that have come to an end, if all held here have.
func (c *Connector) activities() (ended []checkpoint.Activity) {
	isEnd := func(a checkpoint.Activity) bool { return a == checkpoint.Parked || a == checkpoint.Finished }
	held := map[string]bool{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, m := range c.monitors {
		m.update(func() {
			if held[name] = true; isEnd(m.activity) {
				ended = append(ended, m.activity)
			}
		})
	}
	if len(held) == 0 || len(ended) < len(held) {
		return nil
	}
	state, _ := c.checkpoints.Latest()
	for name, worker := range state.Workers {
		// A parked worker that has stopped is tried again by its next owner.
		if activity := worker.Report.Activity; !held[name] && isEnd(activity) && (!worker.Stopped || activity == checkpoint.Finished) {
			ended = append(ended, activity)
		}
	}
	return ended
}

func (c *Connector) followOplog(ctx context.Context) {
	for ; ctx.Err() == nil && !c.mongo.Server.Sharded; sleep(ctx, 10*time.Second) {
		start, err := c.mongo.OplogStart(ctx)
		c.oplogStart.Store(int64(start.T))
		if mongodb.Unauthorized(err) { // asking again soon would only fill the server's log
			sleep(ctx, time.Hour)
		}
	}
}

func (c *Connector) oldestEntry() time.Time {
	if seconds := c.oplogStart.Load(); seconds != 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}
