package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/sink"
)

// Read returns the stored state without creating the topic.
func (c *Checkpoints) Read(ctx context.Context) (checkpoint.State, error) {
	if exists, err := c.Exists(ctx); !exists || err != nil {
		return checkpoint.NewState(), err
	}
	return c.Load(ctx)
}

// Running reports whether some instance holds a worker. Clocks differ between
// hosts, so it waits a few seconds for a worker that has not stopped to commit.
func (c *Checkpoints) Running(ctx context.Context) (bool, error) {
	first, err := c.Read(ctx)
	for deadline := time.Now().Add(3 * commitInterval); err == nil || errors.Is(err, checkpoint.ErrUnusable); {
		var state checkpoint.State
		state, err = c.Read(ctx)
		stopped := true
		for name, worker := range state.Workers {
			if !worker.Stopped && !worker.Report.Time.Equal(first.Workers[name].Report.Time) {
				return true, nil
			}
			stopped = stopped && worker.Stopped
		}
		if state.Workers != nil && (stopped || time.Now().After(deadline)) {
			return false, nil
		}
		sleep(ctx, commitInterval/10)
	}
	return false, err
}

// RequireStopped returns an error if some instance holds a worker.
func (c *Checkpoints) RequireStopped(ctx context.Context) error {
	running, err := c.Running(ctx)
	if running {
		return fmt.Errorf("the bridge %s is running: stop every instance first", c.settings.Name)
	}
	return err
}

func (c *Checkpoints) rewriteStopped(ctx context.Context, edit func(checkpoint.State, error) (*sink.RecordSet, error)) error {
	if err := c.RequireStopped(ctx); err != nil {
		return err
	}
	if err := c.Prepare(ctx); err != nil {
		return err
	}
	return c.rewrite(ctx, edit)
}

// Reset gives up the positions of some collections or, with none, of all. The
// next run treats them as new. How keys are spread over partitions is kept.
func (c *Checkpoints) Reset(ctx context.Context, namespaces []change.Namespace) error {
	return c.rewriteStopped(ctx, func(old checkpoint.State, unreadable error) (*sink.RecordSet, error) {
		changes, chosen := checkpoint.NewChanges(), namespaces
		if len(namespaces) == 0 {
			changes, unreadable = clearing(old), nil
			for namespace := range old.Collections {
				chosen = append(chosen, namespace)
			}
		}
		changes.Plan = &checkpoint.Plan{}
		for _, namespace := range chosen {
			record, found := old.Collections[namespace]
			if !found {
				return nil, fmt.Errorf("%s has no checkpoint under the name %s", namespace, c.settings.Name)
			}
			changes.Collections[namespace] = &checkpoint.Collection{Reset: true, Topic: record.Topic, Partitions: record.Partitions}
		}
		return c.Replacing(changes), unreadable
	})
}

// Import replaces all positions with those of a state.
func (c *Checkpoints) Import(ctx context.Context, imported checkpoint.State) error {
	for name, worker := range imported.Workers {
		if worker.Position == "" {
			return fmt.Errorf("the worker %s has no position", name)
		}
	}
	for namespace, record := range imported.Collections {
		if imported.Position(namespace) == "" && !record.Reset {
			return fmt.Errorf("the collection %s has no position", namespace)
		}
	}
	if len(imported.Workers) == 0 {
		return errors.New("there is no position to import")
	}
	return c.rewriteStopped(ctx, func(old checkpoint.State, _ error) (*sink.RecordSet, error) {
		changes := clearing(old)
		var run uint32
		for _, worker := range old.Workers {
			run = max(run, worker.Run)
		}
		for name, worker := range imported.Workers {
			// As after a crash, records past this position may have been published.
			worker.Run, worker.Stopped, worker.Report = max(run, worker.Run), len(old.Workers) == 0, checkpoint.Report{}
			changes.Workers[name] = &worker
		}
		for namespace, record := range imported.Collections {
			record.Gap = true // the position may lie beyond what was published
			changes.Collections[namespace] = &record
		}
		return c.Replacing(changes), nil
	})
}

// clearing returns the changes that delete every position and request.
func clearing(old checkpoint.State) checkpoint.Changes {
	changes := checkpoint.NewChanges()
	changes.Plan = &checkpoint.Plan{}
	for name := range old.Workers {
		changes.Workers[name] = nil
	}
	for namespace := range old.Collections {
		changes.Collections[namespace] = nil
	}
	for id := range old.Requests {
		changes.Requests[id] = nil
	}
	return changes
}
