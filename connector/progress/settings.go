package progress

import (
	"reflect"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
)

// UseSettings notes the settings by which the collection's records are made.
func (c *Collection) UseSettings() {
	digest := c.Profile.RecordDigest()
	if digest == c.record.Settings {
		return
	}
	if c.record.Settings != "" {
		c.RecordsChange()
	}
	c.record.Settings = digest
	c.changes.hurry(c)
}

// RecordsChange notes that documents now have other keys or values. A document
// topic then no longer equals its collection, and so needs a snapshot.
func (c *Collection) RecordsChange() {
	if c.Profile.Format.Traits().Folds && c.Profile.Snapshot != plan.SnapshotNever {
		c.Task.OrderSnapshot()
	}
}

// UseSchema notes the schema under which the collection's records are written.
func (c *Collection) UseSchema(ids checkpoint.SchemaIDs) {
	if !reflect.DeepEqual(ids, c.record.SchemaIDs) {
		c.record.SchemaIDs = ids
		c.changes.hurry(c)
	}
}
