package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// largestDocument is MongoDB's limit. Its JSON, or an event with two images, can be larger still.
const largestDocument = 16 << 20

// topic is one that the bridge will write to.
type topic struct {
	broker.Topic
	layout    metadata.ResponseTopic
	spec      broker.TopicSpec // what the settings ask for
	profile   *plan.Profile    // nil for the checkpoint, audit, heartbeat, transaction and dead letter topics
	namespace change.Namespace // the first collection that has it
	// fallback is the name that the bridge takes if this one collides.
	fallback string
}

func (t topic) missing() bool { return errors.Is(t.Err, broker.ErrNoTopic) }

func (t topic) folds() bool { return t.profile != nil && t.profile.Format.Traits().Folds }

// wantedTopics has the checkpoint topic first.
func (e *checker) wantedTopics() []topic {
	topics := []topic{{spec: e.settings.CheckpointSpec()}}
	if e.settings.Audit() != "" {
		topics = append(topics, topic{spec: e.settings.AuditSpec()})
	}
	if beats := e.settings.Heartbeats(); beats.Format.HeartbeatInterval() > 0 {
		topics = append(topics, topic{spec: e.settings.HeartbeatSpec(beats.Format.HeartbeatName(e.settings.Name))})
	}
	for _, spec := range e.settings.TransactionSpecs() {
		topics = append(topics, topic{spec: spec})
	}
	for _, name := range e.settings.DeadLetterTopics(e.inventory().names) {
		topics = append(topics, topic{spec: e.settings.DeadLetterSpec(name)})
	}
	seen := map[string]bool{}
	for _, namespace := range e.inventory().names {
		profile := e.settings.For(namespace)
		name, fallback := profile.Format.Topic(profile.Topic, e.settings.Name, namespace)
		if !seen[name] && !profile.Format.Traits().Routed {
			seen[name] = true
			topics = append(topics, topic{spec: profile.TopicSpec(name), profile: profile, namespace: namespace, fallback: fallback})
		}
	}
	for i := range topics {
		topics[i].Name = topics[i].spec.Name
	}
	return topics
}

func (e *checker) readTopics(ctx context.Context) ([]topic, error) {
	c, _ := e.cluster()
	topics := e.wantedTopics()
	names := topicsWhere(topics, func(topic) bool { return true })
	described, err := e.kafka.Describe(ctx, names...)
	if err != nil {
		return nil, explained(ctx, err)
	}
	reply, err := broker.Call[*metadata.Response](ctx, e.kafka, c.seed, &metadata.Request{TopicNames: names, IncludeTopicAuthorizedOperations: true}, 0)
	if err != nil {
		return nil, explained(ctx, err)
	}
	layouts := map[string]metadata.ResponseTopic{}
	for _, layout := range reply.Topics {
		layouts[layout.Name] = layout
	}
	for i, name := range names {
		topics[i].Topic = described[i]
		topics[i].layout = layouts[name]
	}
	return topics, nil
}

func (e *checker) withTopics(run func(context.Context, cluster, []topic) findings) func(context.Context) findings {
	return e.connected(func(ctx context.Context, c cluster) findings {
		topics, err := e.topics()
		if err != nil {
			return unchecked(err)
		}
		return run(ctx, c, topics)
	})
}

func topicsWhere(topics []topic, test func(topic) bool) (names []string) {
	for _, t := range topics {
		if test(t) {
			names = append(names, t.Name)
		}
	}
	return names
}

func (c cluster) alter(config string) func(string) string {
	return func(topic string) string {
		return fmt.Sprintf("kafka-configs.sh --bootstrap-server %s --alter --entity-type topics --entity-name %s --add-config %s", c.seed, topic, config)
	}
}

func checkCheckpointTopic(_ context.Context, c cluster, topics []topic) findings {
	t := topics[0]
	if t.missing() {
		return ok(t.Name + " will be created")
	}
	if err := checkpoint.CheckTopic(t.Topic); err != nil {
		return found(Fault, strings.Replace(err.Error(), "BROKER", c.seed, 1), "")
	}
	replicas := t.replicas()
	has := fmt.Sprintf("%s is compacted, and has %s", t.Name, plural(replicas, "replica"))
	if wanted := c.wantedReplicas(t); replicas < wanted {
		return found(Warning, has+", so the loss of a broker can stop the bridge or lose its positions", fmt.Sprintf("give it %d with kafka-reassign-partitions.sh", wanted))
	}
	return ok(has)
}

