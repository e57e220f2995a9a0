package broker

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"
)

const (
	// DefaultMaxBytes is the max.message.bytes of a broker that does not set it.
	DefaultMaxBytes = 1<<20 + 12

	maxBytesConfig = "max.message.bytes"
	cleanupConfig  = "cleanup.policy"
)

// Topic is what the cluster says of a topic.
type Topic struct {
	Name       string
	ID         string // changes when the topic is created again; "" where the broker has no topic ids
	Partitions int
	// MaxBytes is max.message.bytes, or DefaultMaxBytes when that may not be read.
	// It is less where a request cannot hold so much.
	MaxBytes      int
	CleanupPolicy string // "" when it may not be read
	New           bool   // Ensure found it missing
	Err           error  // why the topic cannot be used, with the remedy
}

// Describe asks the cluster about topics, and returns them in order. It creates none.
func (c *Client) Describe(ctx context.Context, names ...string) ([]Topic, error) {
	var topics []Topic
	if err := Retry(ctx, func() (err error) { topics, err = c.describe(ctx, names); return err }); err != nil {
		return nil, fmt.Errorf("describe topics: %w", err)
	}
	return topics, nil
}

// Lookup is Describe in one request, without MaxBytes and CleanupPolicy.
func (c *Client) Lookup(ctx context.Context, names ...string) ([]Topic, error) {
	var topics []Topic
	if err := Retry(ctx, func() (err error) { topics, err = c.lookup(ctx, names); return err }); err != nil {
		return nil, fmt.Errorf("look up topics: %w", err)
	}
	return topics, nil
}

func (c *Client) lookup(ctx context.Context, names []string) ([]Topic, error) {
	if len(names) == 0 {
		return nil, nil
	}
	view, err := c.metadata(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return nil, err
	}
	topics := make([]Topic, len(names))
	for i, name := range names {
		found := view.topics[name]
		topics[i] = Topic{Name: name, ID: found.id, Partitions: len(found.Partitions)}
		switch kafka.Error(found.ErrorCode) {
		case 0:
		case kafka.UnknownTopicOrPartition:
			topics[i].Err = missingTopic(name)
		case kafka.TopicAuthorizationFailed:
			topics[i].Err = hiddenTopic(name)
		case kafka.InvalidTopic:
			topics[i].Err = fmt.Errorf("%q is not a legal topic name: use up to 249 letters, digits, dots, dashes and underscores", name)
		default:
			return nil, fmt.Errorf("topic %q: %w", name, Fault(found.ErrorCode, ""))
		}
	}
	return topics, nil
}

func (c *Client) describe(ctx context.Context, names []string) ([]Topic, error) {
	topics, err := c.lookup(ctx, names)
	if err != nil {
		return nil, err
	}
	var existing []string
	for _, topic := range topics {
		if topic.Err == nil {
			existing = append(existing, topic.Name)
		}
	}
	configs, err := c.configs(ctx, existing, []string{maxBytesConfig, cleanupConfig})
	if err != nil {
		return nil, err
	}
	for i, topic := range topics {
		maxBytes, err := strconv.Atoi(configs[topic.Name][maxBytesConfig].Value)
		if err != nil {
			maxBytes = DefaultMaxBytes
		}
		topics[i].MaxBytes = min(maxBytes, c.RequestLimits().Target)
		topics[i].CleanupPolicy = configs[topic.Name][cleanupConfig].Value
	}
	return topics, nil
}
