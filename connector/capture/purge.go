package capture

import (
	"context"
	"slices"

	"tailrace/connector/monitor"
	"tailrace/connector/progress"
	"tailrace/connector/publish"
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
	topic := c.route.Topic.Name
	if p.tracker.Worker().Unfenced { // an earlier owner's late batch would bring dead keys back after the mark
		if err := p.publisher.FencePartitions(ctx, topic, c.route.Partitions); err != nil {
			return err
		}
	}
	spans, err := p.topics.Spans(ctx, topic)
	if err != nil {
		return err
	}
	var marks []int64
	empty := true
	for _, span := range spans {
		marks = append(marks, span.End)
		empty = empty && span.Start == span.End
	}
	if empty {
		c.Task.FinishPurge()
	} else {
		c.Task.SetMarks(marks)
	}
	return nil
}

// round tombstones some dead keys.
func (p *purger) round(ctx context.Context, c *collection) error {
	purge := *c.Task.Purge()
	if purge.Done >= len(purge.Marks) || !c.traits.Folds {
		c.Task.FinishPurge()
		return nil
	}
	if purge.Moved && !c.Task.Searching() {
		// A tombstone hides that its key was misplaced, so the snapshot that follows must be stored first.
		if err := p.writer.commit(); err != nil {
			return err
		}
	}
	if !c.Task.Searching() {
		p.search = p.topics.DeadKeys(c.route.Topic.Name, purge, p.memory)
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
	misplaced := func(key []byte) bool { return sink.Partition(key, c.route.Partitions) != purge.Done }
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
		if err := p.writer.addTombstone(c.route, purge.Done, &tombstone); err != nil {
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
