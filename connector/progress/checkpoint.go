package progress

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// Checkpoint is what may be stored once the records before it are acknowledged.
// It shares nothing with the Tracker, and can go to another goroutine.
type Checkpoint struct {
	Worker checkpoint.Worker
	// Collections has those that changed since the checkpoint before, and nil for those that are forgotten.
	Collections map[change.Namespace]*checkpoint.Collection
	Requests    []string  // the ids of those that were answered
	CaughtUp    time.Time // every write made before this is covered
	Urgent      bool      // it should not wait for the next regular commit
}

// changes is what the next checkpoint must carry.
type changes struct {
	collections map[change.Namespace]*Collection
	requests    []string
	caughtUp    time.Time
	due         bool // a checkpoint should follow even if no record does
	urgent      bool
}

// note has a collection's record go with the next checkpoint.
func (c *changes) note(collection *Collection) { c.collections[collection.Namespace] = collection }

// hurry has a checkpoint committed soon, with a collection's record unless that is nil.
func (c *changes) hurry(collection *Collection) {
	if collection != nil {
		c.note(collection)
	}
	c.due = true
	c.urgent = true
}

func (c *changes) take(worker checkpoint.Worker) *Checkpoint {
	next := &Checkpoint{Worker: worker, Requests: c.requests, CaughtUp: c.caughtUp, Urgent: c.urgent}
	if len(c.collections) > 0 {
		next.Collections = make(map[change.Namespace]*checkpoint.Collection, len(c.collections))
		for namespace, collection := range c.collections {
			next.Collections[namespace] = recordOf(collection, worker)
		}
		clear(c.collections)
	}
	c.requests = nil
	c.due = false
	c.urgent = false
	return next
}

func recordOf(c *Collection, worker checkpoint.Worker) *checkpoint.Collection {
	if c.forgotten {
		return nil
	}
	record := clone(c.record)
	if c.trying {
		record.Parked = c.lastPark
		record.Position = cmp.Or(record.Position, worker.Position)
	}
	return record
}

// clone returns a copy of a record that changes to the original leave alone.
func clone(record checkpoint.Collection) *checkpoint.Collection {
	record.Partitions = maps.Clone(record.Partitions)
	if record.Copy != nil {
		record.Copy = new(*record.Copy)
		record.Copy.Ranges = slices.Clone(record.Copy.Ranges)
	}
	if record.Purge != nil {
		record.Purge = new(*record.Purge)
	}
	return &record
}
