package preview

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/connector/replay"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

var errDone = errors.New("the present is reached")

// Since shows the records of the changes from a past second to the present, without
// snapshots and heartbeats, and returns where it ended. An error of show ends it early.
func Since(ctx context.Context, from time.Time, settings plan.Settings, source func(comment string) connector.Source, log *slog.Logger, show func(Record) error) (change.Position, error) {
	mongo := source("tailrace preview")
	if err := mongo.Inspect(ctx); err != nil {
		return "", err
	}
	now, err := mongo.Now(ctx)
	if err != nil {
		return "", err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	out := &output{Memory: connector.NewMemory(), show: func(record Record) {
		if running.Err() == nil {
			if err := show(record); err != nil {
				stop(err)
			}
		}
	}}
	bridge := connector.New(onlyChanges(settings, from), func(comment string) connector.Source { return replay.Until(source(comment), now) }, out, log)
	go func() {
		for ; running.Err() == nil; supervise.Sleep(running, checkpoint.Interval/10) {
			if err := ending(bridge.Status(), change.After(now)); err != nil {
				stop(err)
			}
		}
	}()
	if err := bridge.Run(running); err != nil {
		return "", err
	}
	if err := context.Cause(running); !errors.Is(err, errDone) {
		return "", err
	}
	return change.After(now), nil
}

func onlyChanges(s plan.Settings, from time.Time) plan.Settings {
	s.AuditTopic = "off"
	s.StartAt = plan.StartAt(from)
	s.OnHistoryLost = plan.HistoryStop
	s.Profiles = slices.Clone(s.Profiles)
	for i := range s.Profiles {
		s.Profiles[i].Snapshot = plan.SnapshotNever
		s.Profiles[i].Format.HeartbeatEvery = 0
	}
	return s
}

// ending returns why to stop, if a collection is parked or every worker has come to a position.
func ending(status connector.Status, end change.Position) error {
	done := len(status.Workers) > 0 && len(status.NotReady) == 0
	for _, worker := range status.Workers {
		done = done && worker.Position >= end
		for _, c := range worker.Collections {
			if parked := c.Stored.Parked; parked != nil {
				return fmt.Errorf("%s would be parked: %s", c.Namespace, parked.Message)
			}
		}
	}
	if done {
		return errDone
	}
	return nil
}
