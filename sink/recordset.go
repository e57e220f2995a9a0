package sink

import "tailrace/internal/broker"

const (
	// batchTarget ends a batch even where the topic takes more: consumers fetch whole batches.
	batchTarget = 2 << 20

	// largestBatch leaves room in the 100 MiB request that a broker takes by
	// default. It answers a larger one only by hanging up.
	largestBatch = 100<<20 - 4<<10
)

// Topic is a topic and its max.message.bytes.
type Topic struct {
	Name     string
	MaxBytes int
}

func (t *Topic) limit() int { return min(t.MaxBytes, largestBatch) }

// Fits reports whether the topic takes the record even if it does not compress.
func (t *Topic) Fits(key, value []byte, headers []broker.Header) bool {
	return headerSize+recordSize(0, payloadSize(key, value, headers)) <= t.limit()
}

type destination struct {
	topic     string
	partition int
}

// A lane is the batches that a parcel still has to deliver to one partition, in order.
type lane struct {
	destination
	limit   int // bytes of a batch
	batches []*batch
	doubted bool  // the first batch may have been written by an attempt that failed
	stalled error // the partition's refusal of the epoch or the sequence
}

// RecordSet collects records for any topics and partitions, already in the form in
// which they are sent. It serves for one Send.
type RecordSet struct {
	lanes       []*lane
	index       map[destination]*lane
	size, count int
	forecast    Forecast // for the lanes yet to be opened
}

// A Forecast is how a parcel's bytes were spread. The next parcel of a busy
// stream is much the same, and need not grow its batches by copying them.
type Forecast struct{ lanes, bytesEach int }

// Forecast returns the parcel's own shape.
func (p *RecordSet) Forecast() Forecast { return Forecast{len(p.lanes), p.size / max(1, len(p.lanes))} }

// NewRecordSet returns an empty parcel.
func NewRecordSet() *RecordSet { return Forecast{}.NewRecordSet() }

// NewRecordSet returns an empty parcel with room for one of that shape.
func (f Forecast) NewRecordSet() *RecordSet {
	return &RecordSet{index: map[destination]*lane{}, forecast: f}
}

// Add copies a record into the parcel. A nil key or value is null.
func (p *RecordSet) Add(topic *Topic, partition int, key, value []byte, headers []broker.Header) {
	payload := payloadSize(key, value, headers)
	batch := p.batchFor(p.lane(topic, partition), payload)
	p.size += recordSize(batch.count, payload)
	p.count++
	batch.add(payload, key, value, headers)
}

// Size returns the bytes that were added, before compression.
func (p *RecordSet) Size() int { return p.size }

// Len returns the number of records that were added.
func (p *RecordSet) Len() int { return p.count }

func (p *RecordSet) lane(topic *Topic, partition int) *lane {
	to := destination{topic.Name, partition}
	found := p.index[to]
	if found == nil {
		found = &lane{destination: to, limit: topic.limit()}
		p.index[to] = found
		p.lanes = append(p.lanes, found)
	}
	return found
}

func (p *RecordSet) batchFor(l *lane, payload int) *batch {
	if len(l.batches) > 0 {
		last := l.batches[len(l.batches)-1]
		if last.size()+recordSize(last.count, payload) <= min(l.limit, batchTarget) {
			return last
		}
	}
	room := recordSize(0, payload)
	if p.forecast.lanes > 0 {
		p.forecast.lanes--
		room = max(room, min(p.forecast.bytesEach*9/8, batchTarget))
	}
	l.batches = append(l.batches, newBatch(room))
	return l.batches[len(l.batches)-1]
}

// release frees what was not delivered.
func (p *RecordSet) release() {
	for _, lane := range p.lanes {
		lane.discard()
	}
	p.lanes, p.index = nil, nil
}

func (l *lane) discard() {
	for _, batch := range l.batches {
		batch.release()
	}
	l.batches = nil
}
