package broker

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
)

const (
	// DefaultMaxBytes is the max.message.bytes of a broker that does not set it.
	DefaultMaxBytes = 1<<20 + 12

	maxBytesConfig = "max.message.bytes"
	cleanupConfig  = "cleanup.policy"
)

// Topic is what the cluster says of a topic.
type Topic struct {
	Name          string
	Partitions    int
	MaxBytes      int    // max.message.bytes; DefaultMaxBytes when it may not be read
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

func (c *Client) describe(ctx context.Context, names []string) ([]Topic, error) {
	if len(names) == 0 {
		return nil, nil
	}
	view, err := c.layout(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return nil, err
	}
	topics := make([]Topic, len(names))
	for i, name := range names {
		found := view.topics[name]
		topics[i] = Topic{Name: name, Partitions: len(found.Partitions), MaxBytes: DefaultMaxBytes}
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
	return topics, c.readConfigs(ctx, topics)
}

func (c *Client) readConfigs(ctx context.Context, topics []Topic) error {
	request := &describeconfigs.Request{}
	places := map[string][]*Topic{}
	for i, topic := range topics {
		if topic.Err != nil {
			continue
		}
		if places[topic.Name] == nil {
			request.Resources = append(request.Resources, describeconfigs.RequestResource{
				ResourceType: int8(kafka.ResourceTypeTopic), ResourceName: topic.Name, ConfigNames: []string{maxBytesConfig, cleanupConfig},
			})
		}
		places[topic.Name] = append(places[topic.Name], &topics[i])
	}
	if len(places) == 0 {
		return nil
	}
	reply, err := Call[*describeconfigs.Response](ctx, c, c.AnyBroker(), request, 0)
	if err != nil {
		return err
	}
	for _, resource := range reply.Resources {
		if kafka.Error(resource.ErrorCode) == kafka.UnknownTopicOrPartition { // this broker lags behind the other
			return fmt.Errorf("topic %q: %w", resource.ResourceName, Fault(resource.ErrorCode, ""))
		}
		for _, topic := range places[resource.ResourceName] {
			topic.configure(resource.ConfigEntries)
		}
	}
	return nil
}

func (t *Topic) configure(entries []describeconfigs.ResponseConfigEntry) {
	for _, entry := range entries {
		switch entry.ConfigName {
		case cleanupConfig:
			t.CleanupPolicy = entry.ConfigValue
		case maxBytesConfig:
			if limit, err := strconv.Atoi(entry.ConfigValue); err == nil {
				t.MaxBytes = limit
			}
		}
	}
}
