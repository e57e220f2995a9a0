package connector

import (
	"context"
	"sync/atomic"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/budget"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/sink"
)

const (
	// farAway is the round trip to Kafka from which waiting, and not the work, limits a worker.
	farAway = 8 * time.Millisecond
	widest  = 4 // the most that a parcel grows to, in usual parcels
)

// usualParcel returns the bytes at which a parcel is sent. Near the broker, larger ones only cost CPU.
func usualParcel(buffer *budget.Budget) int { return int(min(buffer.Size()/16, 2<<20)) }

// progress is what may be stored once the records before it are acknowledged.
type progress struct {
	worker      checkpoint.Worker
	collections map[change.Namespace]*checkpoint.Collection // those that changed
	requests    []string                                    // taken on
	fresh       time.Time                                   // everything written before this is covered
	urgent      bool                                        // do not wait for the next regular commit
}

// tally counts one collection's records for one topic in a delivery.
type tally struct {
	namespace      change.Namespace
	topic          string
	records, bytes int64
}

// delivery is a parcel on its way to the publisher.
type delivery struct {
	parcel   *sink.RecordSet // nil if there are no records
	bytes    int
	limit    int   // bytes at which it is sent
	reserved int64 // of the budget
	read     time.Time
	tallies  []*tally
	// progress is nil where no checkpoint may follow: inside a round or an event.
	progress *progress
	more     bool // records are waiting behind it
	alone    bool // it is one record, whose refusal is an outcome like any other
	// outcome, if not nil, hears when the delivery is done.
	outcome chan error
}

// outbox gathers a session's records into deliveries. All but the queue and the
// counts belongs to the session's goroutine.
type outbox struct {
	ctx      context.Context // ends when nothing more can be sent
	budget   *budget.Budget
	usual    int // bytes of a parcel
	queue    chan *delivery
	pending  atomic.Int32  // deliveries queued or in flight
	quickest atomic.Int64  // nanoseconds of the quickest send; 0 before the first
	idle     chan struct{} // signalled when pending falls to zero
	print    func(Previewed)

	open     *delivery     // being filled; its reservation is nonzero
	forecast sink.Forecast // of the next parcel
	headers  []broker.Header
}

func newOutbox(ctx context.Context, buffer *budget.Budget) *outbox {
	return &outbox{ctx: ctx, budget: buffer, usual: usualParcel(buffer), queue: make(chan *delivery, 2), idle: make(chan struct{}, 1)}
}

// reserve opens a delivery with room for a parcel, or for one event of so many
// bytes of BSON. It waits for budget, so none may be open.
func (o *outbox) reserve(event int, read time.Time) error {
	// Room for the batch and its compressed copy. What exceeds the whole budget goes alone.
	bytes := min(2*int64(max(o.usual, event+event/2)), o.budget.Size())
	if err := o.budget.Take(o.ctx, bytes); err != nil {
		return err
	}
	o.open = &delivery{parcel: o.forecast.NewRecordSet(), limit: o.usual, reserved: bytes, read: read}
	return nil
}

// hasRoom reports whether the open delivery can take an event of so many bytes of BSON.
func (o *outbox) hasRoom(event int) bool {
	d := o.open
	if d == nil {
		return false
	}
	fits := func() bool { return d.parcel.Size()+event <= d.limit }
	return d.parcel.Len() == 0 && 3*int64(event) <= d.reserved || fits() || o.widen() && fits()
}

// widen lets the open delivery grow while others wait for a distant broker, since
// each takes a round trip. It leaves half of the budget to the other workers.
func (o *outbox) widen() bool {
	d, more := o.open, 2*int64(o.usual)
	if o.pending.Load() < 2 || o.quickest.Load() < int64(farAway) || d.limit >= widest*o.usual ||
		o.budget.Used()+more > o.budget.Size()/2 || !o.budget.Try(more) {
		return false
	}
	d.limit, d.reserved = d.limit+o.usual, d.reserved+more
	return true
}

// noteSend is the publisher's word on how long a parcel took.
func (o *outbox) noteSend(took time.Duration) {
	if quickest := o.quickest.Load(); quickest == 0 || int64(took) < quickest {
		o.quickest.Store(int64(took))
	}
}

// wire returns a record's headers as the sink takes them, valid until the next call.
func (o *outbox) wire(record *format.Record) []broker.Header {
	o.headers = o.headers[:0]
	for _, header := range record.Headers {
		o.headers = append(o.headers, broker.Header(header))
	}
	return o.headers
}

// add appends a record to the open delivery.
func (o *outbox) add(to *route, record *format.Record) {
	first, last := 0, 0
	switch record.Place {
	case format.ByKey:
		first = sink.Partition(record.Key, to.partitions)
		last = first
	case format.Everywhere:
		last = to.partitions - 1
	case format.First:
	}
	for partition := first; partition <= last; partition++ {
		o.addAt(to, partition, record)
	}
}

func (o *outbox) addAt(to *route, partition int, record *format.Record) {
	if o.print != nil {
		o.print(Previewed{to.topic.Name, *record})
		return
	}
	o.open.parcel.Add(to.topic, partition, record.Key, record.Value, o.wire(record))
	if to.data {
		if to.tallied != o.open {
			to.tallied, to.tally = o.open, &tally{namespace: to.namespace, topic: to.topic.Name}
			o.open.tallies = append(o.open.tallies, to.tally)
		}
		to.tally.records++
		to.tally.bytes += int64(len(record.Key) + len(record.Value))
	}
}

// send queues the open delivery, or an empty one.
func (o *outbox) send(progress *progress, more bool, outcome chan error) error {
	d := o.open
	if o.open = nil; d == nil {
		d = &delivery{}
	} else if d.bytes = d.parcel.Size(); d.parcel.Len() == 0 {
		d.parcel = nil
	} else {
		o.forecast = d.parcel.Forecast()
	}
	spare := max(0, d.reserved-2*int64(d.bytes))
	o.budget.Give(spare)
	d.reserved, d.progress, d.more, d.outcome = d.reserved-spare, progress, more, outcome
	o.pending.Add(1)
	o.queue <- d // the publisher, or discard, reads to the end
	return context.Cause(o.ctx)
}

// sendAndWait returns once the open delivery and all before it are done, with Kafka's refusal of it, if any.
func (o *outbox) sendAndWait(progress *progress) (refusal, err error) {
	outcome := make(chan error, 1)
	if err := o.send(progress, false, outcome); err != nil {
		return nil, err
	}
	select {
	case refusal := <-outcome:
		return refusal, nil
	case <-o.ctx.Done():
		return nil, context.Cause(o.ctx)
	}
}

// close sends what is left. The last progress is nil if the session broke off where none can be stored.
func (o *outbox) close(last *progress) {
	_ = o.send(last, false, nil)
	close(o.queue)
}

// release gives a delivery's memory back, once its parcel has been sent.
func (o *outbox) release(d *delivery) {
	o.budget.Give(d.reserved)
	d.parcel, d.reserved = nil, 0
}

// done tells the session that the publisher has finished with a delivery.
func (o *outbox) done(d *delivery, refusal error) {
	o.release(d)
	if d.outcome != nil {
		d.outcome <- refusal
	}
	if o.pending.Add(-1) == 0 {
		signal(o.idle)
	}
}

// discard empties the queue after the publisher has ended.
func (o *outbox) discard() {
	for d := range o.queue {
		o.release(d)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
