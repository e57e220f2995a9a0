package sink

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// finalEpoch is the last of a producer id. The one after it has another id.
	finalEpoch = math.MaxInt16 - 1

	// lateEpoch is the first that carries no plain batches. A partition fences
	// only older epochs of the same producer id, so whoever writes them needs a
	// successor that still gets this id. A takeover can use up several epochs.
	lateEpoch = finalEpoch - 64

	// rememberedFor is far below any sensible producer.id.expiration.ms, which is a day by default.
	rememberedFor = 10 * time.Second
)

// An identity is what a broker knows a producer by.
type identity struct {
	producerID int64
	number     int16
}

// nobody asks for a transactional id whoever holds it.
var nobody = identity{-1, -1}

// An epoch is the time between two InitProducerID calls.
type epoch struct {
	identity

	open        atomic.Bool // the coordinator may have a transaction open
	lateRequest atomic.Bool // a transaction's request may still arrive, and would join the next (KIP-890)
	retired     atomic.Bool // nothing more may be sent: it is being replaced, or a sequence is unknown

	mu           sync.Mutex
	sequences    sequences
	acknowledged map[destination]time.Time // the latest batch
}

func newEpoch(who identity) *epoch {
	return &epoch{identity: who, sequences: sequences{}, acknowledged: map[destination]time.Time{}}
}

func (e *epoch) fitForTransaction() bool {
	return !e.open.Load() && !e.lateRequest.Load() && !e.retired.Load()
}

func (e *epoch) sequence(to destination) int32 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.sequences[to]
}

func (e *epoch) acknowledge(to destination, records int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sequences.advance(to, records)
	e.acknowledged[to] = time.Now()
}

// knownTo reports whether a partition surely remembers the epoch's sequence.
func (e *epoch) knownTo(partition destination) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Since(e.acknowledged[partition]) < rememberedFor
}

// sequences holds the number of each partition's next record. It moves only on
// an acknowledgement, so a retry repeats its number and a refusal leaves no gap.
type sequences map[destination]int32

func (s sequences) advance(to destination, records int) { s[to] = sequenceAfter(s[to], records) }

// sequenceAfter goes from MaxInt32 to 0, as the broker does.
func sequenceAfter(sequence int32, records int) int32 {
	return int32((int64(sequence) + int64(records)) & math.MaxInt32)
}
