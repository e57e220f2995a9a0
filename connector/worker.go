package connector

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/time/rate"

	"tailrace/connector/capture"
	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/budget"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// drainTime is how long a worker that must stop waits for Kafka.
const drainTime = 20 * time.Second

// worker runs one session after another, each of which starts from the stored checkpoint alone.
type worker struct {
	plan         *plan.Plan
	unit         *plan.Unit
	source       Source
	output       Output
	budget       *budget.Budget
	snapshotRate *rate.Limiter
	latency      func(time.Duration)
	monitor      *monitor.Monitor
	log          *slog.Logger

	ownership   *ownership
	attempts    capture.Attempts
	registrar   *capture.Registrar
	lastFailure string // of a session that had claimed the worker
}

// run returns an error only if it is fatal to the whole connector.
func (w *worker) run(ctx context.Context) error {
	draining, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	w.registrar = capture.NewRegistrar(draining, w.output)
	defer context.AfterFunc(ctx, func() {
		supervise.Sleep(draining, drainTime)
		abandon()
	})()

	err := w.monitor.Session.Retry(ctx, func(ctx context.Context) error {
		for {
			err := w.session(ctx, draining)
			if err != nil || ctx.Err() != nil { // a restart of its own costs no readiness
				w.monitor.Ended()
			}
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
	return supervise.UnlessStopped(ctx, err)
}

// recover prepares the next session, and reports whether it can start at once.
func (w *worker) recover(err error) bool {
	refusals, refused := errors.AsType[publish.Refusals](err)
	switch {
	case errors.Is(err, sink.ErrFenced):
		w.log.Warn("another owner took this worker, or its transactional id expired; asking the group")
		w.ownership.lose()
		return true
	case errors.Is(err, sink.ErrOvertaken):
		w.ownership.doubt()
	case refused:
		w.attempts.Refused(refusals)
		return true
	}
	return err == nil
}

// session runs an event loop and its publisher until one of them fails or ctx ends.
// The publisher then goes on until draining ends.
func (w *worker) session(ctx, draining context.Context) error {
	state, err := w.ownership.claim(ctx)
	if err != nil {
		return err
	}
	sending, fail := context.WithCancelCause(draining)
	defer fail(nil)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	go w.ownership.guardPlan(reading, stop)

	producer := w.ownership.producer
	queue := publish.NewQueue(sending, producer, w.budget)
	publisher := publish.New(publish.Config{Worker: w.unit.Name, Stored: state, Delivery: w.plan.Settings.Delivery, Together: w.unit.Class.Transactions,
		Producer: producer, Queue: queue, Monitor: w.monitor, Stopping: reading.Done(), Latency: w.latency})
	loop := capture.New(capture.Config{Plan: w.plan, Unit: w.unit, Stored: state, Attempts: &w.attempts, Registrar: w.registrar,
		Source: w.source, Topics: w.output, Checkpoints: w.output, Queue: queue, Publisher: publisher,
		SnapshotRate: w.snapshotRate, Monitor: w.monitor, Log: w.log})
	w.monitor.Loaded(state)

	published := make(chan error, 1)
	go func() {
		err := publisher.Run(sending)
		fail(err)
		stop()
		queue.Discard()
		published <- err
	}()
	defer time.AfterFunc(2*supervise.Grace, w.monitor.Relapse.Passed).Stop()
	err = loop.Run(reading)
	err = cmp.Or(<-published, err)
	w.noteRelapse(err)
	return err
}

// noteRelapse reports a failure that each new session runs into, and that would
// otherwise look like a series of recoveries. Refusals park their collections instead.
func (w *worker) noteRelapse(err error) {
	if _, refused := errors.AsType[publish.Refusals](err); err == nil || refused {
		w.lastFailure = ""
		return
	}
	if err.Error() == w.lastFailure {
		w.monitor.Relapse.Failed(err)
	}
	w.lastFailure = err.Error()
}
