package publish

import (
	"context"
	"sync/atomic"
	"time"

	"tailrace/connector/progress"
	"tailrace/internal/broker"
	"tailrace/internal/budget"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/sink"
)

const (
	// farAway is the round trip to Kafka from which waiting, and not the work, limits a worker.
	farAway = 8 * time.Millisecond
	// usefulBatch is the bytes for a partition below which a broker spends more on a batch than on its records.
	usefulBatch  = 32 << 10
	largestUsual = 2 << 20 // bytes of a record set that has not grown
	widest       = 4       // the most that a record set grows to, in multiples of its usual size
)

// Route is the way to a topic.
type Route struct {
	Topic      *sink.Topic
	Partitions int // those that take keys
	// Namespace is the collection whose records these are. It is zero for audit records and heartbeats.
	Namespace change.Namespace

	counted *pendingSend // the one that count belongs to
	count   *count
}

// NewRoute returns a route to all partitions of a topic.
func NewRoute(topic broker.Topic) *Route {
	return &Route{Topic: &sink.Topic{Name: topic.Name, MaxBytes: topic.MaxBytes}, Partitions: topic.Partitions}
}

// count is how much a pending send has for one of a collection's routes.
type count struct {
	route          *Route
	records, bytes int64
}

// pendingSend is a record set on its way to the publisher.
type pendingSend struct {
	records    RecordSet // nil if there are none
	bytes      int
	limit      int       // bytes at which it is sent
	reserved   int64     // of the budget
	read       time.Time // when its first record came from MongoDB
	counts     []*count
	partitions int // that the topics in counts have
	opened     time.Time
	// checkpoint is nil where none may follow: inside a round or an event.
	checkpoint *progress.Checkpoint
	more       bool // records are waiting behind it
	alone      bool // it is one record, whose refusal is an outcome like any other
	// outcome, if not nil, hears when the send is done, with any refusal.
	outcome chan error
}

// Queue gathers records into sets for the publisher, within a budget of memory.
// Its exported methods, except Discard, are for the event loop's goroutine.
type Queue struct {
	ctx      context.Context // ends when nothing more can be sent
	producer Producer
	budget   *budget.Budget
	usual    int // bytes of a record set

	sends    chan *pendingSend
	pending  atomic.Int32  // sends that are queued or in flight
	quickest atomic.Int64  // nanoseconds of the quickest send; 0 before the first
	idle     chan struct{} // notified when pending falls to zero

	open    *pendingSend // being filled; its reservation is nonzero
	headers []broker.Header
}

// NewQueue returns a queue that takes records until ctx, the publisher's, ends.
func NewQueue(ctx context.Context, producer Producer, buffer *budget.Budget) *Queue {
	// Near the broker, larger record sets only cost CPU.
	return &Queue{ctx: ctx, producer: producer, budget: buffer, usual: int(min(buffer.Size()/16, largestUsual)),
		sends: make(chan *pendingSend, 2), idle: make(chan struct{}, 1)}
}

// UsualSize returns the bytes at which a record set is sent.
func (q *Queue) UsualSize() int { return q.usual }

// Err returns why nothing more can be sent, or nil.
func (q *Queue) Err() error { return context.Cause(q.ctx) }

// IsOpen reports whether a record set is being filled.
func (q *Queue) IsOpen() bool { return q.open != nil }

// IsIdle reports whether the publisher has finished with all that was flushed.
func (q *Queue) IsIdle() bool { return q.pending.Load() == 0 }

// Idle returns a channel that is notified when the queue becomes idle.
func (q *Queue) Idle() <-chan struct{} { return q.idle }

// Open begins a record set of the usual size, or for one event of so many bytes of
// BSON, which was read at a time. It waits for budget, so no other may be open.
func (q *Queue) Open(event int, read time.Time) error {
	// The batch and its compressed copy both need room. What exceeds the whole budget goes alone.
	bytes := min(2*int64(max(q.usual, event+event/2)), q.budget.Size())
	if err := q.budget.Take(q.ctx, bytes); err != nil {
		return err
	}
	q.open = &pendingSend{records: q.producer.NewRecordSet(), limit: q.usual, reserved: bytes, read: read, opened: time.Now()}
	return nil
}

// HasRoom reports whether a record set is open that can take an event of so many bytes of BSON.
func (q *Queue) HasRoom(event int) bool {
	if q.open == nil {
		return false
	}
	needed := q.open.records.Size() + event
	return needed <= q.open.limit || q.open.records.Len() == 0 && 3*int64(event) <= q.open.reserved || q.widen() && needed <= q.open.limit
}

// IsThin reports whether the open record set is young, and spread over so many partitions that its batches are small.
func (q *Queue) IsThin() bool {
	return q.open != nil && q.open.isThin() && time.Since(q.open.opened) < longestFill
}

// isThin is false where only a small BUFFER makes the batches small, since that is meant to keep record sets small.
func (p *pendingSend) isThin() bool { return p.partitions*usefulBatch > max(p.limit, largestUsual) }

