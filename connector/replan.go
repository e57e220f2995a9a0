package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/source"
	"tailrace/sink"
)

// Checkpoints is a connector's state in Kafka, and the ways to change it from
// outside a worker.
type Checkpoints struct {
	*checkpoint.Store
	settings Settings
	kafka    *broker.Client
}

// NewCheckpoints does no I/O.
func NewCheckpoints(settings Settings, kafka *broker.Client) *Checkpoints {
	return &Checkpoints{checkpoint.NewStore(kafka, settings.CheckpointTopic, settings.Name), settings, kafka}
}

// producer takes over one of the connector's transactional ids.
func (c *Checkpoints) producer(ctx context.Context, role string) (*sink.Producer, error) {
	return sink.Open(ctx, c.kafka, c.settings.TransactionalID(role), c.settings.Compression)
}

// rewrite stops every worker, and commits the records that edit makes from the
// state which they leave. Edit also gets the error of any unreadable record.
//
// It first marks the plan as not ready. A worker reads that mark after taking
// its epoch, so each has either been fenced here or sees the mark and waits.
func (c *Checkpoints) rewrite(ctx context.Context, edit func(checkpoint.State, error) (*sink.RecordSet, error)) error {
	producer, err := c.producer(ctx, "plan")
	if err != nil {
		return err
	}
	state, unreadable := c.Load(ctx)
	if state.Workers == nil {
		return unreadable
	}
	if len(state.Workers) > 0 {
		if _, err := edit(state, unreadable); err != nil {
			return err
		}
		if err := checkpoint.Commit(ctx, producer, c.Records(checkpoint.Changes{Plan: &checkpoint.Plan{}})); err != nil {
			return err
		}
		if err := c.fence(ctx); err != nil {
			return fmt.Errorf("fence the workers: %w", err)
		}
		if state, unreadable = c.Load(ctx); state.Workers == nil {
			return unreadable
		}
	}
	parcel, err := edit(state, unreadable)
	if err != nil {
		return err
	}
	return checkpoint.Commit(ctx, producer, parcel)
}

// fence takes every worker's id. No replay will overwrite a late batch of an
// owner that did not stop cleanly, so that one is also swept from its topics.
func (c *Checkpoints) fence(ctx context.Context) error {
	state, err := c.Load(ctx)
	if state.Workers == nil {
		return err
	}
	fences, ctx := errgroup.WithContext(ctx)
	fences.SetLimit(16)
	for name := range state.Workers {
		fences.Go(func() error {
			producer, err := c.producer(ctx, "worker/"+name)
			if err != nil {
				return err
			}
			final, err := c.Load(ctx) // the owner could commit until now
			if final.Workers == nil {
				return err
			}
			if worker := final.Workers[name]; worker.Stopped && !worker.Unfenced {
				return nil
			}
			return c.sweep(ctx, producer, final, name)
		})
	}
	return fences.Wait()
}

// sweep fences a worker's earlier owners on every topic that it has written to.
// One that is gone, or that refuses us, takes nothing from them either.
func (c *Checkpoints) sweep(ctx context.Context, producer *sink.Producer, state checkpoint.State, worker string) error {
	counts := map[string]int{}
	for _, collection := range state.Collections {
		if collection.Worker == worker {
			maps.Copy(counts, collection.Partitions)
		}
	}
	topics, err := c.kafka.Describe(ctx, slices.Collect(maps.Keys(counts))...)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		counts[topic.Name] = topic.Partitions
	}
	err = producer.FencePartitions(ctx, counts)
	if _, refused := errors.AsType[*sink.RefusedError](err); refused {
		return nil
	}
	return err
}

// replan hands the stored positions over to this connector's plan.
func (c *Connector) replan(ctx context.Context) error {
	at, err := c.look(ctx)
	if err != nil {
		return err
	}
	return c.checkpoints.rewrite(ctx, func(old checkpoint.State, unreadable error) (*sink.RecordSet, error) {
		if unreadable != nil {
			return nil, unreadable
		}
		changes, err := c.plan.handOver(old, at)
		return c.checkpoints.Records(changes), err
	})
}

// look reads the time between two listings, so that a UUID on which they agree
// is the one at that time.
func (c *Connector) look(ctx context.Context) (present, error) {
	reader := source.NewReader(c.mongo, c.comment("plan"))
	before, err := reader.Catalog(ctx, c.settings.Selector())
	if err != nil {
		return present{}, err
	}
	now, err := reader.Now(ctx)
	if err != nil {
		return present{}, err
	}
	after, err := reader.Catalog(ctx, c.settings.Selector())
	at := present{now: change.After(now), start: change.After(now), uuids: map[change.Namespace]string{}}
	if moment := time.Time(c.settings.StartAt); !moment.IsZero() {
		at.start = min(at.now, change.At(bson.Timestamp{T: uint32(moment.Unix())}))
	}
	for namespace, info := range after {
		if !info.Watchable() {
			continue
		}
		if at.uuids[namespace] = ""; before[namespace].UUID == info.UUID {
			at.uuids[namespace] = info.UUID
		}
	}
	return at, err
}
