package capture

import (
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// shardSkew is how many seconds of cluster time the shards usually take, at most, to commit one
// transaction. Each gives its events its own commit's time, and no event says that it is the last.
const shardSkew = 2

// lookahead holds a stream's events back until their transactions are complete, so
// that each batch has whole transactions and none waits for MongoDB once it has begun. It does no I/O.
type lookahead struct {
	shards *shardCommits // nil for a replica set
	limit  int           // bytes; past it, transactions are passed on in parts

	held    []heldEvent
	bytes   int
	passed  int            // how many events have been passed on
	latest  map[string]int // the number of each held transaction's latest event, counting those passed on
	settled bson.Timestamp // the stream's
}

type heldEvent struct {
	raw         bsoncore.Document
	transaction string // "" outside any
	position    []byte
	time        bson.Timestamp
	read        time.Time
}

// boundary says where an event that is passed on stands among transactions.
type boundary struct {
	transaction string // "" outside any
	last        bool   // no later event of its transaction has been read
	inside      bool   // some transaction has events both up to this one and after it
}

// reset forgets a cursor's events, which the next cursor reads again.
func (l *lookahead) reset() { *l = lookahead{shards: l.shards, limit: l.limit} }

func (l *lookahead) isEmpty() bool { return len(l.held) == 0 }

// complete reports whether a transaction can end if the latest event that was read is of a cluster time.
func (l *lookahead) complete(latest bson.Timestamp) bool {
	if l.shards != nil {
		return l.settled.T > latest.T+shardSkew
	}
	return !l.settled.Before(latest)
}

// awaited reports whether a transaction should wait for further events, as long as there is room.
func (l *lookahead) awaited(latest bson.Timestamp) bool {
	return !l.complete(latest) || l.shards != nil && !l.shards.done(latest, l.settled)
}

// next takes a batch of the stream, and returns the one to publish.
func (l *lookahead) next(batch source.Batch) (source.Batch, []boundary, error) {
	earlier := len(l.held)
	if err := l.add(batch); err != nil {
		return batch, nil, err
	}
	count := l.ready()
	for i := max(earlier, count); i < len(l.held); i++ { // the reply is the stream's
		l.held[i].raw = slices.Clone(l.held[i].raw)
		l.held[i].position = slices.Clone(l.held[i].position)
	}
	if batch.Oversized {
		clear(batch.Events)
	}
	batch, boundaries := l.pass(batch, count)
	if l.shards != nil {
		l.shards.forget(batch.Settled)
	}
	return batch, boundaries, nil
}

// rest returns all that is held, for a stream that has ended.
func (l *lookahead) rest() (source.Batch, []boundary) {
	return l.pass(source.Batch{Full: true, Position: change.Position(l.held[len(l.held)-1].position)}, len(l.held))
}

func (l *lookahead) add(batch source.Batch) error {
	if l.latest == nil {
		l.latest = map[string]int{}
	}
	var event change.Event
	var id []byte
	var transaction string
	for _, raw := range batch.Events {
		if err := event.Parse(raw); err != nil {
			return err
		}
		id = event.AppendTransactionID(id[:0])
		if string(id) != transaction {
			transaction = string(id)
		}
		if transaction != "" {
			l.latest[transaction] = l.passed + len(l.held)
		}
		l.held = append(l.held, heldEvent{raw, transaction, event.Position, event.Time(), batch.Read})
		l.bytes += len(raw)
	}
	if batch.Settled.After(l.settled) {
		l.settled = batch.Settled
	}
	return nil
}

// lastOf returns the index of the latest event in the transaction of the one at i, or i outside any.
func (l *lookahead) lastOf(i int) int {
	if l.held[i].transaction == "" {
		return i
	}
	return l.latest[l.held[i].transaction] - l.passed
}

// ready returns how many events can be passed on: those of complete transactions and,
// if the rest is over the limit, the fewest more that halve it and divide no transaction that has been read.
func (l *lookahead) ready() (count int) {
	left, reach, forced := l.bytes, 0, false
	for i := range l.held {
		last := l.lastOf(i)
		if !forced && l.held[i].transaction != "" && l.awaited(l.held[last].time) {
			if l.bytes-sizeOfHeld(l.held[:count]) <= l.limit {
				return count
			}
			forced = true
		}
		left -= len(l.held[i].raw)
		reach = max(reach, last)
		if reach > i {
			continue
		}
		count = i + 1
		if forced && left <= l.limit/2 {
			break
		}
	}
	return count
}

func sizeOfHeld(events []heldEvent) (bytes int) {
	for _, event := range events {
		bytes += len(event.raw)
	}
	return bytes
}

// pass returns a batch with the first events that are held.
func (l *lookahead) pass(batch source.Batch, count int) (source.Batch, []boundary) {
	batch.Events = make([]bsoncore.Document, count)
	boundaries := make([]boundary, count)
	reach := 0
	for i, event := range l.held[:count] {
		last := l.lastOf(i)
		reach = max(reach, last)
		batch.Events[i] = event.raw
		boundaries[i] = boundary{transaction: event.transaction, last: last == i, inside: reach > i}
		if last == i {
			delete(l.latest, event.transaction)
		}
	}
	if len(l.held) > 0 {
		batch.Read = l.held[0].read
	}
	if count < len(l.held) {
		batch.Settled = change.Previous(l.held[count].time)
		batch.Position = change.After(batch.Settled)
		if count > 0 {
			batch.Position = max(batch.Position, change.Position(l.held[count-1].position))
		}
	}
	l.bytes -= sizeOfHeld(l.held[:count])
	l.passed += count
	clear(l.held[:count])
	l.held = l.held[count:]
	return batch, boundaries
}

// holds reports whether an event of a transaction is held.
func (l *lookahead) holds(transaction string) bool {
	_, held := l.latest[transaction]
	return held
}
