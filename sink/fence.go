package sink

import (
	"context"
	"errors"
	"maps"
	"slices"

	"tailrace/internal/broker"
)

// MustFencePartitions reports whether the producer id is about to change. Writes under the
// next one fence nobody, so a caller whose predecessor may still be running
// calls FencePartitions with all its topics before it sends. Send itself fences only the
// topics that it knows of.
func (p *Producer) MustFencePartitions() bool { return p.epoch.Load().number >= lateEpoch }

// FencePartitions fences older epochs on every partition of these topics, given with their
// partition counts, and returns once the markers are written. It ends any open
// transaction. A topic that no longer exists needs no fence.
func (p *Producer) FencePartitions(ctx context.Context, topics map[string]int) error {
	return p.inTurn(ctx, func() error { return p.fence(ctx, topics) })
}

// fence needs the turn.
func (p *Producer) fence(ctx context.Context, topics map[string]int) error {
	counts := map[string]int{}
	if p.MustFencePartitions() {
		written, err := p.client.Lookup(ctx, slices.Collect(maps.Keys(p.written))...)
		if err != nil {
			return err
		}
		for _, topic := range written {
			counts[topic.Name] = topic.Partitions
		}
	}
	maps.Copy(counts, topics)
	refused, err := p.writeMarkers(ctx, counts)
	for err == nil && p.MustFencePartitions() {
		err = p.renew(ctx)
	}
	if err != nil {
		return err
	}
	maps.DeleteFunc(refused, func(topic string, cause error) bool {
		_, asked := topics[topic]
		return !asked || errors.Is(cause, broker.ErrNoTopic)
	})
	return refused.err()
}

// writeMarkers adds every partition to an empty transaction and aborts it. The
// marker carries this epoch, which a partition then demands of plain batches too.
func (p *Producer) writeMarkers(ctx context.Context, topics map[string]int) (refusals, error) {
	var partitions []destination
	for topic, count := range topics {
		for partition := range count {
			partitions = append(partitions, destination{topic, partition})
		}
	}
	refused := refusals{}
	for {
		if err := p.prepareForTransaction(ctx); err != nil {
			return nil, err
		}
		empty := p.Begin()
		empty.epoch = p.epoch.Load()
		empty.epoch.retired.Store(true) // no other transaction may join this one
		if err := empty.add(ctx, partitions, refused); err == nil {
			return refused, p.renew(ctx)
		} else if !endsEpoch(err) {
			return nil, err
		}
	}
}
