package capture

import (
	"context"
	"maps"
	"slices"
	"time"

	"tailrace/internal/broker"
)

const lookupEvery = 5 * time.Second

// topicLookups asks Kafka about a worker's own topics now and then, without holding up the stream.
type topicLookups struct {
	asked  time.Time
	answer chan []broker.Topic // nil unless a lookup is under way
}

// poll returns the topics by name when an answer has come, and asks again when that is due.
func (l *topicLookups) poll(ctx context.Context, source Topics, collections collections) (topics map[string]broker.Topic, fresh bool) {
	select {
	case found := <-l.answer:
		l.answer = nil
		topics = map[string]broker.Topic{}
		for _, topic := range found {
			topics[topic.Name] = topic
		}
		return topics, len(found) > 0
	default:
	}
	if l.answer != nil || time.Since(l.asked) < lookupEvery {
		return nil, false
	}
	var names []string
	for _, c := range collections {
		names = slices.AppendSeq(names, maps.Keys(c.Record().Partitions))
	}
	if len(names) == 0 {
		return nil, false
	}
	slices.Sort(names)
	answer := make(chan []broker.Topic, 1)
	l.answer = answer
	l.asked = time.Now()
	go func() {
		found, _ := source.Lookup(broker.WithObserver(ctx, func(error) {}), names...) // commits report an outage
		answer <- found
	}()
	return nil, false
}
