package progress

import (
	"bytes"
	"cmp"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// Collection is a collection's record, and the rules by which it changes.
// Every change goes with the Tracker's next checkpoint.
type Collection struct {
	Namespace change.Namespace
	Profile   *plan.Profile
	Task      *Task

	record   checkpoint.Collection
	lastPark *checkpoint.Park // why it was parked before this try
	// trying says that the try has not yet got anywhere. Checkpoints show the collection
	// as parked until it has, so that a try which fails does not look like a recovery.
	trying    bool
	published bson.Timestamp // the time of its last event in this run
	forgotten bool
	expected  *expectation
	changes   *changes
	added     []string // digests of the current event's records

	confirmed bool // this cluster is known to be the one that the record is from
}

// expectation is a collection's UUID as listed at a cluster time, where that is not the stored one.
type expectation struct {
	uuid string
	by   bson.Timestamp
}

// Record returns the record as it stands, for reading only.
func (c *Collection) Record() checkpoint.Collection { return c.record }

// Parked reports whether the collection has stopped.
func (c *Collection) Parked() bool { return c.record.Parked != nil }

// LastPark returns why the collection was parked before this try, or nil.
func (c *Collection) LastPark() *checkpoint.Park { return c.lastPark }

// Flowing reports whether the collection is neither parked nor still being tried again.
func (c *Collection) Flowing() bool { return !c.Parked() && !c.trying }

func (c *Collection) endTry() {
	if c.trying {
		c.trying = false
		c.changes.hurry(c)
	}
}

// Expecting reports whether the collection is listed with a UUID that the stream has yet to explain.
func (c *Collection) Expecting() bool { return c.expected != nil }

// inDoubt reports whether the collection's position must not move on the word of this cluster.
func (c *Collection) inDoubt() bool { return c.expected != nil && c.record.UUID != "" }

// SetUUID gives the collection a UUID, or none, and ends any doubt about it.
func (c *Collection) SetUUID(uuid string) {
	c.record.UUID = uuid
	c.record.PreviousUUID = ""
	c.expected = nil
	c.confirmed = true
	c.changes.hurry(c)
}

// Recognise reports whether an event's UUID, if it has one, is that of the
// collection that was being read. A collection without a UUID takes it.
func (c *Collection) Recognise(uuid []byte) bool {
	if uuid == nil {
		return true
	}
	if string(uuid) == c.record.UUID {
		c.confirmed = true
		return true
	}
	if c.record.UUID != "" {
		return false
	}
	c.SetUUID(string(uuid))
	return true
}

// SetIDType stores the type of _id that plain keys have seen.
func (c *Collection) SetIDType(name string) {
	if name != c.record.IDType {
		c.record.IDType = name
		c.changes.note(c)
	}
}

// SetMissing stores whether no collection has the name.
func (c *Collection) SetMissing(missing bool) {
	if missing != c.record.Missing {
		c.record.Missing = missing
		c.changes.hurry(c)
	}
}

// SetAdvice stores a remark for operators, and reports whether it is another than before.
func (c *Collection) SetAdvice(advice string) bool {
	if advice == c.record.Advice {
		return false
	}
	c.record.Advice = advice
	c.changes.hurry(c)
	return true
}

// Skip passes the event or row at which the collection is parked, if that is still
// the one that the operator saw, and reports whether it did. The collection, which
// has been published up to a position, goes on in the worker's next run.
func (c *Collection) Skip(seen *checkpoint.Park, position change.Position) bool {
	park := cmp.Or(c.record.Parked, c.lastPark)
	if park == nil || seen == nil || park.Event != seen.Event || !bytes.Equal(park.Row, seen.Row) {
		return false
	}
	switch snapshot := c.record.Copy; {
	case park.Event > position:
		c.record.Position = park.Event
	case park.Row != nil && snapshot != nil && park.Range < len(snapshot.Ranges):
		snapshot.Ranges[park.Range].After = park.Row
	}
	c.record.Parked = nil
	c.trying = false
	c.record.Gap = true
	c.changes.hurry(c)
	return true
}
