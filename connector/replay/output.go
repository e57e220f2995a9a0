package replay

import (
	"context"
	"crypto/rand"
	"maps"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/connector/capture"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/registry"
)

// output has the bridge's topics, and checkpoints and a transactional id of its own.
type output struct {
	capture.Topics
	*connector.Memory
	kafka connector.Output

	namespace change.Namespace
	topic     string
	guards    checkpoint.Collection // what the collection's record begins with
}

func (*output) DryRun() bool { return false }

func (o *output) SchemaID(ctx context.Context, settings registry.Settings, subject string, schema registry.Schema) (uint32, error) {
	return o.kafka.SchemaID(ctx, settings, subject, schema)
}

// UpdateSchemas stores the topic's schema with the bridge's, since a later replay must find it.
// A new topic shares the collection's own, so that the same readers serve for both.
func (o *output) UpdateSchemas(ctx context.Context, edit checkpoint.EditSchemas) error {
	if err := o.kafka.Prepare(ctx); err != nil { // the bridge need never have run
		return err
	}
	bridge, _ := o.kafka.Latest()
	return o.kafka.UpdateSchemas(ctx, func(stored checkpoint.Schemas) (checkpoint.Schemas, error) {
		changed := checkpoint.Schemas{}
		home, schema := stored.Of(bridge.Collections[o.namespace].Topic)
		if _, known := stored[o.topic]; !known && schema.Columns != nil {
			changed[o.topic] = checkpoint.Schema{SameAs: home}
			maps.Copy(stored, changed)
		}
		edited, err := edit(stored)
		maps.Copy(changed, edited)
		return changed, err
	})
}

func (o *output) HandOver(ctx context.Context, edit func(checkpoint.State) (checkpoint.Changes, error)) error {
	return o.Memory.HandOver(ctx, func(empty checkpoint.State) (checkpoint.Changes, error) {
		changes, err := edit(empty)
		if err != nil {
			return changes, err
		}
		record := changes.Collections[o.namespace]
		record.Withheld = append(record.Withheld, o.guards.Withheld...)
		record.UUID = o.guards.UUID
		record.IDType = o.guards.IDType
		for _, worker := range changes.Workers {
			worker.Published = "" // or the tombstones for a drop would wait for the present
		}
		return changes, nil
	})
}

// Producer takes an id that no worker and no other replay has, and so fences nobody.
func (o *output) Producer(ctx context.Context, _ string) (connector.Producer, error) {
	inner, err := o.kafka.Producer(ctx, "replay-"+rand.Text())
	if err != nil {
		return nil, err
	}
	return producer{inner, o.Memory}, nil
}

type producer struct {
	publish.Producer
	memory *connector.Memory
}

func (producer) FenceIfExhausted(context.Context, checkpoint.State) error { return nil }

func (p producer) Begin() publish.Transaction { return transaction{p.Producer.Begin(), p.memory} }

type transaction struct {
	publish.Transaction
	memory *connector.Memory
}

func (t transaction) Commit(ctx context.Context, changes checkpoint.Changes) error {
	if err := t.Transaction.Commit(ctx, checkpoint.Changes{}); err != nil {
		return err
	}
	t.memory.Commit(changes)
	return nil
}