func checkTopics(_ context.Context, c cluster, topics []topic) (all findings) {
	leaderless := func(p metadata.ResponsePartition) bool { return p.LeaderID < 0 }
	all.about(topicsWhere(topics, func(t topic) bool { return slices.ContainsFunc(t.layout.Partitions, leaderless) }),
		Fault, "a partition of %s has no leader", always("start the brokers that hold it"))
	all.about(topicsWhere(topics, func(t topic) bool { return t.missing() && t.spec.Replicas > c.size() }),
		Fault, "%s cannot be created with more replicas than there are brokers", always(fmt.Sprintf("set TAILRACE_TOPIC_REPLICAS=%d", c.size())))
	all.about(topicsWhere(topics, func(t topic) bool { return t.folds() && strings.Contains(t.CleanupPolicy, "delete") }),
		Warning, "Kafka deletes old records of %s, which then no longer holds every document", c.alter("cleanup.policy=compact"))
	all.about(topicsWhere(topics, func(t topic) bool { return errors.Is(t.Err, broker.ErrDenied) }),
		Unchecked, "this user may not see %s", always(""))
	missing := len(topicsWhere(topics, topic.missing))
	return all.or(fmt.Sprintf("%d in place, %d to be created", len(topics)-missing, missing))
}

func (e *checker) checkSizes(_ context.Context, c cluster, topics []topic) (all findings) {
	mayPark := func(t topic) bool {
		return t.profile != nil && t.profile.OnOversize == plan.OversizeStop && !t.profile.HasDeadLetters() &&
			!t.profile.Format.Traits().KeyOnly
	}
	bounded := func(t topic) bool { return t.Err == nil && mayPark(t) }
	room := e.kafka.RequestLimits().Target
	if room < largestDocument && slices.ContainsFunc(topics, mayPark) {
		all = found(Warning, "TAILRACE_KAFKA_MAX_REQUEST is below the 16 MiB that a document can have, and a record that does not fit parks its collection",
			"set TAILRACE_ON_OVERSIZE=reference")
	}
	all.about(topicsWhere(topics, func(t topic) bool {
		return bounded(t) && t.CleanupPolicy != "" && t.MaxBytes < min(largestDocument, room)
	}),
		Warning, "max.message.bytes of %s is below the 16 MiB that a document can have, and a record that does not fit parks its collection",
		func(first string) string {
			return c.alter(fmt.Sprint("max.message.bytes=", broker.LargestMessage))(first) + "; or set TAILRACE_ON_OVERSIZE=reference"
		})
	all.about(topicsWhere(topics, func(t topic) bool { return bounded(t) && t.CleanupPolicy == "" || errors.Is(t.Err, broker.ErrDenied) }),
		Unchecked, "this user may not read the settings of %s", always("grant it the ACL DescribeConfigs on them"))
	return all.or("no existing topic is too small for a document")
}

// checkCollisions finds the names that Kafka will refuse, because it holds . and _ to be alike.
func checkCollisions(_ context.Context, c cluster, topics []topic) (all findings) {
	folded := func(name string) string { return strings.ReplaceAll(name, ".", "_") }
	taken := map[string]string{}
	for _, existing := range c.Topics {
		taken[folded(existing.Name)] = existing.Name
	}
	var own, moved []string
	for _, t := range topics {
		switch other, collides := taken[folded(t.Name)]; {
		case !collides:
			taken[folded(t.Name)] = t.Name
		case other == t.Name:
		case t.profile == nil:
			own = append(own, t.Name+" collides with "+other)
		default:
			moved = append(moved, fmt.Sprintf("%s collides with %s and becomes %s", t.Name, other, t.fallback))
		}
	}
	const why = "Kafka holds . and _ to be alike: %s"
	all.about(own, Fault, why, always("change the setting that names it: TAILRACE_CHECKPOINT_TOPIC, TAILRACE_AUDIT_TOPIC, TAILRACE_DEAD_LETTER_TOPIC or TAILRACE_TRANSACTION_TOPIC"))
	all.about(moved, Warning, why, always("subscribe to that name, or choose another with TAILRACE_TOPIC"))
	return all.or("none collides")
}
