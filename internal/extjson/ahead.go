package extjson

import (
	"bytes"
	"runtime"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/semaphore"
)

const (
	chunkBytes   = 64 << 10  // of BSON; enough to be worth another core's waking
	largestAhead = 256 << 10 // a larger document waits for its turn, so that little memory is held
	mostChunks   = 8         // beyond this the caller's own work for each document is the limit
)

// Ahead converts a sequence of documents on other cores before their turns come, for a
// caller that takes them in order. It works on copies, and answers only for the very
// bytes that it was given, so a wrong guess at the sequence costs time and changes no result.
//
// One goroutine uses it. The zero value has no sequence.
type Ahead struct {
	upcoming    func(index int) (*Dialect, bsoncore.Document)
	next, count int      // next is the first index that upcoming has not been asked for
	chunks      []*chunk // that have not been passed, in order

	ready   []conversion // what is left of the first chunk, once it is converted
	current *conversion
}

// A chunk is neighbouring documents, which the first core to get to them converts.
type chunk struct {
	mu          sync.Mutex
	due         bool // it is filled, and not yet converted
	conversions []conversion
	bson, json  []byte // what the conversions point into
	end         int    // the index after its last
}

type conversion struct {
	index      int
	dialect    *Dialect
	bson, json []byte // json is nil for malformed BSON
	exact      bool
}

var (
	chunkPool = sync.Pool{New: func() any { return new(chunk) }}
	// chunksLeft bounds the memory of all sequences together. One that finds none left goes without.
	chunksLeft = semaphore.NewWeighted(2 * mostChunks)
)

// Begin starts a sequence. Turn calls upcoming, at most once for an index and in
// order. It returns a nil Dialect where nothing is expected to be converted.
func (a *Ahead) Begin(count int, upcoming func(index int) (*Dialect, bsoncore.Document)) {
	a.End()
	if runtime.GOMAXPROCS(0) > 2 { // of two, one is busy compressing
		a.upcoming = upcoming
		a.count = count
	}
}

// End drops what is left of the sequence. It must follow each Begin.
func (a *Ahead) End() {
	for len(a.chunks) > 0 {
		a.passChunk()
	}
	*a = Ahead{chunks: a.chunks}
}

// Turn moves on to an index, which is higher than the last.
func (a *Ahead) Turn(index int) {
	a.current = nil
	for len(a.chunks) > 0 && a.chunks[0].end <= index {
		a.passChunk()
	}
	a.next = max(a.next, index)
	for a.next < a.count && len(a.chunks) < mostChunks && chunksLeft.TryAcquire(1) {
		a.addChunk()
	}
	if len(a.chunks) == 0 {
		return
	}
	if a.ready == nil {
		a.chunks[0].convert()
		a.ready = a.chunks[0].conversions
	}
	for len(a.ready) > 0 && a.ready[0].index <= index {
		a.current = &a.ready[0]
		a.ready = a.ready[1:]
	}
}

// Converted returns what AppendDocument would, if this is the document that was
// expected for the turn. The JSON is valid until the next turn.
func (a *Ahead) Converted(dialect *Dialect, document bsoncore.Document) (json []byte, exact, found bool) {
	c := a.current
	if c == nil || c.json == nil || c.dialect != dialect || !bytes.Equal(c.bson, document) {
		return nil, false, false
	}
	return c.json, c.exact, true
}

func (a *Ahead) addChunk() {
	c := chunkPool.Get().(*chunk)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conversions = c.conversions[:0]
	c.bson = slices.Grow(c.bson[:0], 2*chunkBytes)
	for ; a.next < a.count && len(c.bson) < chunkBytes; a.next++ {
		if dialect, document := a.upcoming(a.next); dialect != nil && len(document) <= largestAhead {
			c.bson = append(c.bson, document...)
			c.conversions = append(c.conversions, conversion{index: a.next, dialect: dialect, bson: c.bson[len(c.bson)-len(document):]})
		}
	}
	c.end = a.next
	c.due = true
	if len(a.chunks) > 0 { // the first is needed at once
		go c.convert()
	}
	a.chunks = append(a.chunks, c)
}

// passChunk gives the first chunk back. A goroutine that is late for it finds it not due, or due for its next user.
func (a *Ahead) passChunk() {
	c := a.chunks[0]
	c.mu.Lock()
	c.due = false
	c.mu.Unlock()
	chunkPool.Put(c)
	chunksLeft.Release(1)
	a.chunks = slices.Delete(a.chunks, 0, 1)
	a.ready = nil
}

// convert returns once the chunk is converted, by this call or another.
func (c *chunk) convert() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.due {
		return
	}
	c.due = false
	c.json = c.json[:0]
	for i := range c.conversions {
		next := &c.conversions[i]
		grown, exact, err := next.dialect.AppendDocument(c.json, next.bson)
		if err == nil {
			next.json = slices.Clip(grown[len(c.json):])
			next.exact = exact
			c.json = grown
		}
	}
}
