package sink

import (
	"math"
	"sync"
	"sync/atomic"
)

const (
	// finalEpoch is the last of a producer id. The one after it has another id.
	finalEpoch = math.MaxInt16 - 1

	// lateEpoch is the first that carries no plain batches. A partition fences
	// only older epochs of the same producer id, so whoever writes them needs a
	// successor that still gets this id. A takeover can use up several epochs.
	lateEpoch = finalEpoch - 64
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

	open     atomic.Bool // the coordinator may have a transaction open
	straying atomic.Bool // a transaction's request may still arrive, and would join the next (KIP-890)
	retired  atomic.Bool // nothing more may be sent: it is being replaced, or a sequence is unknown

	mu        sync.Mutex
	sequences sequences
}

func newEpoch(who identity) *epoch { return &epoch{identity: who, sequences: sequences{}} }

func (e *epoch) fitForTransaction() bool {
	return !e.open.Load() && !e.straying.Load() && !e.retired.Load()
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
}

// sequences holds the number of each partition's next record. It moves only on
// an acknowledgement, so a retry repeats its number and a refusal leaves no gap.
type sequences map[destination]int32

// advance goes from MaxInt32 to 0, as the broker does.
func (s sequences) advance(to destination, records int) {
	s[to] = int32((int64(s[to]) + int64(records)) & math.MaxInt32)
}
