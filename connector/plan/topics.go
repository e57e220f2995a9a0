package plan

import (
	"errors"
	"maps"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/setting"
)

const cleanupPolicy = "cleanup.policy"

// TopicSpec says how to create a topic for the profile's collections.
func (p *Profile) TopicSpec(name string) broker.TopicSpec {
	return broker.TopicSpec{Name: name, Partitions: int(p.Partitions), Replicas: int(p.Replicas), Compacted: p.Format.Traits().Folds, Config: p.TopicConfig}
}

// HeartbeatSpec says how to create the heartbeat topic.
func (s Settings) HeartbeatSpec(name string) broker.TopicSpec {
	spec := s.Heartbeats().TopicSpec(name)
	spec.Compacted = false
	spec.Config = maps.Clone(spec.Config)
	delete(spec.Config, cleanupPolicy)
	return spec
}

// AuditSpec says how to create the audit topic. It keeps its records as long as the data topics do, and is never compacted.
func (s Settings) AuditSpec() broker.TopicSpec {
	general := s.For(change.Namespace{})
	config := maps.Clone(general.TopicConfig)
	delete(config, cleanupPolicy)
	return broker.TopicSpec{Name: s.Audit(), Partitions: 1, Replicas: int(general.Replicas), Config: config}
}

// CheckpointSpec has what the settings say of the checkpoint topic.
func (s Settings) CheckpointSpec() broker.TopicSpec {
	if len(s.Profiles) == 0 {
		return broker.TopicSpec{Name: s.CheckpointTopic}
	}
	general := s.For(change.Namespace{})
	return broker.TopicSpec{Name: s.CheckpointTopic, Replicas: int(general.Replicas), Config: general.TopicConfig.Durability()}
}

func (c *CollectionSettings) checkTopicConfig() error {
	if policy := c.TopicConfig[cleanupPolicy]; c.Format.Traits().Folds && policy != "" && policy != "compact" {
		return setting.Invalid("TOPIC_CONFIG", errors.New("a document topic must keep the latest record of every key: leave cleanup.policy out, or set it to compact"))
	}
	return nil
}
