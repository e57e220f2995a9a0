package apply

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// A session is a time during which a topic's collections and partitions stay as they are.
type session struct {
	*worker
	state topicState
	open  map[change.Namespace]*collection
	began time.Time
	spans []broker.Span          // as it began
	logID string                 // Kafka's id of the topic
	uuids map[*collection]string // of the target's collections
	life  time.Duration          // of a tombstone, or 0
	lanes []*lane
}

func (s *session) run(ctx context.Context, previous error) error {
	defer func() {
		for _, l := range s.lanes {
			l.close(ctx)
		}
	}()
	if err := s.begin(s.monitor.watching(ctx, settling), previous); err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, l := range s.lanes {
		batches, from := make(chan batch), l.progress
		running.Go(func() error { return l.read(ctx, batches, from) })
		running.Go(func() error { return l.write(ctx, batches) })
	}
	running.Go(func() error { return s.watch(ctx) })
	running.Go(func() error { return s.keepCurrent(ctx) })
	running.Go(func() error { s.buildIndexes(ctx); return nil })
	return running.Wait()
}

func (s *session) begin(ctx context.Context, previous error) (err error) {
	defer s.monitor.waiting(0, "taking the topic up on the target")()
	if err := s.syncAudit(ctx, time.Now()); err != nil {
		return err
	}
	if s.census().partitions[s.topic] > 0 {
		if s.logID, err = s.kafka.TopicID(ctx, s.topic); err != nil {
			return err
		}
		if s.spans, err = s.kafka.Spans(ctx, s.topic); err != nil {
			return err
		}
		if s.life, err = s.tombstoneLife(ctx); err != nil {
			return err
		}
	} else if entries, _ := s.audit.after(s.topic, 0); len(entries) == 0 {
		return fmt.Errorf("topic %s does not exist: start `tailrace run` at the source, or correct TAILRACE_APPLY_TOPICS", s.topic)
	}
	if err := s.claim(ctx); err != nil {
		return err
	}
	if err := s.settle(ctx, previous); err != nil {
		return err
	}
	s.open = map[change.Namespace]*collection{}
	for _, c := range s.state.Collections {
		s.open[c.Source] = c
	}
	s.monitor.begin(s.lanes, s.spans, s.advice())
	return nil
}

func (s *session) claim(ctx context.Context) error {
	claimed, err := s.store.claimTopic(ctx, s.topic, s.epoch)
	if err != nil {
		return err
	}
	s.epoch = claimed.Epoch
	if s.state, err = claimed.state(s.topic); err != nil {
		return err
	}
	for partition := range s.spans {
		l, err := s.newLane(partition)
		if err != nil {
			return err
		}
		s.lanes = append(s.lanes, l)
		if l.progress, err = s.store.claimPartition(ctx, s.topic, partition, s.epoch, l.transactions.ID()); err != nil {
			return err
		}
	}
	if len(s.lanes) == 0 {
		return nil
	}
	// A predecessor could commit until now, beyond the ends that we saw.
	if s.spans, err = s.kafka.Spans(ctx, s.topic); err == nil && len(s.spans) != len(s.lanes) {
		return errNews
	}
	return err
}

func (s *session) advice() string {
	for _, c := range s.state.Collections {
		if c.Copy.Due {
			return fmt.Sprintf("a rename has brought %s documents that are not in the topic yet: unless a copy begins, run `tailrace snapshot %[1]s` at the source", c.Source)
		}
	}
	switch {
	case s.state.AuditLost && s.audited():
		return auditLost
	case !s.audited() && s.audit.topic != "":
		return fmt.Sprintf("there is no topic %s, so indexes and options do not follow: set TAILRACE_APPLY_AUDIT_TOPIC to the bridge's, or to off", s.audit.topic)
	}
	return ""
}

const auditLost = "the audit topic no longer holds records that were not read, so indexes and options may differ: run `tailrace snapshot` at the source"

// outdated returns errNews if the session no longer fits its topic.
func (s *session) outdated() error {
	entries, _ := s.audit.after(s.topic, s.state.Audit)
	if len(entries) > 0 || s.audited() && s.audit.identity() != s.state.AuditLog || s.census().partitions[s.topic] > len(s.lanes) {
		return errNews
	}
	return nil
}

// watch ends the session at news, and measures the backlog while there is one.
func (s *session) watch(ctx context.Context) error {
	audited, measured := s.audited(), time.Now()
	for ; ctx.Err() == nil; sleep(ctx, pollInterval/2) {
		if err := s.outdated(); err != nil || s.audited() != audited {
			return errNews
		}
		if time.Since(measured) > time.Second && s.monitor.busy() {
			if id, err := s.kafka.TopicID(ctx, s.topic); err == nil && id != s.logID {
				return errNews
			}
			if spans, err := s.kafka.Spans(ctx, s.topic); err == nil { // the lanes report a failure
				s.monitor.measure(spans)
			}
			measured = time.Now()
		}
	}
	return nil
}

// keepCurrent stores now and then how far the logs have been read, so that a
// long quiet time does not look like a long absence.
func (s *session) keepCurrent(ctx context.Context) (err error) {
	state, asked, spans := s.state, s.began, s.spans
	interval := min(cmp.Or(s.life/8, time.Hour), time.Hour)
	pause := func() time.Duration {
		if s.life > 0 && state.Current.Before(s.began) { // it began behind, and may not last for long
			return pollInterval
		}
		return max(interval, pollInterval)
	}
	for sleep(ctx, pause()); ctx.Err() == nil; sleep(ctx, pause()) {
		if !s.monitor.reached(spans) {
			if s.outlived(state.Current) {
				return errNews
			}
			continue
		}
		if entries, next := s.audit.after(s.topic, state.Audit); len(entries) == 0 {
			state.Audit = max(state.Audit, next)
		}
		state.Current = asked
		if err := s.store.saveTopic(ctx, s.topic, s.epoch, &state); err != nil {
			return err
		}
		if asked = time.Now(); len(spans) > 0 {
			if spans, err = s.kafka.Spans(ctx, s.topic); err != nil {
				return err
			}
		}
	}
	return nil
}
