package capture

import (
	"cmp"
	"context"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/progress"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/sink"
)

// purger tombstones the keys in a document topic that name no document. It marks
// where each partition ends before a snapshot. Keys with nothing after the marks are dead.
type purger struct {
	topics    Topics
	publisher publish.Publisher
	tracker   *progress.Tracker
	writer    *writer
	monitor   *monitor.Monitor
	memory    int64 // bytes for a search

	search DeadKeys // that of the one task which is searching
}

// mark takes a purge's marks if they are missing. It comes before each of the collection's records.
func (p *purger) mark(ctx context.Context, c *collection) error {
	for c.Task.NeedsMarks() { // a move that has nothing to do gives way to another purge
		if err := p.takeMarks(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

func (p *purger) takeMarks(ctx context.Context, c *collection) error {
	if !c.traits.Folds {
		c.Task.FinishPurge()
		return nil
	}
	if err := p.writer.flushAndWait(); err != nil {
		return err
	}
	ctx = p.monitor.Reading.Observe(ctx)
	defer p.monitor.Reading.Passed()
	if c.hasTemplate() {
		return p.markRoutes(ctx, c)
	}
	marks, err := p.fenceAndMark(ctx, c.route)
	switch {
	case err != nil:
	case marks == nil:
		c.Task.FinishPurge()
	default:
		c.Task.SetMarks(marks)
	}
	return err
}

func (p *purger) markRoutes(ctx context.Context, c *collection) error {
	var topics []checkpoint.TopicMarks
	for _, name := range c.routeNames() {
		marks, err := p.fenceAndMark(ctx, c.routes[name])
		if err != nil {
			return err
		}
		topics = append(topics, checkpoint.TopicMarks{Name: name, Marks: marks})
	}
	c.Task.AddMarks(topics...)
	return nil
}

func (p *purger) fenceAndMark(ctx context.Context, route *publish.Route) ([]int64, error) {
	if p.tracker.Worker().Unfenced { // an earlier owner's late batch would bring dead keys back after the mark
		if err := p.publisher.FencePartitions(ctx, route.Topic.Name, route.Partitions); err != nil {
			return nil, err
		}
	}
	return marksOf(ctx, p.topics, route.Topic.Name)
}

// marksOf returns where each partition of a topic ends, or nil if all are empty.
func marksOf(ctx context.Context, topics Topics, name string) (marks []int64, err error) {
	spans, err := topics.Spans(ctx, name)
	if err != nil || !slices.ContainsFunc(spans, func(span broker.Span) bool { return span.Start < span.End }) {
		return nil, err
	}
	for _, span := range spans {
		marks = append(marks, span.End)
	}
	return marks, nil
}

// round tombstones some dead keys.
func (p *purger) round(ctx context.Context, c *collection) error {
	purge := *c.Task.Purge()
	if !c.traits.Folds {
		c.Task.FinishPurge()
		return nil
	}
	purge.Marks = purge.Current().Marks
	route := cmp.Or(c.routes[purge.Current().Name], c.route)
	if purge.Done >= len(purge.Marks) || route == nil {
		c.Task.FinishPartition()
		return nil
	}
	if purge.Moved && !c.Task.Searching() {
		// A tombstone hides that its key was misplaced, so the snapshot that follows must be stored first.
		if err := p.writer.commit(); err != nil {
			return err
		}
	}
	if !c.Task.Searching() {
		p.search = p.topics.DeadKeys(route.Topic.Name, purge, p.memory)
		c.Task.SetSearching(true)
	}
	if err := p.writer.flushAndWait(); err != nil {
		return err
	}
	dead, done, err := p.search.Step(p.monitor.Snapshot.Observe(ctx))
	if err != nil {
		c.Task.SetSearching(false) // it may have passed keys for which no tombstone is sent
		return err
	}
	dead = slices.DeleteFunc(dead, func(key []byte) bool { return !c.encoder.OwnsKey(key) })
	misplaced := func(key []byte) bool { return sink.Partition(key, route.Partitions) != purge.Done }
	if !purge.Moved && slices.ContainsFunc(dead, misplaced) { // its document may live on in another partition
		c.Task.OrderMove()
		return nil
	}
	position := p.writer.rowPositions()
	for _, key := range dead {
		if purge.Moved && !misplaced(key) {
			continue
		}
		tombstone := c.encoder.Tombstone(&p.writer.output, key, position())
		if err := p.writer.addTombstone(route, purge.Done, &tombstone); err != nil {
			return err
		}
	}
	if done {
		c.Task.FinishPartition()
	}
	return nil
}

// releaseMemory lets go of a search that has ended.
func (p *purger) releaseMemory() {
	if !p.tracker.Tasks().Searching() {
		p.search = nil
	}
}
