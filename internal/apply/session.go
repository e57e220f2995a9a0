package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// A worker applies one topic, in one session after another.
type worker struct {
	*Applier
	topic   string
	log     *slog.Logger
	monitor *monitor
	epoch   int64 // of the last claim, or 0 if ownership has to be taken anew
}

// run has one way back from every error: forget all, claim the topic, and read where the target stands.
func (w *worker) run(ctx context.Context, confirm func(context.Context) error) {
	const shortest, parkedPause = 50 * time.Millisecond, 2 * time.Second
	var previous error
	for pause := shortest; ctx.Err() == nil; {
		began := time.Now()
		err := (&session{worker: w, began: began}).run(ctx, previous)
		stop, stopped := errors.AsType[*fault](err)
		switch {
		case ctx.Err() != nil, errors.Is(err, errNews):
			pause = shortest
		case errors.Is(err, errFenced):
			w.epoch = 0
			w.monitor.failed(settling, err)
			_ = confirm(ctx) // it fails only with ctx
		case isMisfit(err) && !isMisfit(previous):
			sleep(ctx, parkedPause/2) // the copy that explains it may be about to begin
		case stopped:
			w.monitor.park(stop)
			w.noteRefusal()
			sleep(ctx, parkedPause)
		default:
			if w.monitor.failed(settling, err); time.Since(began) > time.Minute {
				pause = shortest
			}
			sleep(ctx, pause)
			pause = min(2*pause, time.Second)
		}
		previous = err
	}
}

func isMisfit(err error) bool {
	stop, stopped := errors.AsType[*fault](err)
	return stopped && stop.reason == misfit
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// A session is a time during which a topic's collections and partitions stay as they are.
type session struct {
	*worker
	state topicState
	open  map[change.Namespace]*collection
	began time.Time
	spans []broker.Span // as it began
	life  time.Duration // of a tombstone, or 0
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
	if err := s.syncAudit(ctx, time.Now()); err != nil {
		return err
	}
	if s.census().partitions[s.topic] > 0 {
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
	return nil
}

func (s *session) advice() string {
	for _, c := range s.state.Collections {
		if c.Copy.Due {
			return fmt.Sprintf("a rename has brought %s documents that are not in the topic yet: unless a copy begins, run `tailrace snapshot %[1]s` at the source", c.Source)
		}
	}
	switch {
	case s.state.AuditLost:
		return "the audit topic's retention has passed what was read, so indexes and options may differ: run `tailrace snapshot` at the source"
	case !s.audited() && s.audit.topic != "":
		return fmt.Sprintf("there is no topic %s, so indexes and options do not follow: set TAILRACE_APPLY_AUDIT_TOPIC to the bridge's, or to off", s.audit.topic)
	}
	return ""
}

// outdated returns errNews if the session no longer fits its topic.
func (s *session) outdated() error {
	if entries, _ := s.audit.after(s.topic, s.state.Audit); len(entries) > 0 || s.census().partitions[s.topic] > len(s.lanes) {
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
	for sleep(ctx, max(interval, pollInterval)); ctx.Err() == nil; sleep(ctx, max(interval, pollInterval)) {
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

// buildIndexes waits until the documents are no older than the definitions,
// since an index can refuse what the source once held, and a copy is faster without.
func (s *session) buildIndexes(ctx context.Context) {
	const tryAgain = 10 * time.Second
	for ctx.Err() == nil && !s.monitor.reached(s.spans) {
		sleep(ctx, pollInterval/2)
	}
	for ; ctx.Err() == nil; sleep(ctx, tryAgain) {
		var failures []error
		for _, c := range s.state.Collections {
			if c.Open && !c.Copy.running() && len(c.Definition.Indexes) > 0 {
				built, err := s.target.build(ctx, c, false)
				if failures = append(failures, err); built != nil {
					s.log.Info("built indexes", "ns", c.Target.String(), "indexes", built)
				}
			}
		}
		err := errors.Join(failures...)
		if ctx.Err() == nil {
			s.monitor.indexed(err)
		}
		if err == nil {
			return
		}
	}
}
