package connector

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// A cursor starts at the oldest position of its collections, and each collection
// skips the events up to its own. Most have no position of their own, and follow
// the worker's. One that was moved or parked stands apart until the cursor has
// passed both positions.

// floor returns the position up to which a collection has been published.
func (s *session) floor(c *collection) change.Position {
	if c != nil && c.record.Position != "" {
		return c.record.Position
	}
	return s.record.Position
}

// isNew reports whether an event is yet to be published for a collection, or,
// with nil, for one that has no record.
func (s *session) isNew(c *collection, event *change.Event) bool {
	return (c == nil || c.record.Parked == nil) && string(event.Position) > string(s.floor(c))
}

// oldestPosition returns where a cursor must start, and whether any collection needs one.
func (s *session) oldestPosition() (oldest change.Position, wanted bool) {
	if wanted = s.unit.Selector.Include.Open(); wanted {
		oldest = s.record.Position
	}
	for _, c := range s.collections {
		if c.record.Parked == nil && (!wanted || s.floor(c) < oldest) {
			oldest, wanted = s.floor(c), true
		}
	}
	return oldest, wanted
}

// pass notes that every event of the cursor up to a position is dealt with.
func (s *session) pass(position change.Position) {
	if position <= s.at {
		return
	}
	s.at, s.record.Position, s.unsent = position, max(s.record.Position, position), true
	if s.record.Published <= position {
		s.record.Published = ""
	}
	for c := range s.apart {
		if c.suspect() || c.record.Position > position {
			continue
		}
		if c.record.Position, s.changed[c] = position, true; position == s.record.Position {
			c.record.Position = ""
			delete(s.apart, c)
		}
	}
}

// catchUp passes the last event. Doing that for each would cost an allocation.
func (s *session) catchUp() {
	if s.last == nil {
		return
	}
	position := change.Position(s.last)
	s.pass(position)
	if s.witness != nil {
		s.record.Witness = checkpoint.Witness{Namespace: s.witness.namespace, Position: change.At(position.Time())}
	}
	s.last, s.witness = nil, nil
}

// setApart gives a collection a position of its own.
func (s *session) setApart(c *collection, position change.Position) {
	c.record.Position, s.apart[c] = position, true
	c.notBefore(position.Time())
	s.touch(c)
}

// settle notes that every event of a cluster time is dealt with.
func (s *session) settle(time bson.Timestamp) {
	if time.After(s.settled) {
		s.settled = time
	}
}
