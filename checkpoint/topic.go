package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"tailrace/internal/broker"
)

// A broker compacts only the segments that it has closed, which by default is after 1 GiB or a week.
const (
	segmentBytes  = "segment.bytes"
	segmentMillis = "segment.ms"
	compactionLag = "max.compaction.lag.ms"

	hour = 3_600_000 // milliseconds
)

// promptCompaction has the settings that each close segments early, the best first.
// Hosted clusters refuse some of them, or have higher minimums.
var promptCompaction = []struct {
	name  string
	value int64
}{{segmentBytes, 8 << 20}, {segmentMillis, 4 * hour}, {compactionLag, 6 * hour}, {segmentBytes, 50 << 20}, {segmentMillis, 24 * hour}}

// Prepare refuses a cluster without transactions, creates the topic if it is missing, checks that
// it keeps the latest record of every key for ever, and has it compacted as soon as the cluster allows.
func (s *Store) Prepare(ctx context.Context) error {
	if err := s.client.CheckCluster(ctx, s.planID); err != nil {
		return err
	}
	topic, err := s.ensure(ctx)
	if err != nil {
		return fmt.Errorf("create the checkpoint topic: %w", err)
	}
	if err := CheckTopic(topic); err != nil || topic.New {
		return err
	}
	_, _ = HastenCompaction(ctx, s.client, topic.Name, false) // the topic works without, and doctor tells of a refusal
	return nil
}

func (s *Store) ensure(ctx context.Context) (broker.Topic, error) {
	spec := broker.TopicSpec{Name: s.topic.Name, Partitions: 1, Replicas: s.Replicas, Compacted: true}
	for attempt := 0; ; attempt++ {
		spec.Config = broker.TopicConfig{}
		maps.Copy(spec.Config, s.Config)
		if attempt < len(promptCompaction) {
			spec.Config[promptCompaction[attempt].name] = strconv.FormatInt(promptCompaction[attempt].value, 10)
		}
		topics, err := s.client.Ensure(ctx, spec)
		if err != nil {
			return broker.Topic{}, err
		}
		if topics[0].Err == nil || errors.Is(topics[0].Err, broker.ErrDenied) || attempt == len(promptCompaction) {
			return topics[0], nil
		}
	}
}

// HastenCompaction gives an existing topic a setting that closes its segments
// early, unless it has one, and returns that. It overrides no value that is set
// on the topic. With validateOnly it changes nothing. An error says why the topic is compacted late.
func HastenCompaction(ctx context.Context, client *broker.Client, topic string, validateOnly bool) (broker.TopicConfig, error) {
	configs, err := client.Configs(ctx, []string{topic}, []string{segmentBytes, segmentMillis, compactionLag})
	if err != nil {
		return nil, err
	}
	for _, wanted := range promptCompaction {
		if value, err := strconv.ParseInt(configs[topic][wanted.name].Value, 10, 64); err == nil && value > 0 && value <= wanted.value {
			return nil, nil
		}
	}
	refusal := errors.New("the topic has higher values of its own")
	for _, wanted := range promptCompaction {
		if configs[topic][wanted.name].Explicit {
			continue
		}
		config := broker.TopicConfig{wanted.name: strconv.FormatInt(wanted.value, 10)}
		refusal = client.AlterConfig(ctx, topic, config, validateOnly)
		if refusal == nil {
			return config, nil
		}
		if errors.Is(refusal, broker.ErrDenied) || errors.Is(refusal, broker.ErrUnanswered) {
			break
		}
	}
	return nil, refusal
}

// CheckTopic returns why a topic cannot hold checkpoints, if it cannot.
func CheckTopic(topic broker.Topic) error {
	switch {
	case topic.Err != nil:
		return fmt.Errorf("%w: %w", ErrUnusable, topic.Err)
	case topic.CleanupPolicy == "":
		return fmt.Errorf("%w: the settings of topic %s cannot be read: grant the ACL DescribeConfigs on it", ErrUnusable, topic.Name)
	case topic.CleanupPolicy != "compact":
		return fmt.Errorf("%w: topic %s has cleanup.policy=%s, under which Kafka deletes positions; fix it with: "+
			"kafka-configs.sh --bootstrap-server BROKER --alter --entity-type topics --entity-name %[2]s --add-config cleanup.policy=compact",
			ErrUnusable, topic.Name, topic.CleanupPolicy)
	}
	return nil
}

// Exists reports whether the topic exists, for commands that create nothing.
func (s *Store) Exists(ctx context.Context) (bool, error) {
	topics, err := s.client.Lookup(ctx, s.topic.Name)
	if err != nil || errors.Is(topics[0].Err, broker.ErrNoTopic) {
		return false, err
	}
	return true, topics[0].Err
}
