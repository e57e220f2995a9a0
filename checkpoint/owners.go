package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// A document topic has one writer, since a purge tombstones every key that the
// writer's own snapshot lacks. Connectors that share a checkpoint topic see each
// other's claims there. Any other writer shows only by its records.

// TopicUser is another connector's collection that has, or has had, a topic.
type TopicUser struct {
	Connector string
	Namespace change.Namespace
	Record    Collection
}

// TopicUsers is in the order of their keys.
type TopicUsers []TopicUser

// Owns reports whether the collection has claimed a topic, and not merely an earlier one of that name.
func (c Collection) Owns(topic broker.Topic) bool {
	id, claimed := c.Owned[topic.Name]
	return claimed && id == topic.ID
}

func (c Collection) publishesTo(topic broker.Topic) bool {
	return c.Topic == topic.Name && (c.TopicID == "" || c.TopicID == topic.ID)
}

// Knows reports whether one of the connector's collections has, or has claimed, a topic of some name.
func (s State) Knows(topic string) bool {
	for _, record := range s.Collections {
		if _, claimed := record.Owned[topic]; claimed || record.Topic == topic {
			return true
		}
	}
	return false
}

// Check returns why a collection may not write to a topic, or nil. With alone
// set, it is to be the first of its connector there, and the only writer.
func (users TopicUsers) Check(namespace change.Namespace, topic broker.Topic, alone bool) error {
	for _, user := range users {
		if user.Record.Owns(topic) || alone && user.Record.publishesTo(topic) {
			return &TopicTakenError{namespace, topic.Name, fmt.Sprintf("belongs to the connector %s, for its collection %s", user.Connector, user.Namespace)}
		}
	}
	return nil
}

// NotEmpty refuses a topic for the records that it holds.
func NotEmpty(namespace change.Namespace, topic string) error {
	return &TopicTakenError{namespace, topic, "holds records that this connector did not write"}
}

// TopicTakenError refuses a topic that is another writer's.
type TopicTakenError struct {
	Namespace  change.Namespace
	Topic, Why string
}

func (e *TopicTakenError) Error() string {
	return fmt.Sprintf("topic %s %s, and a document topic has one writer: choose another TAILRACE_TOPIC, "+
		"or stop that writer and take the topic over with `tailrace checkpoints adopt %s`", e.Topic, e.Why, e.Namespace.ShellWord())
}

// TopicUsers returns the other connectors' collections that may have to do with some topics.
func (s *Store) TopicUsers(ctx context.Context, topics ...string) (TopicUsers, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, fmt.Errorf("read the checkpoint topic: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := map[string]TopicUser{}
	for key, e := range s.view.log.entries {
		connector, name, isCollection := strings.Cut(key, "/"+collectionKind+"/")
		// Most records name none of the topics, and are not worth decoding.
		mentions := func(topic string) bool { return bytes.Contains(e.value, []byte(topic)) }
		if !isCollection || strings.HasPrefix(key, s.view.prefix) || !slices.ContainsFunc(topics, mentions) {
			continue
		}
		user := TopicUser{Connector: connector}
		user.Namespace.Database, user.Namespace.Collection, _ = strings.Cut(name, ".")
		user.Record, _ = unmarshal[Collection](e.value) // its own connector reports one that is unreadable, and does not run
		found[key] = user
	}
	var users TopicUsers
	for _, key := range slices.Sorted(maps.Keys(found)) {
		users = append(users, found[key])
	}
	return users, nil
}
