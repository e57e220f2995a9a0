package plan

import (
	"errors"
	"path"
	"slices"
	"strings"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/setting"
)

// HasDeadLetters reports whether an event that fails goes to a topic, and does not park its collection.
func (c *CollectionSettings) HasDeadLetters() bool {
	return c.DeadLetterTopic != "" && !strings.EqualFold(c.DeadLetterTopic, "off")
}

// DeadLetterTopicOf returns the topic for a collection's dead letters, or "" if it has none.
func (s Settings) DeadLetterTopicOf(namespace change.Namespace) string {
	profile := s.For(namespace)
	if !profile.HasDeadLetters() {
		return ""
	}
	name, _ := profile.Format.UntransformedTopic(profile.DeadLetterTopic, s.Name, namespace)
	return name
}

// DeadLetterTopics returns, in order, those of some collections and those that no collection's name is part of.
func (s Settings) DeadLetterTopics(collections []change.Namespace) (topics []string) {
	for _, namespace := range collections {
		topics = append(topics, s.DeadLetterTopicOf(namespace))
	}
	for i := range s.Profiles {
		topics = append(topics, s.Profiles[i].deadLetterPattern(s.Name))
	}
	return union(slices.DeleteFunc(topics, func(topic string) bool { return topic == "" || strings.Contains(topic, "*") }))
}

// DeadLetterSpec says how to create a topic for dead letters, which is like the audit topic.
func (s Settings) DeadLetterSpec(name string) broker.TopicSpec {
	spec := s.AuditSpec()
	spec.Name = name
	return spec
}

// deadLetterPattern returns the topic with a * for the database and the collection, or "" if there is none.
func (c *CollectionSettings) deadLetterPattern(connector string) string {
	if !c.HasDeadLetters() {
		return ""
	}
	return strings.NewReplacer("{name}", connector, "{db}", "*", "{collection}", "*").Replace(c.DeadLetterTopic)
}

// mayTakeDeadLetters reports whether a topic is that of any collection with these settings, present or future.
func (c *CollectionSettings) mayTakeDeadLetters(connector, topic string) bool {
	matches, _ := path.Match(c.deadLetterPattern(connector), topic)
	return matches && topic != ""
}

func (s Settings) takesDeadLetters(topic string) bool {
	return slices.ContainsFunc(s.Profiles, func(p Profile) bool { return p.mayTakeDeadLetters(s.Name, topic) })
}

func (c *CollectionSettings) checkDeadLetterTopic(whole Settings) error {
	switch {
	case !c.HasDeadLetters():
	case strings.Contains(c.DeadLetterTopic, "*") || !legalName.MatchString(strings.ReplaceAll(c.deadLetterPattern(whole.Name), "*", "a")):
		return setting.Invalid("DEAD_LETTER_TOPIC", errors.New("use up to 200 letters, digits, dots, dashes and underscores and {name}, {db} and {collection}, or off"))
	case c.mayTakeDeadLetters(whole.Name, whole.Audit()) || c.mayTakeDeadLetters(whole.Name, whole.CheckpointTopic):
		return setting.Invalid("DEAD_LETTER_TOPIC", errors.New("it could name the audit topic or the checkpoint topic: end it in .dead-letters, for example"))
	}
	return nil
}
