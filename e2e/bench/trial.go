package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"tailrace/e2e/stack"
)

const (
	pollInterval = 20 * time.Millisecond
	timeout      = 90 * time.Second // without progress
)

// trial is one contender's run at one backlog, into topics of its own.
type trial struct {
	*bench
	contender contender
	name      string // of the connector, and the start of its topics
	topics    []string

	// A contender's start sets these.
	process  *stack.Process                       // nil for the bare cursor
	url      string                               // of Tailrace's HTTP server
	progress func(context.Context) (int64, error) // events delivered; read at the broker unless replaced
	stop     func()
}

func (b *bench) try(ctx context.Context, c contender, measure func(context.Context, *trial) (result, error)) (result, error) {
	t := &trial{bench: b, contender: c, name: b.newName(), stop: func() {}}
	t.progress = t.published
	if err := t.createTopics(ctx); err != nil {
		return result{}, err
	}
	defer func() {
		t.stop()
		_, _ = b.admin.DeleteTopics(ctx, t.topics...)
		time.Sleep(time.Second) // both go on in the background, and would slow the next trial
	}()
	got, err := measure(ctx, t)
	if err == nil && len(t.topics) > 0 {
		got.stored, err = t.storedBytes(ctx)
	}
	if err != nil && t.process != nil {
		err = fmt.Errorf("%w\n%s", err, t.process.LogTail(15))
	}
	return got, err
}

func (t *trial) start(ctx context.Context) error { return t.contender.start(ctx, t) }

// createTopics gives every contender the same topics, and keeps their creation out of the rate.
func (t *trial) createTopics(ctx context.Context) error {
	names := t.backlog.names
	if slices.Contains(t.contender.settings, useRouting) {
		names = nil
		for tenant := range tenants {
			names = append(names, tenantName(tenant))
		}
	}
	for _, name := range names {
		t.topics = append(t.topics, t.name+"."+t.backlog.db.Name()+"."+name)
	}
	config := map[string]*string{"max.message.bytes": new("67108864"), "message.timestamp.type": new("LogAppendTime")}
	if slices.Contains(t.contender.settings, "FORMAT=document") {
		config["cleanup.policy"] = new("compact")
	}
	partitions := int32(t.partitions)
	if len(t.topics) > 100 {
		partitions = 1
	}
	created, err := t.admin.CreateTopics(ctx, partitions, int16(t.brokers), config, t.topics...)
	if err := errors.Join(err, created.Error()); err != nil {
		return err
	}
	return t.awaitTopics(ctx)
}

func (t *trial) awaitTopics(ctx context.Context) error {
	return t.kafka.Nodes[0].Await(ctx, func(ctx context.Context) error {
		_, err := t.published(ctx)
		return err
	})
}

// published counts records as they reach the broker, but reports the last of
// them only once a read_committed consumer can have it. Transaction markers,
// one for each commit and partition, count too.
func (t *trial) published(ctx context.Context) (int64, error) {
	appended, err := sum(t.admin.ListEndOffsets(ctx, t.topics...))
	if err != nil || appended < int64(t.backlog.events) {
		return appended, err
	}
	return sum(t.admin.ListCommittedOffsets(ctx, t.topics...))
}

// storedBytes returns what one replica of the topics takes on the brokers' disks for each record.
func (t *trial) storedBytes(ctx context.Context) (float64, error) {
	records, err := sum(t.admin.ListEndOffsets(ctx, t.topics...))
	if err != nil || records == 0 {
		return 0, err
	}
	var bytes int64
	described, err := t.admin.DescribeAllLogDirs(ctx, nil)
	for _, dirs := range described {
		dirs.EachPartition(func(partition kadm.DescribedLogDirPartition) {
			if slices.Contains(t.topics, partition.Topic) {
				bytes += partition.Size
			}
		})
	}
	return float64(bytes) / float64(records) / float64(t.brokers), err
}

func sum(listed kadm.ListedOffsets, err error) (total int64, _ error) {
	listed.Each(func(o kadm.ListedOffset) { total += o.Offset })
	return total, errors.Join(err, listed.Error())
}

// sample is the state of a trial at one moment.
type sample struct {
	at        time.Time
	events    int64
	mongodCPU time.Duration // of all members or shards
	stack.Usage
}

func (t *trial) sample(ctx context.Context) (s sample, err error) {
	s.events, err = t.progress(ctx)
	if err != nil {
		return s, err
	}
	s.at = time.Now()
	for _, member := range t.mongo.Members {
		usage, err := member.Usage()
		if err != nil {
			return s, err
		}
		s.mongodCPU += usage.CPU
	}
	if t.process != nil {
		if !t.process.Running() {
			return s, fmt.Errorf("the contender ended with %s", t.process.State())
		}
		s.Usage, err = t.process.Usage()
	}
	return s, err
}

// reach returns the first sample with at least so many events.
func (t *trial) reach(ctx context.Context, events int) (sample, error) {
	moved := sample{at: time.Now()}
	for ; ; time.Sleep(pollInterval) {
		now, err := t.sample(ctx)
		_, unlisted := errors.AsType[*kadm.ShardErrors](err)
		switch {
		case unlisted && time.Since(moved.at) < timeout: // a leader is being elected
		case err != nil || now.events >= int64(events):
			return now, err
		case now.events > moved.events:
			moved = now
		case time.Since(moved.at) > timeout:
			return now, fmt.Errorf("stuck at %d of %d events", now.events, events)
		}
	}
}
