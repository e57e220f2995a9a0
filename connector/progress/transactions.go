package progress

import (
	"slices"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// Transactions counts the records of the MongoDB transactions that have no END record
// yet. The counts go with each checkpoint, so they carry on wherever the next session begins.
type Transactions struct {
	tracker *Tracker
	open    []checkpoint.Transaction // oldest first
}

// Open returns them, oldest first. The result is valid until the next change.
func (t *Transactions) Open() []checkpoint.Transaction { return t.open }

// Find returns one of them, valid until the next change, or nil.
func (t *Transactions) Find(topic, id string) *checkpoint.Transaction {
	for i := range slices.Backward(t.open) {
		if t.open[i].ID == id && t.open[i].Topic == topic {
			return &t.open[i]
		}
	}
	return nil
}

// Count adds to a transaction, which takes the time and position of latest.
// There is no checkpoint until the event that is counted ends.
func (t *Transactions) Count(latest checkpoint.Transaction, more change.Count) {
	t.tracker.Begin()
	open := t.Find(latest.Topic, latest.ID)
	if open == nil {
		latest.Counts = []change.Count{more}
		t.open = append(t.open, latest)
		return
	}
	open.Position = latest.Position
	open.Time = latest.Time
	for i := range open.Counts {
		if open.Counts[i].Namespace == more.Namespace {
			open.Counts[i].Events += more.Events
			open.Counts[i].DeadLetters += more.DeadLetters
			return
		}
	}
	open.Counts = append(open.Counts, more)
}

// End notes, between two events, that the END record of the transaction at an index of Open has been added.
func (t *Transactions) End(index int) {
	t.open = slices.Delete(t.open, index, index+1)
	t.tracker.begun = false
	t.tracker.changes.due = true
}

// cloneTransactions returns a copy that changes to the original leave alone.
func cloneTransactions(open []checkpoint.Transaction) (clone []checkpoint.Transaction) {
	for _, transaction := range open {
		transaction.Counts = slices.Clone(transaction.Counts)
		clone = append(clone, transaction)
	}
	return clone
}
