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
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	bridge "tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/budget"
	"tailrace/internal/group"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

const (
	pollInterval = 500 * time.Millisecond
	// The group shares out a fixed list of units: each named topic, and so many
	// lots into which the topics under a pattern fall.
	lots = 16
)

// Applier is one instance of `tailrace apply`.
type Applier struct {
	// Acknowledged is told how long each batch took from its fetch to its commit.
	Acknowledged func(time.Duration)

	settings Settings
	common   bridge.Settings
	kafka    *broker.Client
	target   target
	from     *mongodb.Client // nil unless MONGO_URI is set
	store    store
	audit    *auditLog
	budget   *budget.Budget
	log      *slog.Logger
	health   *monitor // of what all topics depend on
	origin   origin
	latest   atomic.Pointer[census]
	end      context.CancelCauseFunc

	mu       sync.Mutex
	group    *group.Group
	monitors map[string]*monitor // of the topics held here
	stored   []Report
}

// census is what Kafka had at one time.
type census struct {
	partitions map[string]int // of every topic
	topics     []string       // to apply; some are named only by the settings or the audit topic so far
}

// New returns an Applier for validated settings. from may be nil.
func New(settings Settings, common bridge.Settings, kafka *broker.Client, to, from *mongodb.Client, log *slog.Logger) *Applier {
	a := &Applier{Acknowledged: func(time.Duration) {}, settings: settings, common: common, kafka: kafka, from: from, log: log,
		target: target{source.NewReader(to, "tailrace apply "+common.Name)}, store: newStore(to.Driver(), common.Name),
		budget: budget.New(int64(common.Buffer)),
		health: newMonitor(log, "", ""), monitors: map[string]*monitor{}}
	a.audit = &auditLog{kafka: kafka, topic: settings.audit(common.Name), wanted: a.wanted, log: log,
		reading: make(chan struct{}, 1), entries: map[string][]entry{}}
	a.latest.Store(&census{})
	return a
}

func (a *Applier) census() *census { return a.latest.Load() }

// wanted keeps Kafka's own topics and the bridge's from a pattern.
func (a *Applier) wanted(topic string) bool {
	ours := topic == a.audit.topic || topic == a.common.Audit() || topic == a.common.CheckpointTopic || strings.HasPrefix(topic, "__")
	return slices.Contains(a.settings.Topics, topic) || !ours && a.settings.Topics.Match(topic)
}

func (a *Applier) audited() bool { return a.census().partitions[a.audit.topic] > 0 }

func (a *Applier) syncAudit(ctx context.Context, since time.Time) error {
	if !a.audited() {
		return nil
	}
	return a.audit.sync(ctx, since)
}

// Run applies until ctx ends, and then returns nil. It fails for bad settings,
// and when every topic is named and refused.
func (a *Applier) Run(ctx context.Context) error { return a.run(ctx, nil) }

// run also ends with then, if there is one.
func (a *Applier) run(ctx context.Context, then func(context.Context) error) error {
	if err := a.start(ctx); err != nil {
		if then == nil && ctx.Err() != nil {
			return nil
		}
		return err
	}
	membership, err := group.New(a.kafka, a.member(), a.log)
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.group = membership
	a.mu.Unlock()

	running, end := context.WithCancelCause(ctx)
	a.end = end
	var chores sync.WaitGroup
	chores.Go(func() { a.repeat(running, "surveying", func() time.Duration { return pollInterval }, a.survey) })
	chores.Go(func() { a.repeat(running, "reporting", a.reportInterval, a.report) })
	if then != nil {
		chores.Go(func() { end(then(running)) })
	}
	err = membership.Run(running, func(ctx context.Context, unit string) { a.work(ctx, membership, unit) })
	end(err)
	chores.Wait()
	switch cause := context.Cause(running); {
	case ctx.Err() != nil && then != nil:
		return errors.New("interrupted before it had finished")
	case ctx.Err() == nil && !errors.Is(cause, context.Canceled):
		return cause
	}
	return err
}