// widen lets the open record set grow while its batches are small, or while others wait for a distant
// broker, since each takes a round trip. It leaves half of the budget to the other workers.
func (q *Queue) widen() bool {
	more := 2 * int64(q.usual)
	waiting := q.pending.Load() >= 2 && q.quickest.Load() >= int64(farAway)
	if !waiting && !q.open.isThin() || q.open.limit >= widest*q.usual || q.budget.Used()+more > q.budget.Size()/2 || !q.budget.Try(more) {
		return false
	}
	q.open.limit += q.usual
	q.open.reserved += more
	return true
}

// Fits reports whether a route's topic takes a record even if it does not compress.
func (q *Queue) Fits(to *Route, record *format.Record) bool {
	return to.Topic.Fits(record.Key, record.Value, q.headersOf(record))
}

// headersOf returns a record's headers as the sink takes them, valid until the next call.
func (q *Queue) headersOf(record *format.Record) []broker.Header {
	q.headers = q.headers[:0]
	for _, header := range record.Headers {
		q.headers = append(q.headers, broker.Header(header))
	}
	return q.headers
}

// Add appends a record to the open record set.
func (q *Queue) Add(to *Route, record *format.Record) {
	switch record.Place {
	case format.ByKey:
		q.AddAt(to, sink.Partition(record.Key, to.Partitions), record)
	case format.First:
		q.AddAt(to, 0, record)
	case format.Everywhere:
		for partition := range to.Partitions {
			q.AddAt(to, partition, record)
		}
	}
}

// AddAt is Add for a partition of the caller's choice.
func (q *Queue) AddAt(to *Route, partition int, record *format.Record) {
	q.open.records.Add(to.Topic, partition, record.Key, record.Value, q.headersOf(record))
	if to.Namespace.Database == "" {
		return
	}
	if to.counted != q.open {
		to.counted = q.open
		to.count = &count{route: to}
		q.open.counts = append(q.open.counts, to.count)
		q.open.partitions += to.Partitions
	}
	to.count.records++
	to.count.bytes += int64(len(record.Key) + len(record.Value))
}

// Flush hands the open record set, if any, to the publisher, with the checkpoint
// that may follow it, if any. more says that further records are waiting.
func (q *Queue) Flush(after *progress.Checkpoint, more bool) error {
	send := q.seal(after)
	send.more = more
	return q.push(send)
}

// FlushAndWait is Flush, and returns once all records are acknowledged and, if it is urgent, the checkpoint is stored.
func (q *Queue) FlushAndWait(after *progress.Checkpoint) error {
	_, err := q.pushAndWait(q.seal(after))
	return err
}

// SendAlone sends the open record set, which holds one record, and returns Kafka's refusal of it, if any.
func (q *Queue) SendAlone() (refusal, err error) {
	send := q.seal(nil)
	send.alone = true
	return q.pushAndWait(send)
}

// Close flushes what is left. The last checkpoint is nil if the session broke off where none can be stored.
func (q *Queue) Close(last *progress.Checkpoint) {
	_ = q.Flush(last, false) // the publisher reports its own failure
	close(q.sends)
}

// Discard empties the queue after the publisher has ended, until Close.
func (q *Queue) Discard() {
	for send := range q.sends {
		q.release(send)
	}
}

// seal ends the open record set, and gives back the budget that it does not need.
func (q *Queue) seal(after *progress.Checkpoint) *pendingSend {
	send := q.open
	if send == nil {
		return &pendingSend{checkpoint: after}
	}
	q.open = nil
	send.checkpoint = after
	send.bytes = send.records.Size()
	if send.records.Len() == 0 {
		send.records = nil
	} else {
		send.records.Seal()
	}
	spare := max(0, send.reserved-2*int64(send.bytes))
	q.budget.Give(spare)
	send.reserved -= spare
	return send
}

func (q *Queue) push(send *pendingSend) error {
	q.pending.Add(1)
	q.sends <- send // the publisher, or Discard, reads to the end
	return q.Err()
}

func (q *Queue) pushAndWait(send *pendingSend) (refusal, err error) {
	outcome := make(chan error, 1)
	send.outcome = outcome
	if err := q.push(send); err != nil {
		return nil, err
	}
	select {
	case refusal := <-outcome:
		return refusal, nil
	case <-q.ctx.Done():
		return nil, q.Err()
	}
}

// The methods below are the publisher's.

// noteRoundTrip takes how long a record set took to be acknowledged.
func (q *Queue) noteRoundTrip(took time.Duration) {
	if quickest := q.quickest.Load(); quickest == 0 || int64(took) < quickest {
		q.quickest.Store(int64(took))
	}
}

// release gives a send's memory back, once its records have been sent.
func (q *Queue) release(send *pendingSend) {
	q.budget.Give(send.reserved)
	send.records = nil
	send.reserved = 0
}

// done tells the event loop that the publisher has finished with a send.
func (q *Queue) done(send *pendingSend, refusal error) {
	q.release(send)
	if send.outcome != nil {
		send.outcome <- refusal
	}
	if q.pending.Add(-1) == 0 {
		notify(q.idle)
	}
}
