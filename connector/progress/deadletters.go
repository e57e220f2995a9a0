package progress

import (
	"time"

	"tailrace/checkpoint"
)

// CountDeadLetter notes a change that went to a topic for dead letters, and that consumers therefore lack.
func (c *Collection) CountDeadLetter(topic string, reason checkpoint.Reason, now time.Time) {
	c.record.DeadLetters = checkpoint.DeadLetters{Count: c.record.DeadLetters.Count + 1, Last: now.UTC(), Reason: reason, Topic: topic}
	c.record.Gap = true
	c.changes.note(c)
}
