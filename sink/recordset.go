package sink

import (
	"runtime"
	"sync"

	"tailrace/internal/broker"
)

const (
	// batchTarget ends a batch even where the topic takes more: consumers fetch whole batches.
	batchTarget = 2 << 20
	// bytesForACore is the least that is worth waking another core to compress.
	bytesForACore = 64 << 10
)

// Topic is a topic and its max.message.bytes.
type Topic struct {
	Name     string
	MaxBytes int
}

func (t *Topic) limit() int { return min(t.MaxBytes, broker.LargestBatch) }

// Fits reports whether the topic takes the record even if it does not compress.
func (t *Topic) Fits(key, value []byte, headers []broker.Header) bool {
	return headerSize+recordSize(0, payloadSize(key, value, headers)) <= t.limit()
}

// RecordSet collects records for any topics and partitions, already in the form in
// which they are sent. It serves for one Send.
type RecordSet struct {
	queues      []*partitionQueue
	index       map[destination]*partitionQueue
	size, count int
	producer    *Producer // nil unless it made the set
	forecast    forecast  // for the queues yet to be opened
	compressing sync.WaitGroup
}

// A forecast is how a record set's bytes were spread. The next record set of a busy
// stream is much the same, and need not grow its batches by copying them.
type forecast struct{ queues, bytesEach int }

// NewRecordSet returns an empty record set.
func NewRecordSet() *RecordSet { return &RecordSet{index: map[destination]*partitionQueue{}} }

// NewRecordSet returns an empty record set with room for one like the last that was sealed.
func (p *Producer) NewRecordSet() *RecordSet {
	set := NewRecordSet()
	set.producer = p
	if last := p.forecast.Load(); last != nil {
		set.forecast = *last
	}
	return set
}

// Seal says that no more records will be added to a set that a Producer made. A large
// set is then compressed on other cores, while the sets before it are still being sent.
func (s *RecordSet) Seal() {
	s.producer.forecast.Store(&forecast{len(s.queues), s.size / max(1, len(s.queues))})
	cores := min(s.size/bytesForACore, len(s.queues), runtime.GOMAXPROCS(0))
	if cores == 0 || s.producer.compressor.compress == nil {
		return
	}
	left := make(chan *partitionQueue, len(s.queues))
	for _, queue := range s.queues {
		left <- queue
	}
	close(left)
	for range cores {
		s.compressing.Go(func() {
			for queue := range left {
				for _, batch := range queue.batches {
					batch.pack(s.producer.compressor, queue.limit)
				}
			}
		})
	}
}

// Add copies a record into the record set. A nil key or value is null.
func (s *RecordSet) Add(topic *Topic, partition int, key, value []byte, headers []broker.Header) {
	payload := payloadSize(key, value, headers)
	batch := s.batchFor(s.queue(topic, partition), payload)
	s.size += recordSize(batch.count, payload)
	s.count++
	batch.add(payload, key, value, headers)
}

// Size returns the bytes that were added, before compression.
func (s *RecordSet) Size() int { return s.size }

// Len returns the number of records that were added.
func (s *RecordSet) Len() int { return s.count }

func (s *RecordSet) queue(topic *Topic, partition int) *partitionQueue {
	to := destination{topic.Name, partition}
	found := s.index[to]
	if found == nil {
		found = &partitionQueue{destination: to, limit: topic.limit()}
		s.index[to] = found
		s.queues = append(s.queues, found)
	}
	return found
}

func (s *RecordSet) batchFor(q *partitionQueue, payload int) *batch {
	if len(q.batches) > 0 {
		last := q.batches[len(q.batches)-1]
		if last.size()+recordSize(last.count, payload) <= min(q.limit, batchTarget) {
			return last
		}
	}
	room := recordSize(0, payload)
	if s.forecast.queues > 0 {
		s.forecast.queues--
		room = max(room, min(s.forecast.bytesEach*9/8, batchTarget))
	}
	q.batches = append(q.batches, newBatch(room))
	return q.batches[len(q.batches)-1]
}

// release frees what was not delivered.
func (s *RecordSet) release() {
	for _, queue := range s.queues {
		queue.discard()
	}
	s.queues = nil
	s.index = nil
}
