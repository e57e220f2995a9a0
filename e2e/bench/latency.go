package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// latency makes one write at a time, and times it from before the insert until
// a read_committed consumer has it. The first third only warms up.
func latency(ctx context.Context, t *trial) (result, error) {
	t.backlog.markStart()
	if err := t.start(ctx); err != nil {
		return result{}, err
	}
	consumer, err := t.consumer()
	if err != nil {
		return result{}, err
	}
	defer consumer.Close()
	delays := make([]time.Duration, t.backlog.events)
	for i := range delays {
		id := bson.NewObjectID()
		document := append(bson.D{{Key: "_id", Value: id}}, t.backlog.shape(t.backlog.random)...)
		started := time.Now()
		if _, err := t.backlog.first().InsertOne(ctx, document); err != nil {
			return result{}, err
		}
		if err := consume(ctx, consumer, func(r harness.Record) bool { return bytes.Contains(r.Key, []byte(id.Hex())) }); err != nil {
			return result{}, err
		}
		delays[i] = time.Since(started)
	}
	delays = delays[len(delays)/3:]
	return result{text: percentiles(delays), delays: delays}, nil
}

// delayDuringSnapshot writes to a collection during its snapshot. It reads the
// broker's append times afterwards, so that no consumer competes with the snapshot.
func delayDuringSnapshot(ctx context.Context, t *trial) (result, error) {
	if err := t.start(ctx); err != nil {
		return result{}, err
	}
	live := bson.M{"written": bson.M{"$exists": true}}
	defer func() { _, _ = t.backlog.first().DeleteMany(ctx, live) }()
	written, err := t.writeDuringSnapshot(ctx)
	if err != nil {
		return result{}, err
	}
	consumer, err := t.consumer()
	if err != nil {
		return result{}, err
	}
	defer consumer.Close()
	var delays []time.Duration
	err = consume(ctx, consumer, func(r harness.Record) bool {
		if r.Op() == "insert" {
			delays = append(delays, r.Timestamp.Sub(r.Field("fullDocument", "written").Time()))
		}
		return len(delays) == written
	})
	if err != nil {
		return result{}, err
	}
	return result{text: "write to broker: " + percentiles(delays)}, nil
}

func (t *trial) writeDuringSnapshot(ctx context.Context) (written int, err error) {
	now, err := t.reach(ctx, 1)
	for deadline := time.Now().Add(timeout); err == nil; time.Sleep(5 * time.Millisecond) {
		if _, err := t.backlog.first().InsertOne(ctx, bson.M{"written": time.Now()}); err != nil {
			return written, err
		}
		if now.events >= int64(t.backlog.events+written) {
			return written + 1, nil
		}
		written++
		if time.Now().After(deadline) {
			return written, fmt.Errorf("the snapshot is at %d documents after %s", now.events, timeout)
		}
		now, err = t.sample(ctx)
	}
	return written, err
}

func (t *trial) consumer() (*kgo.Client, error) {
	return t.newClient(kgo.ConsumeTopics(t.topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

// consume reads until a record is the last one wanted.
func consume(ctx context.Context, consumer *kgo.Client, last func(harness.Record) bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		fetches := consumer.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			if last(harness.Record{Record: record}) {
				return nil
			}
		}
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("wait for a record: %w", err)
		}
	}
}

func percentiles(delays []time.Duration) string {
	slices.Sort(delays)
	at := func(percent int) float64 { return 1000 * delays[len(delays)*percent/100].Seconds() }
	return fmt.Sprintf("median %.1f ms, p99 %.1f ms, of %s writes", at(50), at(99), whole(float64(len(delays))))
}
