package apply

import (
	"context"
	"errors"
	"log/slog"
	"time"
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
