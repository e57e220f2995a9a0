// Package apply writes topics in the event or the document format into another
// MongoDB, so that each collection there ends with the bytes of its source.
//
// A partition's offset and highest positions commit in the transaction that
// holds its writes, under an epoch that every new owner raises. A crash, a
// replay and a replaced instance therefore change nothing. What cannot be
// applied parks its topic, which is tried again until it can.
package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/budget"
	"tailrace/internal/change"
	"tailrace/internal/group"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

const pollInterval = 500 * time.Millisecond

// Applier is one instance of `tailrace apply`.
type Applier struct {
	// Acknowledged is told how long each batch took from its fetch to its commit.
	Acknowledged func(time.Duration)
	// Process is set before Run if the process reloads its settings.
	Process *supervise.Process

	name     string
	settings Settings
	exclude  change.Patterns // what the user knows the target cannot have
	clients  clients
	from     *mongodb.Client // nil unless MONGO_URI is set
	log      *slog.Logger

	health   *supervise.Health // of what all topics depend on
	instance supervise.Instance[*monitor]
	stored   atomic.Pointer[[]Report]
}

// New returns an Applier for validated settings. from may be nil.
func New(settings Settings, common plan.Settings, kafka *broker.Client, to, from *mongodb.Client, log *slog.Logger) *Applier {
	// No pattern covers Kafka's own topics, or the bridge's.
	own := []string{settings.audit(common.Name), common.Audit(), common.CheckpointTopic}
	for _, spec := range common.TransactionSpecs() {
		own = append(own, spec.Name)
	}
	wanted := func(topic string) bool {
		internal := slices.Contains(own, topic) || strings.HasPrefix(topic, "__")
		return slices.Contains(settings.Topics, topic) || !internal && settings.Topics.Match(topic)
	}
	audit := newAuditLog(kafka, settings.audit(common.Name), wanted, log)
	return &Applier{Acknowledged: func(time.Duration) {}, name: common.Name, settings: settings, exclude: common.Exclude,
		from: from, log: log, health: supervise.NewHealth(log),
		clients: clients{
			kafka:  kafka,
			topics: &topicFinder{kafka: kafka, audit: audit, settings: settings, wanted: wanted},
			audit:  audit,
			target: target{to, source.NewReader(to, "tailrace apply "+common.Name)},
			store:  store{to, common.Name},
			budget: budget.New(int64(common.Buffer)),
		}}
}

// Run applies until ctx ends, and then returns nil. It fails for bad settings,
// and when every topic is named and refused.
func (a *Applier) Run(ctx context.Context) error { return a.run(ctx) }

// Check makes the checks with which Run begins. It writes nothing.
func (a *Applier) Check(ctx context.Context) error {
	_, err := a.start(ctx)
	return err
}

// run also ends with any of the tasks that returns an error.
func (a *Applier) run(ctx context.Context, tasks ...func(context.Context) error) error {
	origin, err := a.start(ctx)
	if err != nil {
		return supervise.UnlessStopped(ctx, err)
	}
	member := a.settings.member(a.name)
	member.Membership = a.Process.Membership()
	membership, err := group.New(a.clients.kafka, member, a.log)
	if err != nil {
		return err
	}
	work := func(ctx context.Context, unit string) error {
		a.work(ctx, unit, origin, func(ctx context.Context) error { return membership.Confirm(ctx, unit) })
		return nil
	}
	tasks = append(tasks, a.endWhenRefused,
		a.repeat(func() time.Duration { return pollInterval }, a.clients.topics.refresh),
		a.repeat(a.reportInterval, a.report))
	return a.instance.Run(ctx, membership, work, tasks...)
}

// start waits for the target and for Kafka, and returns how the target is related to the source.
func (a *Applier) start(ctx context.Context) (origin origin, err error) {
	defer a.health.Waiting("the start")()
	starting, to := a.health.Activity(), a.clients.target.client
	err = starting.Retry(ctx, func(ctx context.Context) error {
		err := InspectTarget(ctx, to)
		if setting.IsError(err) {
			return backoff.Permanent(err)
		} else if err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		return nil
	})
	if err != nil {
		return origin, err
	}
	if a.from != nil {
		origin, err = findOrigin(ctx, a.from, to)
		if err != nil { // the source may be the very thing that has failed
			a.log.Warn("going on without knowing whether the target is the source's cluster", "cause", err.Error())
		}
	}
	if origin == sameCluster && len(a.settings.Rename) == 0 {
		return origin, setting.Invalid("APPLY_URI", errors.New("it is the cluster of TAILRACE_MONGO_URI, and apply never writes to its own source: "+
			"name another cluster, or other collections with TAILRACE_APPLY_RENAME"))
	}
	return origin, starting.Retry(ctx, func(ctx context.Context) error {
		if err := a.clients.store.eachState(ctx, a.clients.audit.restore); err != nil {
			return err
		}
		return a.clients.topics.refresh(ctx)
	})
}

// repeat returns a task that takes a step after each interval.
func (a *Applier) repeat(interval func() time.Duration, step func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		activity := a.health.Activity()
		for supervise.Sleep(ctx, interval()); ctx.Err() == nil; supervise.Sleep(ctx, interval()) {
			_ = activity.Retry(ctx, step) // it fails only with ctx
		}
		return nil
	}
}

// work runs a worker for each topic of a unit, present or future.
func (a *Applier) work(ctx context.Context, unit string, origin origin, confirm func(context.Context) error) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for started := map[string]bool{}; ctx.Err() == nil; supervise.Sleep(ctx, pollInterval/2) {
		for _, topic := range a.clients.topics.list().names {
			if started[topic] || a.settings.unitOf(topic) != unit {
				continue
			}
			started[topic] = true
			log := a.log.With("topic", topic)
			log.Info("applying")
			w := &worker{topic: topic, settings: a.settings, exclude: a.exclude, origin: origin, clients: a.clients, log: log,
				monitor: newMonitor(log, topic), acknowledged: a.Acknowledged, confirm: confirm}
			release := a.instance.Hold(topic, w.monitor)
			workers.Go(func() {
				defer release()
				w.run(ctx)
			})
		}
	}
}
