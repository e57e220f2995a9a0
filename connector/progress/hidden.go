package progress

import (
	"slices"

	"tailrace/checkpoint"
)

// mostRenamed bounds a collection's record where its name is rotated.
const mostRenamed = 100

// Withhold keeps the collection from publishing paths that may have been hidden
// for it under another name, unless its settings hide or confirm them.
func (c *Collection) Withhold(paths []string) {
	withheld := c.Profile.Unconfirmed(slices.Concat(c.record.Withheld, paths))
	if !slices.Equal(withheld, c.record.Withheld) {
		c.record.Withheld = withheld
		c.changes.hurry(c)
	}
}

// Vacate notes that the collection was dropped or renamed, so that whatever has
// its name next starts afresh. What was hidden of one that lives on is remembered.
func (c *Collection) Vacate(renamed bool) {
	hidden := slices.Concat(c.Profile.Hidden(), c.record.Withheld)
	if renamed && len(hidden) > 0 && c.record.UUID != "" {
		latest := c.record.Renamed[max(0, len(c.record.Renamed)-mostRenamed+1):]
		c.record.Renamed = append(slices.Clone(latest), checkpoint.Renamed{UUID: c.record.UUID, Hidden: hidden})
	}
	c.record.Withheld = nil
	c.SetUUID("")
	c.Task.Dropped()
}
