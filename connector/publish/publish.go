// Package publish sends a worker's records in order, and commits a checkpoint
// only after the records before it are acknowledged. The event loop fills a
// Queue, and a Publisher empties it in one of the two delivery modes.
package publish

import (
	"context"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/sink"
)

// Producer holds a worker's transactional id. Its methods and errors are those of
// sink.Producer. Send is called for every flush, with nil where that has no records,
// so that a simulation can order the publisher's steps.
type Producer interface {
	NewRecordSet() RecordSet
	Send(ctx context.Context, records RecordSet) error
	Begin() Transaction
	Renew(ctx context.Context) error
	ThrottledUntil() time.Time
	FencePartitions(ctx context.Context, topics map[string]int) error
}

// Transaction is records and a checkpoint that committed readers see together or not at all.
type Transaction interface {
	Send(ctx context.Context, records RecordSet) error
	Commit(ctx context.Context, changes checkpoint.Changes) error
}

// RecordSet collects records for one Send by the Producer that made it.
type RecordSet interface {
	Add(topic *sink.Topic, partition int, key, value []byte, headers []broker.Header)
	Size() int
	Len() int
	// Seal follows the last Add, and lets the set get ready for its Send.
	Seal()
}

// Publisher empties a Queue.
type Publisher interface {
	// Run returns nil once the queue is closed and all of it is published. After
	// an error the worker must read its checkpoint again. Refusals is one such error.
	Run(ctx context.Context) error
	// FencePartitions shuts earlier owners out of a topic. The queue must be idle.
	FencePartitions(ctx context.Context, topic string, partitions int) error
}

// Config is what a Publisher works with.
type Config struct {
	Worker   string
	Stored   checkpoint.State // where the session begins
	Delivery plan.Delivery
	// Together has a refusal hold back all the collections, since they share transactions.
	Together bool
	Producer Producer
	Queue    *Queue
	Monitor  *monitor.Monitor
	// Stopping is closed when the event loop has been told to end, and what is queued should go without delay.
	Stopping <-chan struct{}
	// Latency, unless nil, hears how long after their reading from MongoDB each set of records was acknowledged.
	Latency func(time.Duration)
}

// New returns the publisher for a delivery mode.
func New(config Config) Publisher {
	sender := &sender{queue: config.Queue, monitor: config.Monitor, latency: config.Latency}
	acknowledged := newAcknowledged(config.Worker, config.Stored, config.Monitor.Report)
	acknowledged.together = config.Together
	quota := quota{producer: config.Producer, monitor: config.Monitor, stopping: config.Stopping}
	if config.Delivery == plan.ExactlyOnce {
		return &exactlyOnce{producer: config.Producer, queue: config.Queue, sender: sender, quota: quota, acknowledged: acknowledged, monitor: config.Monitor}
	}
	return &atLeastOnce{producer: config.Producer, queue: config.Queue, sender: sender, quota: quota, acknowledged: acknowledged,
		committer: newCommitter(config.Producer, acknowledged, config.Monitor)}
}

// notify wakes whoever waits on a channel with room for one.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
