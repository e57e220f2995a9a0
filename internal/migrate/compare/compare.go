// Package compare replays the recent oplog through migrated settings, and looks for each
// record among those that the connector has published. It writes to neither server.
package compare

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/sink"
)

// Check is one comparison.
type Check struct {
	Settings plan.Settings
	Since    time.Duration // how far back to go, at most

	Source func(comment string) connector.Source
	Kafka  *broker.Client
	Log    *slog.Logger
}

// Counts says what became of Tailrace's records.
type Counts struct {
	Equal    int
	Outdated int // their documents have changed since the connector looked them up
	Early    int // their changes are older than the connector's first record
	Pending  int // the connector has not come so far
}

// Result is the outcome of a Check.
type Result struct {
	Counts
	From       time.Time
	Difference string // the first, or ""
}

// mostUnmatched bounds the memory for the connector's records of other changes than those replayed.
const mostUnmatched = 1_000_000

// patience is how long a connector gets to reach the first of the replayed changes.
const patience = 30 * time.Second

// Run makes the comparison.
func (c *Check) Run(ctx context.Context) (Result, error) {
	clock := clock{from: time.Now()}
	from, topics, err := c.survey(ctx)
	if err != nil {
		return Result{}, err
	}
	ours, from, end, err := c.replayRecent(ctx, from)
	if err != nil {
		return Result{}, err
	}
	clock.to = time.Now()
	outdated, err := c.outdatedUpdates(ctx, from, end)
	if err != nil {
		return Result{}, err
	}
	unseen := maps.Clone(outdated)
	for _, record := range ours {
		record.outdated = outdated[record.position]
		delete(unseen, record.position)
		topics[record.topic] = nil
	}
	// While nothing is equal and the topics grow, the connector may only be behind.
	for deadline := time.Now().Add(patience); ; {
		began, err := c.measure(ctx, topics)
		if err != nil {
			return Result{}, err
		}
		topics.assignPartitions(ours)
		matcher := newMatcher(ours, clock, began, len(unseen))
		if err := c.read(ctx, topics, from.Add(-skew), matcher); err != nil {
			return Result{}, err
		}
		unsure := matcher.extent().start == "" && matcher.growing
		if unsure && len(ours) > 0 && time.Now().Before(deadline) {
			continue
		}
		verdict := matcher.judge()
		difference, err := c.describe(ctx, verdict, clock)
		if unsure && difference != "" {
			difference += "\nNo record is equal. If the connector is behind, let it catch up and check again."
		}
		return Result{verdict.Counts, from, difference}, err
	}
}

// topics has each topic's partitions as they were a moment before they are read, and none for one that is missing.
type topics map[string][]broker.Span

func (all topics) assignPartitions(ours []*replayed) {
	for _, record := range ours {
		record.partition = -1
		if count := len(all[record.topic]); count > 0 && record.Key != nil {
			record.partition = sink.Partition(record.Key, count)
		}
	}
}

// survey returns where to start, and the topics of the watched collections.
func (c *Check) survey(ctx context.Context) (from time.Time, all topics, err error) {
	mongo := c.Source("tailrace migrate")
	if err := mongo.Inspect(ctx); err != nil {
		return from, nil, err
	}
	from = time.Now().Add(-c.Since).Truncate(time.Second)
	if oldest, err := mongo.OplogStart(ctx); err == nil && from.Unix() <= int64(oldest.T) { // if the user may not see it, the cursor tells
		from = time.Unix(int64(oldest.T)+1, 0)
	}
	catalog, err := mongo.Catalog(ctx, c.Settings.Selector())
	all = topics{}
	for namespace := range catalog {
		if !c.Settings.For(namespace).Format.Traits().Routed {
			all[c.Settings.TopicOf(namespace, "")] = nil
		}
	}
	return from, all, err
}

// measure fills in the topics' partitions, and returns the time of their oldest record.
func (c *Check) measure(ctx context.Context, all topics) (oldest time.Time, err error) {
	for topic := range all {
		all[topic], err = c.Kafka.Spans(ctx, topic)
		if err != nil && !errors.Is(err, broker.ErrNoTopic) {
			return oldest, err
		}
		for partition, span := range all[topic] {
			first, err := c.first(ctx, topic, partition, span)
			if err != nil {
				return oldest, err
			}
			if first != nil && (oldest.IsZero() || first.Time.Before(oldest)) {
				oldest = first.Time
			}
		}
	}
	return oldest, nil
}

var errFound = errors.New("found")

// first returns the first record of a span, or nil.
func (c *Check) first(ctx context.Context, topic string, partition int, span broker.Span) (found *broker.Record, err error) {
	err = c.Kafka.Scan(ctx, topic, partition, span.Start, span.End, func(record *broker.Record) error {
		content := Content{record.Key, record.Value, record.Headers}.lasting()
		found = &broker.Record{Offset: record.Offset, Time: record.Time, Key: content.Key, Value: content.Value, Headers: content.Headers}
		return errFound
	})
	if errors.Is(err, errFound) {
		err = nil
	}
	return found, err
}

// read shows the matcher the connector's records since a time.
func (c *Check) read(ctx context.Context, all topics, since time.Time, m *matcher) error {
	// A producer's records reach their partitions in any order, so those that were on their way get time to arrive.
	broker.Sleep(ctx, skew)
	for _, topic := range slices.Sorted(maps.Keys(all)) {
		spans, err := c.Kafka.SpansSince(ctx, topic, since)
		if err != nil && !errors.Is(err, broker.ErrNoTopic) {
			return err
		}
		for partition, span := range spans {
			err := c.Kafka.Scan(ctx, topic, partition, span.Start, span.End, func(record *broker.Record) error {
				settled := partition < len(all[topic]) && record.Offset < all[topic][partition].End
				m.see(&place{topic: topic, partition: partition, offset: record.Offset, time: record.Time, settled: settled},
					Content{record.Key, record.Value, record.Headers}.lasting())
				if len(m.unmatched) > mostUnmatched {
					return errors.New("the connector has published over a million records of other changes: let it catch up, or give a shorter --since")
				}
				return nil
			})
			if err != nil {
				return fmt.Errorf("read topic %s: %w", topic, err)
			}
		}
	}
	return ctx.Err()
}

func when(position change.Position) string { return position.Clock().UTC().Format(time.RFC3339) }
