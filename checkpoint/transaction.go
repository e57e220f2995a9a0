package checkpoint

import (
	"time"

	"tailrace/internal/change"
)

// Transaction is a MongoDB transaction that has had records and no END record yet.
type Transaction struct {
	ID    string `json:"id"`    // as change.Event gives it
	Name  string `json:"name"`  // the id that its records have
	Topic string `json:"topic"` // of its END record
	// Position has the cluster time of its latest event, and Time that event's time of day.
	Position change.Position `json:"position"`
	Time     time.Time       `json:"time"`
	// Counts are in the order in which the collections came up. There is at least one.
	Counts []change.Count `json:"counts"`
}

// Counted returns how many events it has had, and how many of them in one collection.
func (t *Transaction) Counted(namespace change.Namespace) (all, inCollection int64) {
	for _, count := range t.Counts {
		if count.Namespace == namespace {
			inCollection = count.Events
		}
	}
	return change.Total(t.Counts), inCollection
}
