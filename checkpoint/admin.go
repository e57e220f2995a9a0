package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"tailrace/internal/broker"
	"tailrace/sink"
)

// Admin changes a connector's stored state from outside its workers.
type Admin struct {
	*Store
	connector string
	codec     sink.Codec

	updating       chan struct{} // held by UpdateSchemas, and guards its producer
	schemaProducer *sink.Producer
}

// NewAdmin does no I/O. The codec is that of the producers which it opens.
func NewAdmin(client *broker.Client, topic, connector string, codec sink.Codec) *Admin {
	return &Admin{Store: NewStore(client, topic, connector), connector: connector, codec: codec, updating: make(chan struct{}, 1)}
}

// WithCodec returns an Admin of the same Store whose producers have another codec.
func (a *Admin) WithCodec(codec sink.Codec) *Admin {
	return &Admin{Store: a.Store, connector: a.connector, codec: codec, updating: a.updating}
}

// TransactionalID returns the id of one of a connector's producers. With the role "" it is what
// all of them start with. The ids must not change, or a new release would not fence the old.
func TransactionalID(connector, role string) string { return "tailrace." + connector + "/" + role }

// PlanRole is the role of the producer that rewrites the state.
const PlanRole = "plan"

// WorkerRole returns the role of a worker's producer.
func WorkerRole(worker string) string { return "worker/" + worker }

// WorkerProducer takes over a worker's transactional id.
func (a *Admin) WorkerProducer(ctx context.Context, worker string) (*sink.Producer, error) {
	return a.producer(ctx, WorkerRole(worker))
}

func (a *Admin) producer(ctx context.Context, role string) (*sink.Producer, error) {
	return sink.Open(ctx, a.client, TransactionalID(a.connector, role), a.codec)
}

// HandOver stops every worker, and commits the changes that edit makes from the state which they leave.
func (a *Admin) HandOver(ctx context.Context, edit func(State) (Changes, error)) error {
	return a.rewrite(ctx, func(old State, unreadable error) (*sink.RecordSet, error) {
		if unreadable != nil {
			return nil, unreadable
		}
		changes, err := edit(old)
		return a.Records(changes), err
	})
}

// rewrite stops every worker, and commits the records that edit makes from the
// state which they leave. Edit also gets the error of any unreadable record.
//
// It first marks the plan as not ready. A worker reads that mark after taking
// its epoch, so each has either been fenced here or sees the mark and waits.
func (a *Admin) rewrite(ctx context.Context, edit func(State, error) (*sink.RecordSet, error)) error {
	producer, err := a.producer(ctx, PlanRole)
	if err != nil {
		return err
	}
	state, unreadable := a.Load(ctx)
	if state.Workers == nil {
		return unreadable
	}
	if len(state.Workers) > 0 {
		if _, err := edit(state, unreadable); err != nil {
			return err
		}
		if err := Commit(ctx, producer, a.Records(Changes{Plan: state.Plan.withdrawn()})); err != nil {
			return err
		}
		if err := a.fence(ctx); err != nil {
			return fmt.Errorf("fence the workers: %w", err)
		}
		state, unreadable = a.Load(ctx)
		if state.Workers == nil {
			return unreadable
		}
	}
	records, err := edit(state, unreadable)
	if err != nil {
		return err
	}
	return Commit(ctx, producer, records)
}

// fence takes every worker's id. No replay will overwrite a late batch of an
// owner that did not stop cleanly, so that one is also fenced on its partitions.
func (a *Admin) fence(ctx context.Context) error {
	state, err := a.Load(ctx)
	if state.Workers == nil {
		return err
	}
	fences, ctx := errgroup.WithContext(ctx)
	fences.SetLimit(16)
	for name := range state.Workers {
		fences.Go(func() error {
			producer, err := a.WorkerProducer(ctx, name)
			if err != nil {
				return err
			}
			final, err := a.Load(ctx) // the owner could commit until now
			if final.Workers == nil {
				return err
			}
			if worker := final.Workers[name]; worker.Stopped && !worker.Unfenced {
				return nil
			}
			return a.FencePartitions(ctx, producer, final, name)
		})
	}
	return fences.Wait()
}

// FencePartitions fences a worker's earlier owners on every topic that it has written to.
// One that is gone, or that refuses us, takes nothing from them either.
func (a *Admin) FencePartitions(ctx context.Context, producer *sink.Producer, state State, worker string) error {
	counts := map[string]int{}
	for _, collection := range state.Collections {
		if collection.Worker == worker {
			maps.Copy(counts, collection.Partitions)
		}
	}
	topics, err := a.client.Describe(ctx, slices.Collect(maps.Keys(counts))...)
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
