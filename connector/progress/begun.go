package progress

import (
	"slices"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// NoteRecord takes the digest of a record that has been added, and that another of the same event may follow.
func (c *Collection) NoteRecord(digest string) { c.added = append(c.added, digest) }

// HadRecord reports whether an earlier try of the event at which the collection was parked has added a record.
func (c *Collection) HadRecord(digest string) bool {
	return slices.Contains(c.record.Begun.Records, digest)
}

// BeginEvent comes before the records of an event. What an earlier one has had no longer matters.
func (c *Collection) BeginEvent(position []byte) {
	c.added = c.added[:0]
	if begun := c.record.Begun.Event; begun != "" && begun != change.Position(position).Storable() {
		c.record.Begun = checkpoint.Begun{}
		c.changes.note(c)
	}
}

// keepBegun stores the records that an event has had, for a collection that is parked at it.
func (c *Collection) keepBegun(event change.Position) {
	if event != "" && len(c.added) > 0 {
		c.record.Begun = checkpoint.Begun{Event: event, Records: slices.Concat(c.record.Begun.Records, c.added)}
	}
}
