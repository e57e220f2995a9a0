package broker

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
)

const topicListLifetime = 2 * time.Second

// topicList remembers the partition count of every topic for a moment.
type topicList struct {
	mu     sync.Mutex
	counts map[string]int
	read   time.Time
}

// PartitionCounts returns the partition count of each topic that this user may
// see, as of two seconds ago at most. In a large cluster that is a large reply:
// a caller that knows its topics uses Lookup.
func (c *Client) PartitionCounts(ctx context.Context) (map[string]int, error) {
	c.topicList.mu.Lock()
	counts, read := c.topicList.counts, c.topicList.read
	c.topicList.mu.Unlock()
	if time.Since(read) < topicListLifetime {
		return maps.Clone(counts), nil
	}
	var view clusterMetadata
	if err := Retry(ctx, func() (err error) { view, err = c.metadata(ctx, nil); return err }); err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	counts = make(map[string]int, len(view.topics))
	for name, topic := range view.topics {
		if !topic.IsInternal && len(topic.Partitions) > 0 {
			counts[name] = len(topic.Partitions)
		}
	}
	c.topicList.mu.Lock()
	defer c.topicList.mu.Unlock()
	c.topicList.counts = counts
	c.topicList.read = time.Now()
	return maps.Clone(counts), nil
}

// TopicID returns what tells a topic from an earlier one of its name, whose
// offsets mean nothing in it. It is "" where the broker has no topic ids.
func (c *Client) TopicID(ctx context.Context, topic string) (id string, err error) {
	err = Retry(ctx, func() error {
		view, err := c.metadata(ctx, []string{topic})
		if err != nil {
			return err
		}
		found := view.topics[topic]
		if kafka.Error(found.ErrorCode) == kafka.UnknownTopicOrPartition {
			return stopIfTerminal(ErrNoTopic)
		}
		id = found.id
		return Fault(found.ErrorCode, "")
	})
	if err != nil {
		return "", fmt.Errorf("read the id of topic %q: %w", topic, err)
	}
	return id, nil
}
