// Package progress makes a worker's decisions: which events are new, where the
// cursor starts, what is parked, which snapshot is next, and when a checkpoint
// may be stored. It has no I/O, clock or goroutine. One goroutine uses a Tracker
// and all that it hands out.
//
// A cursor starts at the oldest position of its collections, and each collection
// skips the events up to its own. Most follow the worker's position. One that was
// moved or parked has its own until the cursor has passed both.
package progress

import (
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// Tracker holds the positions of a worker and of its collections.
type Tracker struct {
	name         string
	worker       checkpoint.Worker
	collections  map[change.Namespace]*Collection
	ownPosition  map[*Collection]bool // those that are not parked and have a position of their own
	retried      []*Collection        // those that were parked and may still be trying
	tasks        *TaskQueue
	dropped      *Dropped
	transactions *Transactions
	changes      *changes

	started bson.Timestamp // when this run began
	// crashed says that the last owner may have published past its position, and
	// that worker.Published does not yet say how far.
	crashed bool
	// begun says that records have been added which no checkpoint can cover yet.
	// Only Begin sets it, and only End and EndRows clear it.
	begun bool

	cursor  change.Position // the cursor's events up to here are dealt with
	settled bson.Timestamp  // and so is every event of this cluster time
	reopen  bool            // the cursor's start or its filter is out of date

	// last is a later event that is dealt with too, or nil. Moving the cursor to
	// each event would cost an allocation, so that waits for applyLast.
	last          []byte
	lastPublished *Collection // the collection of that event, if it was published
}

// NextRun returns the record with which a worker starts after a stored one.
func NextRun(worker checkpoint.Worker) checkpoint.Worker {
	worker.Run++
	worker.Unfenced = worker.Unfenced || !worker.Stopped
	worker.Stopped = false
	worker.Report = checkpoint.Report{}
	return worker
}

// New begins a worker's next run from its stored record.
func New(name string, stored checkpoint.Worker) *Tracker {
	t := &Tracker{name: name, worker: NextRun(stored), crashed: !stored.Stopped, reopen: true, tasks: &TaskQueue{},
		collections: map[change.Namespace]*Collection{}, ownPosition: map[*Collection]bool{},
		changes: &changes{collections: map[change.Namespace]*Collection{}}}
	t.dropped = &Dropped{tracker: t}
	t.transactions = &Transactions{tracker: t, open: cloneTransactions(stored.Transactions)}
	return t
}

// Worker returns the worker's record as it stands.
func (t *Tracker) Worker() checkpoint.Worker { return t.worker }

// Tasks returns the collections' snapshots and purges that are due.
func (t *Tracker) Tasks() *TaskQueue { return t.tasks }

// Dropped returns the collections that wait to be forgotten.
func (t *Tracker) Dropped() *Dropped { return t.dropped }

// Transactions returns the MongoDB transactions that have not ended.
func (t *Tracker) Transactions() *Transactions { return t.transactions }

// Started takes the cluster time at which the run starts, before any collection
// is added. An owner that crashed may have published anything up to then.
func (t *Tracker) Started(now bson.Timestamp) {
	if t.crashed {
		t.worker.Published = change.After(now)
	}
	t.crashed = false
	t.started = now
}

// Restore adds a stored collection. With retry, one that is parked gets a new try.
func (t *Tracker) Restore(namespace change.Namespace, profile *plan.Profile, stored checkpoint.Collection, retry bool) *Collection {
	c := &Collection{Namespace: namespace, Profile: profile, record: *clone(stored), changes: t.changes}
	c.Task = &Task{collection: c, queue: t.tasks}
	c.Task.NotBefore(t.Position(c).Time())
	c.Task.NotBefore(t.worker.Published.Time())
	c.Task.NotBefore(t.worker.Position.Time())  // it may have passed Published while the collection was parked
	c.Task.NotBefore(stored.Begun.Event.Time()) // a row would undo a delete that the next try leaves out
	t.collections[namespace] = c
	if c.Parked() && retry {
		c.lastPark = c.record.Parked
		c.record.Parked = nil
		c.trying = true
		t.retried = append(t.retried, c)
	}
	if !c.Parked() && c.record.Position != "" {
		t.ownPosition[c] = true
	}
	c.Task.requeue()
	return c
}

// Add adds a collection that has no record, and so has its whole life in the stream.
func (t *Tracker) Add(namespace change.Namespace, profile *plan.Profile) *Collection {
	c := t.Restore(namespace, profile, checkpoint.Collection{Worker: t.name}, false)
	t.changes.hurry(c)
	return c
}

func (t *Tracker) forget(c *Collection) {
	c.forgotten = true
	delete(t.collections, c.Namespace)
	t.changes.hurry(c)
}

// Collections returns all of the worker's collections, by name.
func (t *Tracker) Collections() []*Collection {
	return slices.SortedFunc(maps.Values(t.collections), func(a, b *Collection) int { return a.Namespace.Compare(b.Namespace) })
}

// Position returns how far a collection has been published or, with nil, one that has no record.
func (t *Tracker) Position(c *Collection) change.Position {
	if c != nil && c.record.Position != "" {
		return c.record.Position
	}
	return t.worker.Position
}

// IsNew reports whether the event at a position is yet to be published for a
// collection or, with nil, for one that has no record.
func (t *Tracker) IsNew(c *Collection, position []byte) bool {
	return (c == nil || !c.Parked()) && string(position) > string(t.Position(c))
}

// Begin notes that a record has been added for an event or a snapshot row. There
// is no checkpoint until End or EndRows, since none could say where to resume.
func (t *Tracker) Begin() { t.begun = true }

// End notes that the event at a position is dealt with. published is its
// collection if it is a document event whose records were added, and else nil.
// The position must stay unchanged until the next call of Advance.
func (t *Tracker) End(position []byte, published *Collection) {
	if published != nil && (published.Parked() || published.inDoubt()) {
		published = nil
	}
	if published == nil && t.lastPublished != nil {
		t.applyLast()
	}
	t.last = position
	t.lastPublished = published
	t.begun = false
}

// EndRows notes that a collection's task covers all the rows and tombstones that were added.
func (t *Tracker) EndRows(c *Collection) {
	t.begun = false
	c.endTry()
	t.changes.note(c)
	t.changes.due = true
}

// Published notes that a collection's records for an event have been added.
func (t *Tracker) Published(c *Collection, event *change.Event) {
	c.published = event.Time()
	c.Task.NotBefore(c.published)
	if c.trying && event.Op.OnDocument() {
		c.endTry()
	}
	if c.inDoubt() { // only its own events vouch for the stream
		t.setPosition(c, change.Position(event.Position))
	}
}

// Advance notes that every event of the cursor up to a position is dealt with.
func (t *Tracker) Advance(position change.Position) {
	t.applyLast()
	t.moveCursor(position)
}

func (t *Tracker) applyLast() {
	if t.last == nil {
		return
	}
	position := change.Position(t.last)
	t.moveCursor(position)
	if t.lastPublished != nil {
		t.worker.Witness = checkpoint.Witness{Namespace: t.lastPublished.Namespace, Position: change.At(position.Time())}
	}
	t.last = nil
	t.lastPublished = nil
}

func (t *Tracker) moveCursor(position change.Position) {
	if position <= t.cursor {
		return
	}
	t.cursor = position
	t.worker.Position = max(t.worker.Position, position)
	t.changes.due = true
	if t.worker.Published <= position {
		t.worker.Published = ""
	}
	for c := range t.ownPosition {
		if c.inDoubt() || c.record.Position > position {
			continue
		}
		c.record.Position = position
		t.changes.note(c)
		if position == t.worker.Position {
			c.record.Position = ""
			delete(t.ownPosition, c)
		}
	}
}

func (t *Tracker) setPosition(c *Collection, position change.Position) {
	c.record.Position = position
	t.ownPosition[c] = true
	c.Task.NotBefore(position.Time())
	t.changes.hurry(c)
}

// Settle notes that every event of a cluster time is dealt with.
func (t *Tracker) Settle(time bson.Timestamp) {
	if time.After(t.settled) {
		t.settled = time
	}
	if t.settled.Before(t.started) {
		return
	}
	// A collection that has had no event up to now has got past whatever parked it, unless that was its task.
	t.retried = slices.DeleteFunc(t.retried, func(c *Collection) bool {
		if !c.Task.Due() && !c.inDoubt() {
			c.endTry()
		}
		return !c.trying
	})
}

// Settled returns the latest cluster time all of whose events are dealt with.
func (t *Tracker) Settled() bson.Timestamp { return t.settled }

// Cursor returns how far the cursor's events are dealt with.
func (t *Tracker) Cursor() change.Position {
	t.applyLast()
	return t.cursor
}

// Start returns where a new cursor must start, and whether any collection needs one.
func (t *Tracker) Start() (oldest change.Position, wanted bool) {
	t.applyLast()
	wanted = t.worker.Selector.Include.Open()
	if wanted {
		oldest = t.worker.Position
	}
	for _, c := range t.collections {
		if !c.Parked() && (!wanted || t.Position(c) < oldest) {
			oldest = t.Position(c)
			wanted = true
		}
	}
	return oldest, wanted
}

// MustReopen reports whether a collection has been parked or moved since Reopened.
func (t *Tracker) MustReopen() bool { return t.reopen }

// Reopened notes that the cursor now reads from a position or, with "", is closed.
func (t *Tracker) Reopened(start change.Position) {
	t.reopen = false
	if start != "" {
		t.cursor = start
		t.settled = start.Settled()
	}
}

// NextTask returns the task that can have a round now, or nil.
func (t *Tracker) NextTask(now time.Time) *Task {
	if t.reopen {
		return nil
	}
	return t.tasks.next(t.settled, now)
}

// Park stops a collection at its position.
func (t *Tracker) Park(c *Collection, why checkpoint.Park) {
	t.applyLast()
	c.record.Position = t.Position(c)
	c.record.Parked = &why
	c.keepBegun(why.Event)
	c.trying = false
	c.expected = nil
	delete(t.ownPosition, c)
	c.Task.requeue()
	t.changes.hurry(c)
	t.reopen = true // the others need not wait while the cursor reads what only this one lacked
}

// Expect takes the UUID that a collection is listed with at a cluster time, where
// that is not the stored one. Unless the stream shows a drop or a rename by
// then, a stored UUID belongs to another cluster, so its position stays put.
func (t *Tracker) Expect(c *Collection, uuid string, by bson.Timestamp) {
	c.expected = &expectation{uuid, by}
	if c.inDoubt() {
		t.setPosition(c, t.Position(c))
	}
}

// Unexplained reports whether the stream has passed the time of a collection's
// Expect and shown no reason for the other UUID. A collection that had none takes it.
func (t *Tracker) Unexplained(c *Collection) bool {
	if c.expected == nil || t.settled.Before(c.expected.by) || t.Position(c) > t.Cursor() {
		return false
	}
	if !c.inDoubt() {
		c.SetUUID(c.expected.uuid)
		return false
	}
	return true
}

// StartOver gives up a collection's position for a new snapshot, and the events after a cluster time.
func (t *Tracker) StartOver(c *Collection, now bson.Timestamp) {
	c.SetUUID("")
	c.Task.earliest = bson.Timestamp{} // it may be another cluster's time
	t.setPosition(c, change.After(now))
	c.Task.OrderSnapshot()
	c.endTry()
	t.reopen = true
}

// MoveWorker moves the worker's position, which no collection may be following, to after a cluster time.
func (t *Tracker) MoveWorker(now bson.Timestamp) {
	t.worker.Position = change.After(now)
	t.worker.Published = ""
	t.cursor = ""
	t.reopen = true
	t.changes.hurry(nil)
}

// ForgetLastPublished drops the event by which the worker recognises its cluster.
func (t *Tracker) ForgetLastPublished() { t.worker.Witness = checkpoint.Witness{} }

// LastPublished returns an event that the oplog must hold if a collection's position is from this cluster.
func (t *Tracker) LastPublished(c *Collection) checkpoint.Witness {
	if c.lastPark != nil && c.lastPark.Reason == checkpoint.HistoryLost {
		return c.lastPark.Witness
	}
	return t.worker.Witness
}

// SetActivity reports what the worker is doing.
func (t *Tracker) SetActivity(activity checkpoint.Activity) {
	if activity != t.worker.Report.Activity {
		t.worker.Report.Activity = activity
		t.changes.hurry(nil)
	}
}

// Answer has the next checkpoint delete an operator's request.
func (t *Tracker) Answer(request string) {
	t.changes.requests = append(t.changes.requests, request)
	t.changes.hurry(nil)
}

// Hurry has the next checkpoint committed at once.
func (t *Tracker) Hurry() { t.changes.hurry(nil) }

// CaughtUp notes that every write made before a time is dealt with.
func (t *Tracker) CaughtUp(until time.Time) {
	t.changes.caughtUp = until
	t.changes.due = true
}

// Lag returns how long ago the last write was made that is known to be dealt with.
func (t *Tracker) Lag(now time.Time) time.Duration { return now.Sub(t.changes.caughtUp) }

// Changed reports whether there is progress that no checkpoint has carried yet.
func (t *Tracker) Changed() bool { return t.changes.due }

// Checkpoint returns what may be stored once the records added so far are
// acknowledged. It is nil between Begin and End.
func (t *Tracker) Checkpoint() *Checkpoint {
	if t.begun {
		return nil
	}
	t.applyLast()
	t.worker.Transactions = cloneTransactions(t.transactions.open)
	return t.changes.take(t.worker)
}

// Stop returns the run's last Checkpoint.
func (t *Tracker) Stop() *Checkpoint {
	t.worker.Stopped = !t.crashed
	return t.Checkpoint()
}
