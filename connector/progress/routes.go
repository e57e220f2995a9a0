package progress

import (
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
)

// UseTemplate gives the collection topics that its documents name, and reports whether that is new.
// Its record has the template in place of a topic.
func (c *Collection) UseTemplate(template string) bool {
	if c.record.Topic == template {
		return false
	}
	c.UseTopic(broker.Topic{Name: template})
	c.record.Partitions = nil // an outbox has these, and no topic
	return true
}

// ForgetTopic notes that one of the topics which the documents have named is gone, with all that it was given.
func (c *Collection) ForgetTopic(name string) {
	delete(c.record.Partitions, name)
	c.Disown(name)
	c.record.Gap = true
	if purge := c.record.Purge; purge != nil {
		purge.Topics = slices.DeleteFunc(slices.Clone(purge.Topics), func(t checkpoint.TopicMarks) bool { return t.Name == name })
		purge.Done = 0
	}
	if c.Profile.Snapshot != plan.SnapshotNever || c.record.Copy != nil {
		c.Task.OrderSnapshot()
	}
	c.Task.replaced()
}

// NeedsMarksOf reports whether a snapshot is under way whose purge has not marked one of the documents' topics.
func (t *Task) NeedsMarksOf(topic string) bool {
	purge := t.Purge()
	return t.Snapshot() != nil && purge != nil && purge.Topics != nil &&
		!slices.ContainsFunc(purge.Topics, func(t checkpoint.TopicMarks) bool { return t.Name == topic })
}

// AddMarks takes the marks of some of the documents' topics, which may be none.
func (t *Task) AddMarks(topics ...checkpoint.TopicMarks) {
	t.Purge().Topics = append(append([]checkpoint.TopicMarks{}, t.Purge().Topics...), topics...)
	t.collection.changes.hurry(t.collection)
}
