package connector

import (
	"context"

	"tailrace/internal/reconcile"
)

// mark notes where each partition ends, before the first record that follows a
// purge's order. Keys with nothing after the marks are dead.
func (s *session) mark(ctx context.Context, c *collection) error {
	purge := c.record.Purge
	if purge == nil || purge.Marks != nil {
		return nil
	}
	if s.previewing() || !c.traits.Folds {
		c.record.Purge = nil
		s.noteDuty(c)
		return nil
	}
	if _, err := s.out.sendAndWait(s.progress()); err != nil {
		return err
	}
	ctx = s.monitor.reading.watching(ctx)
	defer s.monitor.reading.passed()
	if s.record.Unfenced { // an earlier owner's late batch would bring dead keys back after the mark
		if err := s.sweep(ctx, c.record.Topic, c.own.partitions); err != nil {
			return err
		}
	}
	spans, err := s.kafka.Spans(ctx, c.record.Topic)
	if err != nil {
		return err
	}
	empty := true
	for _, span := range spans {
		purge.Marks, empty = append(purge.Marks, span.End), empty && span.Start == span.End
	}
	if empty {
		c.record.Purge = nil
		s.noteDuty(c)
	}
	s.touch(c)
	return nil
}

// purgeRound tombstones some dead keys.
func (s *session) purgeRound(ctx context.Context, c *collection) error {
	purge := c.record.Purge
	if purge.Done >= len(purge.Marks) || !c.traits.Folds {
		c.record.Purge = nil
		return nil
	}
	if c.purge == nil {
		c.purge = reconcile.NewPurge(s.kafka, c.record.Topic, purge.Done, purge.Marks[purge.Done], purge.Only,
			s.budget.Size()/2/int64(len(s.plan.Units)))
	}
	if _, err := s.out.sendAndWait(s.progress()); err != nil {
		return err
	}
	dead, done, err := c.purge.Step(s.monitor.copying.watching(ctx))
	if err != nil {
		c.purge = nil // it may have passed keys for which no tombstone is sent
		return s.putOff(ctx, c, err)
	}
	s.monitor.copying.passed()
	position := s.rowPositions()
	for _, key := range dead {
		if err := s.room(len(key)); err != nil {
			return err
		}
		tombstone := c.encoder.Tombstone(&s.output, key, position())
		s.out.addAt(c.own, purge.Done, &tombstone)
		s.partial = true
	}
	if done {
		if purge.Done, c.purge = purge.Done+1, nil; purge.Done == len(purge.Marks) {
			c.record.Purge = nil
		}
	}
	return nil
}
