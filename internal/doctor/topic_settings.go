package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
)

// replicas returns those of the partition that has the fewest, or 0 for a topic that is missing.
func (t topic) replicas() (fewest int) {
	for _, partition := range t.layout.Partitions {
		fewest = min(cmp.Or(fewest, len(partition.ReplicaNodes)), len(partition.ReplicaNodes))
	}
	return fewest
}

// size counts the brokers, with those that are down and hold a replica.
func (c cluster) size() int {
	holders := map[int32]bool{}
	for _, t := range c.Topics {
		for _, partition := range t.Partitions {
			for _, id := range partition.ReplicaNodes {
				holders[id] = true
			}
		}
	}
	for _, n := range c.nodes {
		holders[n.id] = true
	}
	return len(holders)
}

func (c cluster) wantedReplicas(t topic) int { return min(cmp.Or(t.spec.Replicas, 3), c.size()) }

// checkReplicas leaves the checkpoint topic, which comes first, to its own check.
func checkReplicas(_ context.Context, c cluster, topics []topic) (all findings) {
	var few []string
	for _, t := range topics[1:] {
		if wanted := c.wantedReplicas(t); t.replicas() > 0 && t.replicas() < wanted {
			few = append(few, fmt.Sprintf("%s has %d of %d", t.Name, t.replicas(), wanted))
		}
	}
	all.about(few, Warning, "with too few replicas, the loss of a broker can stop the bridge or lose records: %s",
		always("add replicas with kafka-reassign-partitions.sh, or set TAILRACE_TOPIC_REPLICAS if fewer are intended"))
	return all.or("no existing topic has too few")
}

func (e *checker) checkCompaction(ctx context.Context, c cluster, topics []topic) findings {
	t := topics[0]
	if t.Err != nil || t.CleanupPolicy != "compact" { // the topic's own check has the word
		return nil
	}
	config, refusal := checkpoint.HastenCompaction(ctx, e.kafka, t.Name, true)
	switch {
	case refusal != nil && ctx.Err() != nil:
		return unchecked(context.Cause(ctx))
	case refusal != nil:
		return found(Warning, fmt.Sprintf("Kafka compacts %s only when it closes a segment, which is seldom, and the bridge cannot change that: %v", t.Name, refusal),
			c.alter("segment.ms=14400000")(t.Name)+"; where the host forbids it, the topic costs storage but starts stay quick")
	case config != nil:
		return ok(fmt.Sprintf("the next start gives %s %s, so that it is compacted sooner", t.Name, config))
	}
	return ok(t.Name + " closes its segments early, so it stays small")
}

// checkTopicConfig finds the topics that TOPIC_CONFIG does not reach because they exist, and the values that the cluster refuses.
func (e *checker) checkTopicConfig(ctx context.Context, c cluster, topics []topic) (all findings) {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t topic) bool { return len(t.spec.Config) == 0 })
	if len(topics) == 0 {
		return nil
	}
	actual, err := e.kafka.Configs(ctx, topicsWhere(topics, func(t topic) bool { return t.Err == nil }), nil)
	if err != nil {
		return unchecked(explained(ctx, err))
	}
	tried, differing := map[string]bool{}, map[string][]string{} // by settings
	for _, t := range topics {
		if wanted := t.spec.Config.String(); t.missing() && !tried[wanted] {
			tried[wanted] = true
			all = append(all, e.tryTopicConfig(ctx, t)...)
		} else if unmet := unmetSettings(t.spec.Config, actual[t.Name]); unmet != "" {
			differing[unmet] = append(differing[unmet], t.Name)
		}
	}
	for _, unmet := range slices.Sorted(maps.Keys(differing)) {
		all.about(differing[unmet], Warning, "TAILRACE_TOPIC_CONFIG is for new topics, and %s lacks "+unmet, c.alter(unmet))
	}
	all.about(topicsWhere(topics, func(t topic) bool { return t.Err == nil && len(actual[t.Name]) == 0 }),
		Unchecked, "this user may not read the settings of %s", always("grant it the ACL DescribeConfigs on them"))
	return all.or("the topics have, or will get, those of TAILRACE_TOPIC_CONFIG")
}

func (e *checker) tryTopicConfig(ctx context.Context, t topic) findings {
	refusal, err := e.kafka.CheckConfig(ctx, t.spec)
	switch {
	case err != nil:
		return unchecked(explained(ctx, err))
	case refusal != nil:
		return found(Fault, fmt.Sprintf("%s cannot be created with %s: %v", t.Name, t.spec.Config, refusal), "change TAILRACE_TOPIC_CONFIG")
	}
	return nil
}

// unmetSettings returns the wanted settings for which a topic has another value, or "" if its own cannot be read.
func unmetSettings(wanted broker.TopicConfig, actual map[string]broker.ConfigValue) string {
	unmet := maps.Clone(wanted)
	maps.DeleteFunc(unmet, func(name, value string) bool { return len(actual) == 0 || strings.EqualFold(actual[name].Value, value) })
	return unmet.String()
}
