//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// Killing every broker also takes each leader, the group's coordinator and each transaction's.
func TestKillingEachOfThreeBrokersUnderWritesLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := harness.StartKafka(t, stack.KafkaOptions{Nodes: 3})
	var scenarios []*harness.Scenario
	var readers []*harness.Reader
	var settlers []func(harness.Rules)
	for _, mode := range []string{deliveryAtLeast, deliveryExactly} {
		s := harness.New(t, harness.OnKafka(cluster.Brokers()))
		s.Run(mode)
		scenarios, readers, settlers = append(scenarios, s), append(readers, s.Reader(s.NS("orders"))), append(settlers, instancesWriteTo(s, "orders"))
	}
	for _, node := range cluster.Nodes {
		instancesAwaitReplicas(scenarios[0], len(cluster.Nodes))
		node.Kill()
		instancesAwaitReplicas(scenarios[0], len(cluster.Nodes)-1)
		for _, reader := range readers {
			reader.Await(len(reader.Read()) + 100)
		}
		harness.Must(t, node.Start(t.Context()))
	}
	for _, settle := range settlers {
		settle(harness.Once)
	}
}

// instancesAwaitReplicas waits until every partition has a leader and so many replicas in sync.
func instancesAwaitReplicas(s *harness.Scenario, count int) {
	s.T.Helper()
	harness.Eventually(s.T, fmt.Sprint(count, " replicas are in sync"), func() error {
		s.Kafka.ForceMetadataRefresh()
		topics, err := s.Admin.ListTopicsWithInternal(s.T.Context())
		for _, topic := range topics {
			for _, partition := range topic.Partitions {
				if partition.Leader < 0 || len(partition.ISR) != count {
					err = errors.Join(err, fmt.Errorf("%s[%d] has %v", topic.Topic, partition.Partition, partition.ISR))
				}
			}
		}
		return err
	})
}