func (a *Applier) start(ctx context.Context) error {
	ctx = a.health.watching(ctx, settling)
	defer a.health.waiting(0, "the start")()
	err := broker.Retry(ctx, func() error {
		err := blameTarget(a.target.Inspect(ctx))
		if setting.IsError(err) {
			return backoff.Permanent(err)
		} else if err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if a.from != nil {
		// The source may be the very thing that has failed.
		if err = a.from.Inspect(ctx); err == nil {
			a.origin, err = relate(ctx, a.from, a.target.Client)
		}
		if err != nil {
			a.log.Warn("going on without knowing whether the target is the source's cluster", "cause", err.Error())
		}
	}
	if a.origin == sameCluster && len(a.settings.Rename) == 0 {
		return setting.Invalid("APPLY_URI", errors.New("it is the cluster of TAILRACE_MONGO_URI, and apply never writes to its own source: "+
			"name another cluster, or other collections with TAILRACE_APPLY_RENAME"))
	}
	defer a.health.passed(settling)
	return broker.Retry(ctx, func() error { return a.survey(ctx) })
}

func (a *Applier) member() group.Member {
	units := a.settings.Topics.names()
	if len(units) < len(a.settings.Topics) {
		for lot := range lots {
			units = append(units, fmt.Sprint("*", lot))
		}
	}
	plan := sha256.Sum256(fmt.Append(nil, slices.Sorted(slices.Values(a.settings.Topics)), a.settings.Rename, a.audit.topic, a.settings.Existing, a.settings.Skip))
	// No NAME has a colon, so the bridge can have the same one.
	return group.Member{Name: a.common.Name + ":apply", Instance: supervise.Name(), Plan: fmt.Sprintf("%x", plan[:8]), Units: units,
		Inputs: group.Inputs{Include: a.settings.Topics}}
}

func (a *Applier) unitOf(topic string) string {
	if slices.Contains(a.settings.Topics, topic) {
		return topic
	}
	return fmt.Sprint("*", crc32.ChecksumIEEE([]byte(topic))%lots)
}

func (a *Applier) repeat(ctx context.Context, what string, interval func() time.Duration, chore func(context.Context) error) {
	doing := activity{what: what}
	for sleep(ctx, interval()); ctx.Err() == nil; sleep(ctx, interval()) {
		if err := chore(a.health.watching(ctx, doing)); err == nil {
			a.health.passed(doing)
		} else if ctx.Err() == nil {
			a.health.failed(doing, err)
		}
	}
}

// survey finds the topics.
func (a *Applier) survey(ctx context.Context) error {
	partitions, err := a.kafka.PartitionCounts(ctx)
	if err != nil {
		return err
	}
	if partitions[a.audit.topic] > 0 {
		if err := a.audit.identify(ctx); err != nil {
			return err
		}
	} else if a.audit.topic != "" && a.settings.AuditTopic != "" {
		return fmt.Errorf("topic %s does not exist: start `tailrace run` at the source, or correct TAILRACE_APPLY_AUDIT_TOPIC", a.audit.topic)
	}
	topics := slices.Concat(a.settings.Topics.names(), a.audit.topics(), slices.Collect(maps.Keys(partitions)))
	topics = slices.DeleteFunc(topics, func(topic string) bool { return !a.wanted(topic) })
	slices.Sort(topics)
	a.latest.Store(&census{partitions, slices.Compact(topics)})
	return nil
}

// work runs a worker for each topic of a unit, present or future.
func (a *Applier) work(ctx context.Context, membership *group.Group, unit string) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for started := map[string]bool{}; ctx.Err() == nil; sleep(ctx, pollInterval/2) {
		for _, topic := range a.census().topics {
			if started[topic] || a.unitOf(topic) != unit {
				continue
			}
			started[topic] = true
			w := &worker{Applier: a, topic: topic, log: a.log.With("topic", topic)}
			w.monitor = newMonitor(w.log, topic, supervise.Name())
			w.log.Info("applying")
			a.hold(topic, w.monitor)
			workers.Go(func() {
				defer a.hold(topic, nil)
				w.run(ctx, func(ctx context.Context) error { return membership.Confirm(ctx, unit) })
			})
		}
	}
}
