package broker

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
)

// absenceGrace is how long a partition must be missing before it counts as
// deleted. Brokers learn of a new topic one by one.
const absenceGrace = 3 * time.Second

// routes remembers the leaders of partitions until a caller finds them wrong.
type routes struct {
	mu     sync.Mutex
	topics map[string]route
	stale  map[string]bool // to be asked for with the next refresh
}

type route struct {
	leaders []string    // addresses by partition; "" during an election
	code    kafka.Error // of the topic as a whole
	since   time.Time   // when the topic was first seen with this many partitions
}

// Leader makes one attempt to find the address of a partition's leader. Its
// error is Terminal when the topic is gone or hidden.
func (c *Client) Leader(ctx context.Context, topic string, partition int) (string, error) {
	leader, refresh := c.routes.cached(topic, partition)
	if leader != "" {
		return leader, nil
	}
	if _, err := c.metadata(ctx, refresh); err != nil {
		return "", err
	}
	return c.routes.latest(topic).leader(topic, partition)
}

// Reroute makes the next Leader for a topic ask the cluster.
func (c *Client) Reroute(topic string) {
	c.routes.mu.Lock()
	defer c.routes.mu.Unlock()
	if c.routes.stale == nil {
		c.routes.stale = map[string]bool{}
	}
	c.routes.stale[topic] = true
}

// cached returns a leader, or else the topics to ask for: all stale ones at
// once, because a broker's death moves many.
func (r *routes) cached(topic string, partition int) (leader string, refresh []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if leaders := r.topics[topic].leaders; !r.stale[topic] && partition < len(leaders) && leaders[partition] != "" {
		return leaders[partition], nil
	}
	refresh = []string{topic}
	for name := range r.stale {
		if name != topic {
			refresh = append(refresh, name)
		}
	}
	return "", refresh
}

func (r *routes) latest(topic string) route {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.topics[topic]
}

func (r *routes) learn(view clusterMetadata) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.topics == nil {
		r.topics = map[string]route{}
	}
	for name, topic := range view.topics {
		fresh := route{leaders: make([]string, len(topic.Partitions)), code: kafka.Error(topic.ErrorCode), since: time.Now()}
		for _, partition := range topic.Partitions {
			if index := int(partition.PartitionIndex); index >= 0 && index < len(fresh.leaders) {
				fresh.leaders[index] = view.brokers[partition.LeaderID]
			}
		}
		if old, known := r.topics[name]; known && len(old.leaders) == len(fresh.leaders) {
			fresh.since = old.since
		}
		r.topics[name] = fresh
		delete(r.stale, name)
	}
}

func (r route) leader(topic string, partition int) (string, error) {
	exists := partition < len(r.leaders)
	switch {
	case exists && r.leaders[partition] != "":
		return r.leaders[partition], nil
	case r.code == kafka.TopicAuthorizationFailed:
		return "", hiddenTopic(topic)
	case exists || r.code == kafka.LeaderNotAvailable || time.Since(r.since) < absenceGrace:
		return "", Routine(fmt.Errorf("partition %d of topic %q has no leader", partition, topic))
	case len(r.leaders) > 0:
		return "", fmt.Errorf("%w as there was: %q has been created again without partition %d", ErrNoTopic, topic, partition)
	default:
		return "", missingTopic(topic)
	}
}

func missingTopic(name string) error {
	return fmt.Errorf("%w: %q was deleted or never created", ErrNoTopic, name)
}

// hiddenTopic is for a topic that may not even be described, which either ACL implies.
func hiddenTopic(name string) error {
	return Denied("Write (or Read, to consume)", "topic", name)
}
