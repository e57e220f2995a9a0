package simulation

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/sink"
)

// producer keeps the promises of sink.Producer, and no more: a plain batch of a
// replaced one is refused only by the partitions that have seen its successor.
type producer struct {
	client kafkaClient
	id     string
	epoch  int

	throttledUntil time.Time
}

type addressed struct {
	partition int
	record    Record
}

type recordSet struct {
	byTopic     map[string][]addressed
	count, size int
}

func (p *producer) NewRecordSet() publish.RecordSet {
	return &recordSet{byTopic: map[string][]addressed{}}
}

func (s *recordSet) Len() int { return s.count }

func (*recordSet) Seal() {}

// Size is exaggerated, so that a few records fill a set and the budget.
func (s *recordSet) Size() int { return 50 * s.size }

func (s *recordSet) Add(topic *sink.Topic, partition int, key, value []byte, headers []broker.Header) {
	record := Record{Key: string(key), Value: bytes.Clone(value), Headers: map[string]string{}}
	for _, header := range headers {
		record.Headers[header.Key] = string(header.Value)
		switch header.Key {
		case format.HeaderOp:
			record.Op = change.Op(header.Value)
		case format.HeaderPosition:
			record.Position = change.Position(header.Value)
		}
	}
	s.byTopic[topic.Name] = append(s.byTopic[topic.Name], addressed{partition, record})
	s.count++
	s.size += len(key) + len(value)
}

func (p *producer) replaced() bool { return p.epoch != p.client.cluster.epochs[p.id] }

func (p *producer) ThrottledUntil() time.Time { return p.throttledUntil }

func (p *producer) Send(ctx context.Context, records publish.RecordSet) error {
	return p.send(ctx, records, nil)
}

// send writes one topic after another, so that a crash can leave part of a set behind.
func (p *producer) send(ctx context.Context, records publish.RecordSet, within *transaction) error {
	set, found := records.(*recordSet)
	if !found {
		p.client.process.yield(p.id)
		return nil
	}
	refused := &sink.RefusedError{Topics: map[string]error{}}
	for _, name := range slices.Sorted(maps.Keys(set.byTopic)) {
		err := p.client.call(ctx, "produce "+p.id, func() error {
			if within != nil && p.replaced() {
				return sink.ErrFenced
			}
			p.throttledUntil = time.Now().Add(p.client.cluster.throttle)
			if cause := p.refusal(name, set.byTopic[name]); cause != nil {
				refused.Topics[name] = cause
				return nil
			}
			return p.write(p.client.cluster.topics[name], set.byTopic[name], within)
		})
		if err != nil {
			return err
		}
	}
	if len(refused.Topics) > 0 {
		return refused
	}
	return nil
}

func (p *producer) refusal(name string, records []addressed) error {
	t := p.client.cluster.topics[name]
	switch {
	case t == nil || slices.ContainsFunc(records, func(a addressed) bool { return a.partition >= len(t.partitions) }):
		return broker.ErrNoTopic
	case t.refusing:
		return broker.Denied("Write", "topic", name)
	case slices.ContainsFunc(records, func(a addressed) bool { return len(a.record.Value) > t.maxBytes }):
		return sink.ErrTooLarge
	}
	return nil
}

func (p *producer) write(t *topic, records []addressed, within *transaction) (err error) {
	for _, a := range records {
		to := t.partitions[a.partition]
		if to.epochs[p.id] > p.epoch {
			err = sink.ErrFenced
			continue
		}
		to.epochs[p.id] = p.epoch
		a.record.transaction = within
		to.records = append(to.records, a.record)
	}
	return err
}

func (p *producer) Renew(ctx context.Context) error {
	return p.client.call(ctx, "renew "+p.id, func() error {
		if p.replaced() {
			return sink.ErrFenced
		}
		p.epoch = p.client.cluster.takeEpoch(p.id)
		return nil
	})
}

func (p *producer) FencePartitions(ctx context.Context, topics map[string]int) error {
	return p.client.call(ctx, "fence "+p.id, func() error {
		if p.replaced() {
			return sink.ErrFenced
		}
		p.client.cluster.fence(p.id, topics)
		return nil
	})
}

func (p *producer) FenceIfExhausted(context.Context, checkpoint.State) error { return nil }

func (p *producer) Begin() publish.Transaction {
	p.client.process.yield("begin " + p.id)
	return openTransaction{p, &transaction{}}
}

type openTransaction struct {
	producer    *producer
	transaction *transaction
}

func (t openTransaction) Send(ctx context.Context, records publish.RecordSet) error {
	return t.producer.send(ctx, records, t.transaction)
}

func (t openTransaction) Commit(ctx context.Context, changes checkpoint.Changes) error {
	p, cluster := t.producer, t.producer.client.cluster
	return p.client.call(ctx, "commit "+p.id, func() error {
		const timesOut, replyIsLost = 0, 1
		fate := p.client.process.world.draw(p.id, 12)
		switch {
		case p.replaced():
			return sink.ErrFenced
		case cluster.aborts && fate == timesOut:
			return sink.ErrOvertaken
		}
		t.transaction.committed = true
		cluster.state.Apply(changes)
		if cluster.aborts && fate == replyIsLost {
			return sink.ErrAborted
		}
		return nil
	})
}
