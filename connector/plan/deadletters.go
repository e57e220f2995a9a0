package plan

import (
	"errors"
	"slices"
	"strings"

	"tailrace/internal/broker"
	"tailrace/internal/setting"
)

// DeadLetterTopicOf returns the topic for a profile's dead letters, or "" if it has none.
func (s Settings) DeadLetterTopicOf(c *CollectionSettings) string {
	if strings.EqualFold(c.DeadLetterTopic, "off") {
		return ""
	}
	return strings.ReplaceAll(c.DeadLetterTopic, "{name}", s.Name)
}

// DeadLetterTopics returns those of all profiles, in order.
func (s Settings) DeadLetterTopics() (topics []string) {
	for i := range s.Profiles {
		if topic := s.DeadLetterTopicOf(&s.Profiles[i].CollectionSettings); topic != "" {
			topics = union(topics, []string{topic})
		}
	}
	return topics
}

// DeadLetterSpec says how to create a topic for dead letters, which is like the audit topic.
func (s Settings) DeadLetterSpec(name string) broker.TopicSpec {
	spec := s.AuditSpec()
	spec.Name = name
	return spec
}

func (s Settings) takesDeadLetters(topic string) bool {
	return slices.Contains(s.DeadLetterTopics(), topic)
}

func (c *CollectionSettings) checkDeadLetterTopic(whole Settings) error {
	switch topic := whole.DeadLetterTopicOf(c); {
	case topic == "":
	case !legalName.MatchString(topic):
		return setting.Invalid("DEAD_LETTER_TOPIC", errors.New("use up to 200 letters, digits, dots, dashes and underscores and {name}, or off"))
	case topic == whole.Audit() || topic == whole.CheckpointTopic:
		return setting.Invalid("DEAD_LETTER_TOPIC", errors.New("it cannot be the audit topic or the checkpoint topic"))
	}
	return nil
}
