package progress

import (
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// Task is a collection's snapshot, and the purge of dead keys that follows it.
// It is done in rounds. Each stands in the stream after all events up to one
// cluster time and before any later one, and sees the collection as of that time.
//
// What a round changes is stored through Tracker.EndRows.
type Task struct {
	collection *Collection
	queue      *TaskQueue

	// earliest is the least cluster time at which a round may read: no record of
	// a later time has been published.
	earliest  bson.Timestamp
	retryAt   time.Time // no round comes before this
	tried     bool      // it has had a round
	searching bool      // a search for dead keys is under way, and holds memory between rounds
}

// Collection returns the collection that the task is for.
func (t *Task) Collection() *Collection { return t.collection }

// Snapshot returns the snapshot that is due, for reading only, or nil.
func (t *Task) Snapshot() *checkpoint.Copy { return t.collection.record.Copy }

// Purge returns the purge that is due, for reading only, or nil.
func (t *Task) Purge() *checkpoint.Purge { return t.collection.record.Purge }

// Due reports whether there is something to do, and the collection is not parked.
func (t *Task) Due() bool {
	return !t.collection.Parked() && (t.Snapshot() != nil || t.Purge() != nil)
}

// Purging reports whether the next round is the purge's, and not the snapshot's.
func (t *Task) Purging() bool { return t.Purge() != nil && (t.Purge().Moved || t.Snapshot() == nil) }

// Tried reports whether the task has had a round.
func (t *Task) Tried() bool { return t.tried }

// BeginRound notes that the task has a round.
func (t *Task) BeginRound() { t.tried = true }

// NotBefore keeps rounds from reading the collection as of an earlier cluster time.
func (t *Task) NotBefore(time bson.Timestamp) {
	if time.After(t.earliest) {
		t.earliest = time
	}
}

// Delay puts the next round off until a time.
func (t *Task) Delay(until time.Time) { t.retryAt = until }

// OrderSnapshot starts a snapshot from the beginning.
func (t *Task) OrderSnapshot() { t.order(t.Purge() != nil && t.Purge().Moved) }

// OrderMove is OrderSnapshot for a document topic that has keys outside their
// partitions. Those are tombstoned first, so that each key's row has the higher position.
func (t *Task) OrderMove() { t.order(true) }

func (t *Task) order(moved bool) {
	t.collection.Profile.OrderSnapshot(&t.collection.record)
	if t.Purge() != nil {
		t.Purge().Moved = moved
	}
	t.replaced()
}

// RequestSnapshot is OrderSnapshot on an operator's word, which leaves no gap in what consumers get.
func (t *Task) RequestSnapshot() {
	record := &t.collection.record
	gap := record.Gap
	t.OrderSnapshot()
	record.Gap = gap
	record.Abandoned = ""
	record.Copy = &checkpoint.Copy{Requested: true}
}

// Repair orders a snapshot and a purge of some keys only.
func (t *Task) Repair(request checkpoint.Request) {
	own := clone(checkpoint.Collection{Copy: request.Copy, Purge: request.Purge})
	t.collection.record.Copy = own.Copy
	t.collection.record.Purge = own.Purge
	t.collection.record.Abandoned = ""
	t.replaced()
}

// Abandon gives up a partial snapshot, on which nothing else depends.
func (t *Task) Abandon(cause string) {
	t.collection.record.Copy = nil
	t.collection.record.Abandoned = cause
	t.replaced()
}

// Dropped notes that the collection has no documents left, so that all keys in a document topic are dead.
func (t *Task) Dropped() {
	record := &t.collection.record
	record.Copy = nil
	record.Purge = nil
	if t.collection.Profile.Format.Traits().Folds {
		record.Purge = &checkpoint.Purge{}
	}
	t.replaced()
}

func (t *Task) replaced() {
	t.searching = false
	t.requeue()
	t.collection.changes.hurry(t.collection)
}

// BeginSnapshot takes the ranges of the _id index to read, and about how many rows they hold.
func (t *Task) BeginSnapshot(ranges []checkpoint.Range, total int64) {
	t.Snapshot().Ranges = ranges
	t.Snapshot().Total = total
}

// Announced notes that consumers have been told of the snapshot, and of any gap before it.
func (t *Task) Announced() { t.collection.record.Gap = false }

// AdvanceRange moves a range past some rows, the last of which has an id.
func (t *Task) AdvanceRange(index, rows int, last []byte) {
	t.Snapshot().Ranges[index].After = last
	t.Snapshot().Rows += int64(rows)
}

// RowsRead notes a cluster time by which every transaction that the rows hold has its events.
func (t *Task) RowsRead(by bson.Timestamp) {
	t.Snapshot().Ahead = max(t.Snapshot().Ahead, change.After(by))
}

// MayBeAheadOf reports whether a row may already hold the event at a position.
func (t *Task) MayBeAheadOf(position []byte) bool {
	return t.Snapshot() != nil && string(position) < string(t.Snapshot().Ahead)
}

// FinishRange removes a range that has no row left at the settled time, and with the last
// one the snapshot. That one stays until the stream has passed all that the rows hold.
func (t *Task) FinishRange(index int, settled bson.Timestamp) {
	snapshot := t.Snapshot()
	if len(snapshot.Ranges) == 1 && settled.Before(snapshot.Ahead.Time()) {
		t.NotBefore(snapshot.Ahead.Time())
		return
	}
	snapshot.Ranges = slices.Delete(snapshot.Ranges, index, index+1)
	if len(snapshot.Ranges) == 0 {
		t.FinishSnapshot()
	}
}

// FinishSnapshot notes that every row has been added.
func (t *Task) FinishSnapshot() {
	t.collection.record.Copy = nil
	t.requeue()
}

// NeedsMarks reports whether a purge is due whose marks have not been taken.
// No record may go to the collection's topic before they have.
func (t *Task) NeedsMarks() bool {
	purge := t.Purge()
	return purge != nil && purge.Marks == nil && purge.Topics == nil
}

// SetMarks takes the end offset of each partition.
func (t *Task) SetMarks(marks []int64) {
	t.Purge().Marks = marks
	t.collection.changes.hurry(t.collection)
}

// Searching reports whether the search for dead keys that was last begun still holds.
func (t *Task) Searching() bool { return t.searching }

// SetSearching notes that the search of a partition has begun, or has been given up.
func (t *Task) SetSearching(searching bool) { t.searching = searching }

// FinishPartition notes that a partition has no dead key left, and with the last one ends the purge.
func (t *Task) FinishPartition() {
	purge := t.Purge()
	purge.Done++
	t.searching = false
	if purge.Done < len(purge.Current().Marks) {
		return
	}
	purge.Done = 0
	purge.Topics = purge.Topics[min(1, len(purge.Topics)):]
	for len(purge.Topics) > 0 && purge.Current().Marks == nil {
		purge.Topics = purge.Topics[1:]
	}
	if len(purge.Topics) == 0 {
		t.FinishPurge()
	}
}

// FinishPurge notes that there is no key left to tombstone. The snapshot that follows a move has a purge of its own.
func (t *Task) FinishPurge() {
	moved := t.Purge().Moved
	t.collection.record.Purge = nil
	if moved {
		t.collection.record.Purge = &checkpoint.Purge{}
	}
	t.replaced()
}

// requeue keeps the queue in line with the collection's record.
func (t *Task) requeue() {
	switch at := slices.Index(t.queue.due, t); {
	case t.Due() && at < 0:
		t.queue.due = append(t.queue.due, t)
	case !t.Due() && at >= 0:
		t.queue.due = slices.Delete(t.queue.due, at, at+1)
		t.searching = false
	}
}

// TaskQueue is the tasks that are due, oldest first.
type TaskQueue struct{ due []*Task }

// Empty reports whether no task is due.
func (q *TaskQueue) Empty() bool { return len(q.due) == 0 }

// Searching reports whether some task is in the middle of a search for dead keys.
func (q *TaskQueue) Searching() bool { return slices.ContainsFunc(q.due, (*Task).Searching) }

// next prefers a task that has had no round, so that small collections do not wait for large ones.
func (q *TaskQueue) next(settled bson.Timestamp, now time.Time) (next *Task) {
	searching := q.Searching()
	for _, task := range q.due {
		early := settled.Before(task.earliest) || now.Before(task.retryAt)
		waitsForMemory := searching && !task.searching && task.Purging()
		if early || waitsForMemory || task.collection.inDoubt() {
			continue
		}
		if !task.tried {
			return task
		}
		if next == nil {
			next = task
		}
	}
	return next
}
