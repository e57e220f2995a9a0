package migrate

import (
	"slices"
	"strings"
)

// tolerance gives the events that the connector would skip a dead-letter topic, so that they park nothing.
// Each option is Connect's or the connector's own, and covers other steps than the others.
func (t *translation) tolerance(options ...string) {
	var skipping string
	for _, option := range options {
		if slices.Contains([]string{"all", "warn", "skip", "ignore"}, strings.ToLower(t.left[option])) {
			skipping = option
			t.take(option)
		}
	}
	if skipping != "" {
		t.set(skipping, "DEAD_LETTER_TOPIC", "{name}.dead-letters")
		t.check(skipping, "an event that cannot be published goes to the topic %s.dead-letters, which needs the ACLs of a data topic", t.variable("NAME").Value)
	}
	for _, option := range options {
		t.takeKnown(option)
	}
}
