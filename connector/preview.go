package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/sync/errgroup"

	"tailrace/checkpoint"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
)

// Previewed is a record that would be published. It is valid during the call that shows it.
type Previewed struct {
	Topic  string
	Record format.Record
}

func (s *session) previewing() bool { return s.out.print != nil }

// Preview shows, one at a time, the records that a first run would publish,
// until ctx ends or nothing is left to do. It needs no Kafka and stores nothing.
func Preview(ctx context.Context, settings Settings, mongo *mongodb.Client, log *slog.Logger, show func(Previewed)) error {
	c := New(settings, mongo, nil, log)
	if err := c.preparePlan(ctx); err != nil {
		return unlessStopped(ctx, err)
	}
	at, err := c.look(ctx)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	changes, err := c.plan.handOver(checkpoint.NewState(), at)
	if err != nil {
		return err
	}
	state := checkpoint.NewState()
	state.Apply(changes)

	var showing sync.Mutex
	var workers errgroup.Group
	running, stop := context.WithCancel(ctx)
	defer stop()
	for _, unit := range c.plan.Units {
		s := c.newWorker(unit).newSession(context.WithoutCancel(ctx), state)
		s.out.print = func(record Previewed) {
			showing.Lock()
			defer showing.Unlock()
			show(record)
		}
		workers.Go(func() error {
			err := s.preview(running)
			if err != nil && !errors.Is(err, ErrAllParked) {
				stop()
			}
			return err
		})
	}
	return workers.Wait()
}

// preview runs a session with a publisher that only waits for its end.
func (s *session) preview(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error)
	go func() {
		var end error
		for d := range s.out.queue {
			s.out.done(d, nil)
			if d.progress == nil {
				continue
			}
			switch d.progress.worker.Report.Activity {
			case checkpoint.Parked:
				end = fmt.Errorf("%s: %w", s.unit.Name, ErrAllParked)
				stop()
			case checkpoint.Finished:
				stop()
			}
		}
		ended <- end
	}()
	err := s.run(ctx)
	s.out.close(nil)
	return errors.Join(err, <-ended)
}
