package connector

import (
	"context"
	"errors"
	"fmt"
	"math"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/sink"
)

// route is the way from a collection to one of its topics.
type route struct {
	topic      *sink.Topic
	partitions int // those in use
	namespace  change.Namespace
	data       bool // its records count as the collection's

	tallied *delivery // the one that tally belongs to
	tally   *tally
}

func newRoute(topic broker.Topic) *route {
	return &route{topic: &sink.Topic{Name: topic.Name, MaxBytes: topic.MaxBytes}, partitions: topic.Partitions}
}

func (s *session) ensure(ctx context.Context, specs ...broker.TopicSpec) (topics []broker.Topic, err error) {
	if s.previewing() {
		for _, spec := range specs {
			topics = append(topics, broker.Topic{Name: spec.Name, Partitions: 1, MaxBytes: math.MaxInt32})
		}
		return topics, nil
	}
	defer s.monitor.reading.passed()
	return s.kafka.Ensure(s.monitor.reading.watching(ctx), specs...)
}

func (c *collection) topicSpec(name string) broker.TopicSpec {
	return broker.TopicSpec{Name: name, Partitions: int(c.profile.Partitions), Replicas: int(c.profile.Replicas), Compacted: c.traits.Folds}
}

// openTopics creates the collections' topics, and the audit topic, in one request.
func (s *session) openTopics(ctx context.Context, collections []*collection) error {
	users := s.topicUsers()
	var specs []broker.TopicSpec
	var waiting []*collection
	for _, c := range collections {
		if c.routes = map[string]*route{}; !c.traits.Routed {
			specs, waiting = append(specs, c.topicSpec(s.settings.topicOf(c.namespace, c.record))), append(waiting, c)
		}
	}
	audit := s.audit == nil && s.settings.Audit() != "" && !s.previewing()
	if audit {
		specs = append(specs, broker.TopicSpec{Name: s.settings.Audit(), Partitions: 1, Replicas: int(s.settings.For(change.Namespace{}).Replicas)})
	}
	if len(specs) == 0 {
		return nil
	}
	topics, err := s.ensure(ctx, specs...)
	if err != nil {
		return err
	}
	if audit {
		if err := topics[len(waiting)].Err; err != nil {
			return fmt.Errorf("open the audit topic (TAILRACE_AUDIT_TOPIC=off does without): %w", err)
		}
		s.audit = newRoute(topics[len(waiting)])
	}
	for i, c := range waiting {
		if err := s.parkOn(c, s.useTopic(ctx, c, topics[i], users), checkpoint.Park{}); err != nil {
			return err
		}
	}
	return nil
}

// topicUsers returns a watched collection for each topic that one has.
func (s *session) topicUsers() map[string]change.Namespace {
	state, _ := s.checkpoints.Latest()
	for namespace, c := range s.collections {
		state.Collections[namespace] = c.record
	}
	users := map[string]change.Namespace{}
	for namespace, record := range state.Collections {
		if record.Worker != "" && record.Topic != "" && s.settings.topicOf(namespace, record) == record.Topic {
			users[record.Topic] = namespace
		}
	}
	return users
}

// topicOf returns the topic that the settings give a collection with a record.
func (s Settings) topicOf(namespace change.Namespace, record checkpoint.Collection) string {
	profile := s.For(namespace)
	name, fallback := profile.Format.Topic(profile.Topic, s.Name, namespace)
	if record.Topic == fallback {
		return fallback
	}
	return name
}

func (s *session) useTopic(ctx context.Context, c *collection, topic broker.Topic, users map[string]change.Namespace) error {
	if errors.Is(topic.Err, broker.ErrCollides) {
		_, fallback := c.profile.Format.Topic(c.profile.Topic, s.settings.Name, c.namespace)
		topics, err := s.ensure(ctx, c.topicSpec(fallback))
		if err != nil {
			return err
		}
		s.log.Info("the topic's name collides with another's, as Kafka holds . and _ to be alike", "ns", c.namespace.String(), "topic", fallback)
		topic = topics[0]
	}
	other := users[topic.Name]
	if other == c.namespace {
		other = change.Namespace{}
	}
	if err := errors.Join(topic.Err, s.settings.checkTopic(c.namespace, topic.Name, other)); err != nil {
		return parkFor(checkpoint.BadTopic, err)
	}
	users[topic.Name] = c.namespace
	// A topic of another name, or one that was deleted, lacks what the old one was given.
	if c.record.Topic != "" && (c.record.Topic != topic.Name || topic.New) && c.profile.Snapshot != SnapshotNever {
		s.orderCopy(c)
	}
	if c.record.Topic != topic.Name || topic.New {
		c.record.Topic, c.record.Partitions = topic.Name, nil
		s.touch(c)
	}
	c.own = s.pin(c, topic)
	c.routes[""] = c.own
	return nil
}

// pin returns a route that spreads keys as they were first spread, unless
// TOPIC_PARTITIONS names the topic's new size.
func (s *session) pin(c *collection, topic broker.Topic) *route {
	used := c.record.Partitions[topic.Name]
	if used != topic.Partitions && (used == 0 || used > topic.Partitions || int(c.profile.Partitions) == topic.Partitions) {
		if used != 0 && c.traits.Folds { // keys move, and must leave their old partitions
			s.orderCopy(c)
		}
		if used = topic.Partitions; c.record.Partitions == nil {
			c.record.Partitions = map[string]int{}
		}
		c.record.Partitions[topic.Name] = used
		s.touch(c)
	}
	to := newRoute(topic)
	to.partitions, to.namespace, to.data = used, c.namespace, true
	return to
}

// routeTo returns the route to a topic that a record names.
func (s *session) routeTo(ctx context.Context, c *collection, name string) (*route, error) {
	if name == "" {
		return c.own, nil
	}
	if to := c.routes[name]; to != nil {
		return to, nil
	}
	if err := s.settings.checkTopic(c.namespace, name, change.Namespace{}); err != nil {
		return nil, parkFor(checkpoint.BadTopic, err)
	}
	topics, err := s.ensure(ctx, c.topicSpec(name))
	if err != nil {
		return nil, err
	}
	if topics[0].Err != nil {
		return nil, parkFor(checkpoint.BadTopic, topics[0].Err)
	}
	c.routes[name] = s.pin(c, topics[0])
	return c.routes[name], nil
}

// adviseOnPartitions tells of partitions that were added and stay unused.
func (s *session) adviseOnPartitions(counts map[string]int) {
	for _, c := range s.collections {
		advice := ""
		for topic, used := range c.record.Partitions {
			if counts[topic] > used {
				advice = max(advice, fmt.Sprintf("topic %s has %d partitions and keys stay in the first %d; "+
					"to use all, which moves keys, set TAILRACE_TOPIC_PARTITIONS=%[2]d and restart", topic, counts[topic], used))
			}
		}
		if advice != c.record.Advice {
			if c.record.Advice = advice; advice != "" {
				s.log.Warn(advice, "ns", c.namespace.String())
			}
			s.touch(c)
		}
	}
}
