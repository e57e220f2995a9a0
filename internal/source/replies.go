package source

import (
	"sync"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// A stream holds two replies: one with its receiver, and one read ahead.
// docs/mongodb.md has the bound on memory that these sizes give.
const (
	leastReplyBytes  = 128 << 10 // what any reply may have
	mostReplyBytes   = 4 << 20
	sharedReplyBytes = 16 << 20 // what all replies together may have beyond the least

	fewestEvents = 2 // a reply of one would always look full
	mostEvents   = 8192
)

// replyBudget is shared by the streams of the process, whose memory it is.
var replyBudget = &sharedBytes{free: sharedReplyBytes}

// sharedBytes lends bytes in equal shares, and makes no stream wait for another.
type sharedBytes struct {
	mu          sync.Mutex
	free, loans int
}

// A loan is the bytes that one reply has borrowed, which can be none.
type loan struct {
	bytes  int
	lender *sharedBytes // nil if nothing was asked for
}

func (s *sharedBytes) lend() loan {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loans++
	bytes := min(s.free, sharedReplyBytes/s.loans, mostReplyBytes-leastReplyBytes)
	s.free -= bytes
	return loan{bytes, s}
}

func (l loan) repay() {
	if l.lender == nil {
		return
	}
	l.lender.mu.Lock()
	defer l.lender.mu.Unlock()
	l.lender.loans--
	l.lender.free += l.bytes
}

// ReplySizes chooses how many events one stream asks for. A getMore takes a
// count and no size, so the last reply's events are the guide to the next.
type ReplySizes struct {
	budget      *sharedBytes
	eventBytes  int  // of an average event; 0 until there has been one
	busy        bool // the last reply could have used more room
	asked, held loan // for the reply being read, and for the one with the receiver
}

// NewReplySizes returns the sizes of a reader that shares the budget of the process.
func NewReplySizes() ReplySizes { return ReplySizes{budget: replyBudget} }

// Next returns the count for a getMore.
func (r *ReplySizes) Next() int32 {
	r.asked.repay()
	r.asked = loan{}
	if r.busy {
		r.asked = r.budget.lend()
	}
	if r.eventBytes == 0 {
		return fewestEvents
	}
	return int32(min(max((leastReplyBytes+r.asked.bytes)/r.eventBytes, fewestEvents), mostEvents))
}

// Received takes the measure of a reply.
func (r *ReplySizes) Received(count, bytes int) {
	r.busy = bytes > leastReplyBytes/2
	if count > 0 {
		r.eventBytes = bytes / count
	}
}

// Delivered notes that the receiver has taken a reply, and so is done with the one before.
func (r *ReplySizes) Delivered() {
	r.held.repay()
	r.held = r.asked
	r.asked = loan{}
}

// Release repays all that the stream has borrowed.
func (r *ReplySizes) Release() {
	r.Delivered()
	r.Delivered()
}

// SizeOf returns the bytes of some events.
func SizeOf(events []bsoncore.Document) (bytes int) {
	for _, event := range events {
		bytes += len(event)
	}
	return bytes
}
