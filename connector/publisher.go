package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/sink"
)

const commitInterval = time.Second

// publisher sends a session's deliveries in order, and commits the progress
// that they carry after them.
type publisher struct {
	*worker
	out *outbox

	transacting sync.Mutex // a producer has one transaction at a time

	mu       sync.Mutex
	ledger   *ledger
	counts   map[change.Namespace]int64 // records since rated
	rates    map[change.Namespace]float64
	rated    time.Time
	unstored int64 // bytes acknowledged since the last commit began
}

func (w *worker) newPublisher(out *outbox, state checkpoint.State) *publisher {
	p := &publisher{worker: w, out: out, ledger: newLedger(w.unit.Name, state), counts: map[change.Namespace]int64{}, rated: time.Now()}
	w.monitor.update(func() {
		for namespace, record := range p.ledger.collections {
			w.monitor.collection(namespace).Stored = record
		}
	})
	return p
}

func (p *publisher) run(ctx context.Context) error {
	if p.settings.Delivery == ExactlyOnce {
		return p.runExactlyOnce(ctx)
	}
	return p.runAtLeastOnce(ctx)
}

// refusedCollections ends a session in which Kafka refused records for good.
type refusedCollections map[change.Namespace]error

func (r refusedCollections) Error() string {
	return errors.Join(slices.Collect(maps.Values(r))...).Error()
}

// send publishes a delivery's parcel. A refusal is that of a record which went
// alone, and for the session to deal with; any other comes as refusedCollections.
func (p *publisher) send(ctx context.Context, d *delivery, send func(context.Context, *sink.RecordSet) error) (refusal, err error) {
	defer p.out.release(d)
	if d.parcel == nil {
		return nil, nil
	}
	began := time.Now()
	p.monitor.update(func() { p.monitor.sendingFrom = began })
	err = send(p.monitor.sending.watching(ctx), d.parcel)
	p.out.noteSend(time.Since(began))
	p.monitor.update(func() { p.monitor.sendingFrom = time.Time{} })
	p.monitor.sending.passed()

	var refused *sink.RefusedError
	if !errors.As(err, &refused) {
		return nil, err
	}
	if d.alone {
		d.tallies = nil
		return errors.Join(slices.Collect(maps.Values(refused.Topics))...), nil
	}
	collections, unexplained := refusedCollections{}, maps.Clone(refused.Topics)
	d.tallies = slices.DeleteFunc(d.tallies, func(t *tally) bool {
		if cause := refused.Topics[t.topic]; cause != nil {
			collections[t.namespace] = cause
			delete(unexplained, t.topic)
			return true
		}
		return false
	})
	for topic, cause := range unexplained { // the audit topic, which no collection can go on without
		return nil, fmt.Errorf("write to %s: %w", topic, cause)
	}
	return nil, collections
}

// count notes the records of a delivery that consumers can now see.
func (p *publisher) count(d *delivery) {
	p.monitor.update(func() {
		for _, t := range d.tallies {
			status := p.monitor.collection(t.namespace)
			status.Records, status.Bytes = status.Records+t.records, status.Bytes+t.bytes
		}
		if d.progress != nil && !d.progress.fresh.IsZero() {
			p.monitor.fresh = d.progress.fresh
		}
	})
	if len(d.tallies) > 0 && p.Acknowledged != nil {
		p.Acknowledged(time.Since(d.read))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range d.tallies {
		p.counts[t.namespace] += t.records
	}
}

// advance enters a delivery in the ledger, and returns the bytes that no commit has begun to cover.
func (p *publisher) advance(d *delivery, held refusedCollections) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ledger.advance(d.progress, held)
	p.unstored += int64(d.bytes)
	return p.unstored
}

// checkpoint returns the ledger's changes, with a report for people.
func (p *publisher) checkpoint() checkpoint.Changes {
	p.mu.Lock()
	defer p.mu.Unlock()
	if elapsed := time.Since(p.rated); elapsed > commitInterval/2 {
		p.rates, p.rated = map[change.Namespace]float64{}, time.Now()
		for namespace, count := range p.counts {
			p.rates[namespace] = math.Ceil(float64(count) / elapsed.Seconds())
		}
		clear(p.counts)
	}
	changes := p.ledger.take()
	p.unstored = 0
	report := &changes.Workers[p.unit.Name].Report
	report.Owner, report.Time, report.OplogStart, report.Rates = Instance(), time.Now().UTC(), p.oldestEntry(), p.rates
	p.monitor.update(func() {
		report.LagSeconds = p.monitor.lag().Round(time.Millisecond).Seconds()
		if report.Problem = p.monitor.problem(); report.Problem == starting || report.Activity != checkpoint.Running {
			report.Problem = ""
		}
	})
	return changes
}

// stored shows a committed checkpoint to the monitor.
func (p *publisher) stored(changes checkpoint.Changes) {
	p.monitor.committing.passed()
	worker := changes.Workers[p.unit.Name]
	p.monitor.update(func() {
		p.monitor.committed, p.monitor.position = time.Now(), worker.Position
		if !worker.Stopped && worker.Report.Activity != "" {
			p.monitor.activity, p.monitor.flowing = worker.Report.Activity, true
		}
		for namespace, record := range changes.Collections {
			p.monitor.collection(namespace).Stored = *record
		}
	})
}

// sweep fences earlier owners on a topic's partitions. No delivery may be pending.
func (p *publisher) sweep(ctx context.Context, topic string, partitions int) error {
	if p.settings.Delivery == ExactlyOnce { // their records were in transactions, which are fenced everywhere
		return nil
	}
	p.transacting.Lock()
	defer p.transacting.Unlock()
	return p.producer.FencePartitions(ctx, map[string]int{topic: partitions})
}
