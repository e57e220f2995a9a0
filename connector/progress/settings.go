package progress

import "tailrace/connector/plan"

// UseSettings notes the settings by which the collection's records are made. A
// document topic whose records were made by others no longer equals its
// collection, and so needs a snapshot.
func (c *Collection) UseSettings() {
	digest := c.Profile.RecordDigest()
	if digest == c.record.Settings {
		return
	}
	if c.record.Settings != "" && c.Profile.Format.Traits().Folds && c.Profile.Snapshot != plan.SnapshotNever {
		c.Task.OrderSnapshot()
	}
	c.record.Settings = digest
	c.changes.hurry(c)
}
