package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// Read returns the stored state without creating the topic.
func (a *Admin) Read(ctx context.Context) (State, error) {
	if exists, err := a.Exists(ctx); !exists || err != nil {
		return NewState(), err
	}
	return a.Load(ctx)
}

// Running reports whether some instance holds a worker. Clocks differ between
// hosts, so it waits a few seconds for a worker that has not stopped to commit.
func (a *Admin) Running(ctx context.Context) (bool, error) {
	first, err := a.Read(ctx)
	for deadline := time.Now().Add(3 * Interval); err == nil || errors.Is(err, ErrUnusable); {
		var state State
		state, err = a.Read(ctx)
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
		supervise.Sleep(ctx, Interval/10)
	}
	return false, err
}

// RequireStopped returns an error if some instance holds a worker.
func (a *Admin) RequireStopped(ctx context.Context) error {
	running, err := a.Running(ctx)
	if running {
		return fmt.Errorf("the bridge %s is running: stop every instance first", a.connector)
	}
	return err
}

func (a *Admin) rewriteStopped(ctx context.Context, edit func(State, error) (*sink.RecordSet, error)) error {
	if err := a.RequireStopped(ctx); err != nil {
		return err
	}
	if err := a.Prepare(ctx); err != nil {
		return err
	}
	return a.rewrite(ctx, edit)
}

// Reset gives up the positions of some collections or, with none, of all. The
// next run treats them as new. How keys are spread over partitions, what is hidden,
// and the topics' schemas are kept.
func (a *Admin) Reset(ctx context.Context, namespaces []change.Namespace) error {
	return a.rewriteStopped(ctx, func(old State, unreadable error) (*sink.RecordSet, error) {
		changes, chosen := NewChanges(), namespaces
		if len(namespaces) == 0 {
			changes = clearing(old)
			unreadable = nil
			for namespace := range old.Collections {
				chosen = append(chosen, namespace)
			}
		}
		changes.Plan = old.Plan.withdrawn()
		for _, namespace := range chosen {
			record, found := old.Collections[namespace]
			if !found {
				return nil, fmt.Errorf("%s has no checkpoint under the name %s", namespace, a.connector)
			}
			changes.Collections[namespace] = new(record.AfterReset())
		}
		return a.Replacing(changes), unreadable
	})
}

// AfterReset returns what a reset leaves of a collection's record.
func (c Collection) AfterReset() Collection {
	return Collection{Reset: true, Topic: c.Topic, TopicID: c.TopicID, Owned: c.Owned, Partitions: c.Partitions,
		UUID: c.UUID, Withheld: c.Withheld, Renamed: c.Renamed, SchemaIDs: c.SchemaIDs}
}

// Import replaces all positions with those of a state.
func (a *Admin) Import(ctx context.Context, imported State) error {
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
	return a.rewriteStopped(ctx, func(old State, _ error) (*sink.RecordSet, error) {
		changes := clearing(old)
		changes.Schemas = old.Schemas.importing(imported.Schemas)
		var run uint32
		for _, worker := range old.Workers {
			run = max(run, worker.Run)
		}
		for name, worker := range imported.Workers {
			// As after a crash, records past this position may have been published.
			worker.Run = max(run, worker.Run)
			worker.Stopped = len(old.Workers) == 0
			worker.Report = Report{}
			changes.Workers[name] = &worker
		}
		for namespace, record := range imported.Collections {
			record.Gap = true                               // the position may lie beyond what was published
			record.TopicID = ""                             // the topic may be a copy, in another cluster
			record.Owned = old.Collections[namespace].Owned // the export may be another connector's
			changes.Collections[namespace] = &record
		}
		return a.Replacing(changes), nil
	})
}

// clearing returns the changes that delete every position and request.
func clearing(old State) Changes {
	changes := NewChanges()
	changes.Plan = old.Plan.withdrawn()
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
