package broker

import (
	"context"
	"errors"
	"fmt"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
)

// defaultReplicas is what a new topic gets, unless the cluster is smaller.
const defaultReplicas = 3

// checkClusterIsWhole returns a passing fault if a cluster that has refused so
// many replicas seems to have brokers down, rather than to be that small.
//
// A KRaft controller counts the brokers that are down too, so it refuses only
// until they have first registered. Other clusters count the live ones.
func (c *Client) checkClusterIsWhole(ctx context.Context, spec TopicSpec, refused int) error {
	view, err := c.metadata(ctx, []string{"__consumer_offsets", "__transaction_state"})
	if err != nil {
		return err
	}
	brokersDown := func(evidence string) error {
		return fmt.Errorf("topic %q waits for more brokers to hold its replicas: %d are up, and %s; "+
			"start the others, or set TAILRACE_TOPIC_REPLICAS=%[2]d", spec.Name, len(view.brokers), evidence)
	}
	for name, internal := range view.topics {
		if internal.replicas() >= refused && refused > len(view.brokers) {
			return brokersDown(fmt.Sprintf("%s has %d replicas", name, internal.replicas()))
		}
	}
	if spec.Replicas != 0 {
		return nil
	}
	trial := createtopics.RequestTopic{Name: spec.Name, NumPartitions: 1, ReplicationFactor: -1}
	results, err := c.createTopics(ctx, view, []createtopics.RequestTopic{trial}, true)
	if err != nil {
		return err
	}
	if errors.Is(Fault(results[0].ErrorCode, ""), kafka.InvalidReplicationFactor) {
		return brokersDown("the cluster's default.replication.factor asks for more")
	}
	return nil
}
