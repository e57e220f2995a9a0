package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

// A session runs a reader and a writer for each partition, for as long as its
// view of the topic holds. No field changes while it runs.
type session struct {
	clients      clients
	settings     Settings
	exclude      change.Patterns
	log          *slog.Logger
	monitor      *monitor
	acknowledged func(time.Duration)

	claim        claim
	view         *topicView
	from         []progress       // by partition
	transactions []*mongo.Session // likewise
}

// run always returns the error that ended the session.
func (s *session) run(ctx context.Context) error {
	s.monitor.begin(s.from, s.view.topic.spans, s.advice())
	running, ctx := errgroup.WithContext(ctx)
	for partition, from := range s.from {
		r := &reader{topic: s.view.topic.name, partition: partition, kafka: s.clients.kafka, budget: s.clients.budget, monitor: s.monitor,
			limit: s.view.state.limit(partition), filter: newRecordFilter(s.view, partition, from, s.settings.Skip, s.log)}
		w := &writer{view: s.view, partition: partition, kafka: s.clients.kafka, target: s.clients.target, claim: s.claim,
			transactions: s.transactions[partition], monitor: s.monitor, writing: s.monitor.health.Activity(), progress: from, loads: firstLoads}
		batches := make(chan batch)
		running.Go(func() error { return r.run(ctx, from.Offset, batches) })
		running.Go(func() error { return s.applyBatches(ctx, w, batches) })
	}
	indexes := indexBuilder{view: s.view, target: s.clients.target, claim: s.claim, monitor: s.monitor, log: s.log}
	running.Go(func() error { return indexes.run(ctx) })
	running.Go(func() error { return s.watch(ctx) })
	running.Go(func() error { return s.saveCaughtUp(ctx) })
	if !s.clients.target.guardsWrites() {
		running.Go(func() error { return s.watchTarget(ctx) })
	}
	return running.Wait()
}

func (s *session) close(ctx context.Context) {
	ctx, cancel := detached(ctx)
	defer cancel()
	for _, transactions := range s.transactions {
		transactions.EndSession(ctx)
	}
}

func (s *session) applyBatches(ctx context.Context, w *writer, batches <-chan batch) error {
	defer w.writing.Passed()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b := <-batches:
			err := s.applyBatch(ctx, w, b)
			s.clients.budget.Give(b.weight)
			if err != nil {
				return err
			}
		}
	}
}

func (s *session) applyBatch(ctx context.Context, w *writer, b batch) error {
	if len(b.records) > 0 {
		s.monitor.holding(w.partition, b.records[0].sent)
	} else if stop, ok := errors.AsType[*parkError](b.stop); ok {
		s.monitor.holding(w.partition, stop.sent)
	}
	// The bridge writes an audit record before the records that depend on it.
	if err := s.clients.audit.sync(w.writing.Observe(ctx), b.read); err != nil {
		return err
	}
	if s.outdated() {
		return errTopicChanged
	}
	if err := w.apply(ctx, b.records, b.next); err != nil {
		return err
	}
	if len(b.records) > 0 {
		s.acknowledged(time.Since(b.read))
	}
	return b.stop
}

func (s *session) advice() string {
	if causes := s.view.state.leftBehind(s.settings.Rename, s.exclude); causes != nil {
		return "the target will lack what cannot be applied: " + strings.Join(causes, "; ") + "; " + leftBehindRemedy
	}
	for _, c := range s.view.state.Collections {
		if c.Snapshot.Due {
			return fmt.Sprintf("after a rename or a move of keys, %s has documents that are not in the topic yet: unless a snapshot begins, run `tailrace snapshot %[1]s` at the source", c.Source)
		}
	}
	switch {
	case s.view.state.AuditLost && s.view.audited:
		return auditLost
	case !s.view.audited && s.clients.audit.topic != "":
		return fmt.Sprintf("there is no topic %s, so indexes and options do not follow: set TAILRACE_APPLY_AUDIT_TOPIC to the bridge's, or to off", s.clients.audit.topic)
	}
	return ""
}

const auditLost = "the audit topic no longer holds records that were not read, so indexes and options may differ: run `tailrace snapshot` at the source"

// outdated reports whether the view no longer fits the topic.
func (s *session) outdated() bool {
	topic, audit := s.view.topic.name, s.clients.audit
	entries, _ := audit.after(topic, s.view.state.Audit)
	return len(entries) > 0 || audit.exists() != s.view.audited || s.view.audited && audit.topicID() != s.view.state.AuditID ||
		s.clients.topics.list().partitions[topic] > len(s.from)
}

// watch ends the session when the topic changes or a barrier is reached, and measures the backlog while there is one.
func (s *session) watch(ctx context.Context) error {
	kafka, topic, measured := s.clients.kafka, s.view.topic, time.Now()
	for ; ctx.Err() == nil; supervise.Sleep(ctx, pollInterval/2) {
		if barriers := s.view.state.Barriers; s.outdated() || len(barriers) > 0 && s.monitor.reached(barriers[0].spans()) {
			return errTopicChanged
		}
		if time.Since(measured) > time.Second && s.monitor.busy() {
			if id, err := kafka.TopicID(ctx, topic.name); err == nil && id != topic.id {
				return errTopicChanged
			}
			if spans, err := kafka.Spans(ctx, topic.name); err == nil { // the readers report a failure
				s.monitor.measure(spans)
			}
			measured = time.Now()
		}
	}
	return ctx.Err()
}

// watchTarget ends the session if someone drops a collection, on a target where our next write would make it again.
func (s *session) watchTarget(ctx context.Context) error {
	const interval = 5 * time.Second
	for supervise.Sleep(ctx, interval); ctx.Err() == nil; supervise.Sleep(ctx, interval) {
		for _, c := range s.view.state.Collections {
			if !c.Owned || c.kind() != plainKind {
				continue
			}
			if _, err := s.clients.target.describeOwned(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// saveCaughtUp stores now and then how far the topics have been read, so that a
// long quiet time does not look like a long absence.
func (s *session) saveCaughtUp(ctx context.Context) (err error) {
	topic, state := s.view.topic, s.view.state
	asked, spans := topic.asOf, topic.spans
	interval := min(cmp.Or(topic.deleteRetention/8, time.Hour), time.Hour)
	pause := func() time.Duration {
		if topic.deleteRetention > 0 && state.CaughtUp.Before(topic.asOf) { // it began behind, and may not last for long
			return pollInterval
		}
		return max(interval, pollInterval)
	}
	for supervise.Sleep(ctx, pause()); ctx.Err() == nil; supervise.Sleep(ctx, pause()) {
		if !s.monitor.reached(spans) {
			if topic.mayHaveLostTombstones(state.CaughtUp) {
				return errTopicChanged
			}
			continue
		}
		if entries, next := s.clients.audit.after(topic.name, state.Audit); len(entries) == 0 {
			state.Audit = max(state.Audit, next)
		}
		state.CaughtUp = asked
		if err := s.claim.saveState(ctx, &state); err != nil {
			return err
		}
		asked = time.Now()
		if len(spans) == 0 {
			continue
		}
		spans, err = s.clients.kafka.Spans(ctx, topic.name)
		if err != nil {
			return err
		}
	}
	return nil
}
