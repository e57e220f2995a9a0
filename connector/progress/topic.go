package progress

import (
	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
)

// HasLost reports whether a topic has the name of the collection's, and is another.
func (c *Collection) HasLost(topic broker.Topic) bool {
	otherID := c.record.TopicID != "" && topic.ID != "" && c.record.TopicID != topic.ID
	return c.record.Topic == topic.Name && (topic.New || otherID)
}

// UseTopic gives the collection its topic.
func (c *Collection) UseTopic(topic broker.Topic) {
	if c.record.Topic != "" && c.record.Topic != topic.Name || c.HasLost(topic) {
		c.LeaveTopic()
	}
	if c.record.Topic != topic.Name || c.record.TopicID != topic.ID {
		c.record.Topic = topic.Name
		c.record.TopicID = topic.ID
		c.changes.hurry(c)
	}
}

// Claim makes the collection the owner of its topic if that must equal it, and reports whether the claim is new.
func (c *Collection) Claim(topic broker.Topic) bool {
	if !c.Profile.Folds() {
		c.Disown(topic.Name)
		return false
	}
	if c.record.Owns(topic) {
		return false
	}
	c.record.Owned = checkpoint.WithClaim(c.record.Owned, topic)
	c.changes.hurry(c)
	return true
}

// Disown gives up any claim to a topic.
func (c *Collection) Disown(topic string) {
	if _, claimed := c.record.Owned[topic]; claimed {
		c.record.Owned = checkpoint.WithoutClaim(c.record.Owned, topic)
		c.changes.hurry(c)
	}
}

// LeaveTopic notes that the next topic lacks what the collection's has been given.
// A snapshot under way begins again, and a purge's marks mean nothing there.
func (c *Collection) LeaveTopic() {
	c.record.Partitions = nil
	c.record.Gap = true
	c.record.Purge = nil
	if c.Profile.Snapshot != plan.SnapshotNever || c.record.Copy != nil {
		c.Task.OrderSnapshot()
	}
	c.Task.replaced()
}

// UsePartitions returns how many of a topic's partitions take keys: as many as
// at first, unless TOPIC_PARTITIONS names the topic's new size.
func (c *Collection) UsePartitions(topic string, existing int) int {
	used := c.record.Partitions[topic]
	if used == existing || used != 0 && used < existing && int(c.Profile.Partitions) != existing {
		return used
	}
	if used != 0 && c.Profile.Format.Traits().Folds { // keys move, and must leave their old partitions
		c.Task.OrderMove()
	}
	if c.record.Partitions == nil {
		c.record.Partitions = map[string]int{}
	}
	c.record.Partitions[topic] = existing
	c.changes.hurry(c)
	return existing
}
