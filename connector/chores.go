package connector

import (
	"context"
	"time"

	"tailrace/internal/broker"
)

// chores is when a session last did what it does now and then.
type chores struct {
	advanced       time.Time // the stream's position moved
	committedRound time.Time
	counted        time.Time // partitions
	beat           time.Time
	expecting      bool // some collection has an expectation
}

func (s *session) doChores(ctx context.Context) error {
	if err := s.takeSignals(ctx); err != nil {
		return err
	}
	if time.Since(s.chores.counted) > 5*time.Second && !s.previewing() {
		s.chores.counted = time.Now()
		briefly, cancel := context.WithTimeout(broker.WithObserver(ctx, func(error) {}), time.Second) // commits report an outage
		defer cancel()
		if counts, err := s.kafka.PartitionCounts(briefly); err == nil {
			s.adviseOnPartitions(counts)
		}
	}
	return s.heartbeat(ctx)
}

// heartbeat publishes the record by which consumers of a Java connector's format know that it lives.
func (s *session) heartbeat(ctx context.Context) error {
	profile := s.settings.Heartbeats()
	interval := profile.Format.HeartbeatInterval()
	if interval == 0 || s.batches == nil || s.unit != s.plan.Units[0] || time.Since(s.chores.beat) < interval || time.Since(s.chores.advanced) > frozenAfter {
		return nil
	}
	record, due := profile.Format.Heartbeat(&s.output, s.settings.Name, s.record.Position)
	if !due || !s.record.Position.IsToken() {
		return nil
	}
	if s.beats == nil {
		topics, err := s.ensure(ctx, broker.TopicSpec{Name: record.Topic, Partitions: int(profile.Partitions), Replicas: int(profile.Replicas)})
		if err != nil {
			return err
		}
		if topics[0].Err != nil {
			return topics[0].Err
		}
		s.beats = newRoute(topics[0])
	}
	if err := s.room(len(record.Value)); err != nil {
		return err
	}
	s.out.add(s.beats, &record)
	s.chores.beat = time.Now()
	return nil
}
