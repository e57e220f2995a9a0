package connector

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/source"
	"tailrace/sink"
)

// drainTime is how long a worker that must stop waits for Kafka.
const drainTime = 20 * time.Second

// worker is this instance's tenure of one unit. It runs one session after
// another, each of which starts from the stored checkpoint alone.
type worker struct {
	*Connector
	unit    *Unit
	log     *slog.Logger
	monitor *monitor
	reader  source.Reader

	producer *sink.Producer // nil unless we hold the unit's epoch
	replaced bool           // the group must confirm the unit before we take an epoch again
	tried    bool           // the collections that were parked have had their new try
	// refusals are Kafka's, found after the records were encoded; the next session parks them.
	refusals map[change.Namespace]error
	resized  map[change.Namespace]bool // has had its one new try with the topic's present size limit
}

func (c *Connector) newWorker(unit *Unit) *worker {
	log := c.log.With("worker", unit.Name)
	return &worker{Connector: c, unit: unit, log: log, monitor: newMonitor(log), reader: source.NewReader(c.mongo, c.comment(unit.Name)),
		resized: map[change.Namespace]bool{}}
}

// run returns an error only if it is fatal to the whole connector.
func (w *worker) run(ctx context.Context) error {
	draining, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { sleep(draining, drainTime); abandon() })()

	err := w.monitor.session.retry(ctx, func(ctx context.Context) error {
		for {
			err := w.session(ctx, draining)
			w.monitor.update(func() { w.monitor.flowing = false })
			if ctx.Err() != nil {
				if err != nil && !errors.Is(err, context.Canceled) || draining.Err() != nil {
					w.log.Warn("stopped without a last checkpoint; the next start replays from the one before", "cause", err)
				}
				return backoff.Permanent(ctx.Err())
			}
			if !w.recover(err) {
				return permanentIfFatal(err)
			}
		}
	})
	return unlessStopped(ctx, err)
}

// recover prepares the next session, and reports whether it can start at once.
func (w *worker) recover(err error) bool {
	var refused refusedCollections
	switch {
	case errors.Is(err, sink.ErrFenced):
		w.log.Warn("another owner took this worker, or its transactional id expired; asking the group")
		w.producer, w.replaced = nil, true
		return true
	case errors.Is(err, sink.ErrOvertaken):
		w.replaced = true
	case errors.As(err, &refused):
		w.refusals = refused
		return true
	}
	return err == nil
}

func (w *worker) session(ctx, draining context.Context) error {
	state, err := w.claim(ctx)
	if err != nil {
		return err
	}
	return w.publish(ctx, draining, state)
}

// claim takes an epoch, and then returns the state, laid out for our plan.
func (w *worker) claim(ctx context.Context) (state checkpoint.State, err error) {
	for {
		if err := w.takeEpoch(ctx); err != nil {
			return state, err
		}
		if state, err = w.checkpoints.Load(ctx); err != nil || w.planned(state) {
			break
		}
		w.producer = nil // the handover takes every worker's id
		if err := w.awaitPlan(ctx); err != nil {
			w.replaced = true
			return state, err
		}
	}
	if _, found := state.Workers[w.unit.Name]; err == nil && !found {
		err = missingPosition("worker " + w.unit.Name)
	}
	if err == nil && w.producer.MustFencePartitions() {
		err = w.checkpoints.sweep(ctx, w.producer, state, w.unit.Name)
	}
	return state, err
}

func (w *worker) takeEpoch(ctx context.Context) (err error) {
	if w.replaced {
		// Without the group's word we would steal the id back from a successor, or abort its transaction.
		if err := w.group.Confirm(ctx, w.unit.Name); err != nil {
			return err
		}
	}
	if w.replaced = false; w.producer != nil {
		return w.producer.Renew(ctx)
	}
	w.producer, err = w.checkpoints.producer(ctx, "worker/"+w.unit.Name)
	return err
}

func (w *worker) planned(state checkpoint.State) bool {
	return state.Plan == checkpoint.Plan{Hash: w.plan.Hash, Ready: true}
}

// awaitPlan has the owner of the first unit do the handover, and the others wait for it.
func (w *worker) awaitPlan(ctx context.Context) error {
	if w.unit == w.plan.Units[0] {
		// The plan in its place may be that of an instance which has replaced us.
		if err := w.group.Confirm(ctx, w.unit.Name); err != nil {
			return err
		}
		return w.replan(ctx)
	}
	for ; ctx.Err() == nil; sleep(ctx, 25*time.Millisecond) {
		if state, err := w.checkpoints.Latest(); err != nil || w.planned(state) {
			return err
		}
	}
	return ctx.Err()
}

// guardPlan ends the first unit's session when the stored plan is no longer ours.
// Whoever began that handover may die before it fences this worker, and those
// that it did fence wait for this one to do the handover again.
func (w *worker) guardPlan(ctx context.Context, endSession func()) {
	for ; ctx.Err() == nil; sleep(ctx, commitInterval) {
		if state, err := w.checkpoints.Latest(); err == nil && !w.planned(state) {
			endSession()
		}
	}
}

// publish runs a session and its publisher until one of them fails or ctx ends.
func (w *worker) publish(ctx, draining context.Context, state checkpoint.State) error {
	sending, fail := context.WithCancelCause(draining)
	defer fail(nil)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(sending, stop)()
	if w.unit == w.plan.Units[0] {
		go w.guardPlan(reading, stop)
	}

	s := w.newSession(sending, state)
	state.Workers[w.unit.Name] = s.record
	publisher := w.newPublisher(s.out, state)
	s.sweep = publisher.sweep
	published := make(chan error, 1)
	go func() {
		err := publisher.run(sending)
		fail(err)
		s.out.discard()
		published <- err
	}()
	err := s.run(reading)
	s.out.close(s.stopped())
	if failure := <-published; failure != nil {
		return failure
	}
	return err
}
