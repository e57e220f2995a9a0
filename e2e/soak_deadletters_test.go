//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// deadLetterSettings make the collection letters an outbox with a mask.
func (s *soak) deadLetterSettings() []string {
	return []string{"RULE_LETTERS_MATCH=" + s.NS("letters"), "RULE_LETTERS_FORMAT=outbox", "RULE_LETTERS_FIELDS_MASK=email",
		"RULE_LETTERS_DEAD_LETTER_TOPIC=dead.{name}"}
}

// writeDeadLetter writes a message that names no topic.
func (s *soak) writeDeadLetter() {
	s.note("write a message that cannot be routed")
	s.deadLetters++
	s.scene().put("letters", bson.M{"_id": s.deadLetters, "email": soakSecret})
}

func (s *soak) checkDeadLetters() {
	s.Reader("dead."+s.Name).Until("every dead letter has come", func(records []harness.Record) error {
		for id := 1; id <= s.deadLetters; id++ {
			if !slices.ContainsFunc(records, func(r harness.Record) bool { return string(r.Key) == strconv.Itoa(id) }) {
				return fmt.Errorf("%d is not among %v", id, records)
			}
		}
		return nil
	})
	s.scene().holdsNo(soakSecret, "dead."+s.Name)
}
