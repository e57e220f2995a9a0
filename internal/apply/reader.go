package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"tailrace/internal/broker"
	"tailrace/internal/budget"
)

const (
	fetchBytes = 2 << 20
	// A batch is held as fetched, as decoded and as sent.
	copies   = 4
	idleWait = 5 * time.Second
)

// A batch is records to apply, and what follows them.
type batch struct {
	records []*record
	next    int64
	stop    error // why the record at next ends the session
	read    time.Time
	weight  int64 // of the budget, which whoever applies the batch gives back
}

// A reader fetches and decodes a partition's next batch while its writer applies the one before.
type reader struct {
	topic     string
	partition int
	limit     int64 // the offset at which a barrier holds it back
	kafka     *broker.Client
	budget    *budget.Budget
	monitor   *monitor
	filter    *recordFilter
}

// run ends with ctx, with an error, at its limit, or after a batch that has a reason to stop.
func (r *reader) run(ctx context.Context, offset int64, batches chan<- batch) error {
	reading := r.monitor.health.Activity()
	defer reading.Passed()
	ctx = reading.Observe(ctx)
	size, idle := fetchBytes, false
	for offset < r.limit {
		b := batch{weight: min(int64(copies*max(size, fetchBytes)), r.budget.Size())}
		records, err := r.fetch(ctx, &b, offset, idle)
		if _, lost := errors.AsType[*broker.OutOfRangeError](err); lost {
			return errTopicChanged
		} else if err != nil {
			return err
		}
		reading.Passed()
		idle = b.next == offset
		if idle {
			r.monitor.drained(r.partition, offset)
			continue
		}
		if b.next > r.limit {
			b.next = r.limit
			records = slices.DeleteFunc(records, func(record broker.Record) bool { return record.Offset >= r.limit })
		}
		size = r.filter.fill(&b, records)
		select {
		case batches <- b:
		case <-ctx.Done():
			r.budget.Give(b.weight)
			return ctx.Err()
		}
		if b.stop != nil {
			return nil
		}
		offset = b.next
	}
	return nil
}

// fetch holds the batch's weight of the budget if it gets past offset. An idle
// reader waits without any, and gives up what it then gets if there is none.
func (r *reader) fetch(ctx context.Context, b *batch, offset int64, idle bool) (records []broker.Record, err error) {
	if idle {
		records, b.next, err = r.kafka.Fetch(ctx, r.topic, r.partition, offset, fetchBytes, idleWait)
		b.read = time.Now()
		if err != nil || b.next == offset || r.budget.Try(b.weight) {
			return records, err
		}
	}
	waited := r.monitor.health.Waiting("a batch, for which other partitions leave no room in TAILRACE_BUFFER,")
	err = r.budget.Take(ctx, b.weight)
	waited()
	if err != nil {
		return nil, err
	}
	// A partition without a leader must not keep its share from the others.
	briefly, cancel := context.WithTimeout(ctx, idleWait)
	defer cancel()
	records, b.next, err = r.kafka.Fetch(briefly, r.topic, r.partition, offset, fetchBytes, 0)
	b.read = time.Now()
	if err != nil || b.next == offset {
		r.budget.Give(b.weight)
	}
	if err != nil && briefly.Err() != nil && ctx.Err() == nil {
		return r.fetch(ctx, b, offset, true)
	}
	return records, err
}
