package progress

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
)

// Dropped forgets collections that are gone. Under a pattern, one that returns is
// like any new one: it has no record, and its whole life is in the stream.
type Dropped struct {
	tracker *Tracker
	absent  []absence
}

type absence struct {
	collection *Collection
	at         bson.Timestamp
}

// Note takes a cluster time at which a collection did not exist.
func (d *Dropped) Note(c *Collection, at bson.Timestamp) {
	d.absent = append(d.absent, absence{c, at})
}

// Empty reports whether no collection waits to be forgotten.
func (d *Dropped) Empty() bool { return len(d.absent) == 0 }

// Forget removes and returns the collections that have nothing left to publish or
// to remember. It must not be called between Begin and End.
//
// After a handover, a collection without a record starts at the oldest position of
// any worker, so all of the stored ones must have passed it.
func (d *Dropped) Forget(stored checkpoint.State) (forgotten []*Collection) {
	t := d.tracker
	oldest := stored.Oldest(func(checkpoint.Worker) bool { return true }).Time()
	d.absent = slices.DeleteFunc(d.absent, func(a absence) bool {
		c := a.collection
		switch {
		case c.forgotten || c.published.After(a.at) || len(c.record.Renamed) > 0: // Renamed is how its masks follow it
			return true
		case !oldest.After(a.at) || c.Parked() || c.Task.Due() || c.Expecting() || c.record.Position != "" || c.record.UUID != "":
			return false
		}
		t.forget(c)
		forgotten = append(forgotten, c)
		return true
	})
	return forgotten
}
