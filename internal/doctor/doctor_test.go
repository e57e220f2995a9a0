package doctor

import (
	"errors"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/internal/broker"
)

// These are the verdicts that would take another release of Kafka, or several brokers.

var fiveBrokers = cluster{Response: &metadata.Response{}, nodes: []node{{id: 1}, {id: 2}, {id: 3}, {id: 4}, {id: 5}}}

func expect(t *testing.T, got findings, level Level, text string) {
	t.Helper()
	if len(got) != 1 || got[0].Level != level || !strings.Contains(got[0].Message+" "+got[0].Remedy, text) {
		t.Errorf("got %+v, want one %s with %q", got, level, text)
	}
}

func TestCheckpointTopicWithFewReplicasIsAWarning(t *testing.T) {
	replicated := func(replicas ...int32) findings {
		return checkCheckpointTopic(t.Context(), fiveBrokers, []topic{{Topic: broker.Topic{Name: "checkpoints", CleanupPolicy: "compact"},
			layout: metadata.ResponseTopic{Partitions: []metadata.ResponsePartition{{ReplicaNodes: replicas}}}}})
	}
	expect(t, replicated(1), Warning, "give it 3")
	expect(t, replicated(1, 2, 3), OK, "3 replicas")
}

func TestDataTopicWithFewReplicasIsAWarningEvenWhileBrokersAreDown(t *testing.T) {
	on := func(brokers ...int32) metadata.ResponseTopic {
		return metadata.ResponseTopic{Partitions: []metadata.ResponsePartition{{ReplicaNodes: brokers}}}
	}
	oneOfThreeUp := cluster{Response: &metadata.Response{Topics: []metadata.ResponseTopic{on(1, 2, 3)}}, nodes: []node{{id: 1}}}
	check := func(setting int, layout metadata.ResponseTopic) findings {
		orders := topic{Topic: broker.Topic{Name: "shop.orders"}, layout: layout, spec: broker.TopicSpec{Replicas: setting}}
		return checkReplicas(t.Context(), oneOfThreeUp, []topic{{}, orders})
	}
	expect(t, check(0, on(1)), Warning, "shop.orders has 1 of 3")
	expect(t, check(0, on(1, 2, 3)), OK, "no existing topic")
	expect(t, check(2, on(1, 2)), OK, "no existing topic")
}

func TestPartitionWithoutALeaderIsAFault(t *testing.T) {
	orders := topic{Topic: broker.Topic{Name: "shop.orders"}, layout: metadata.ResponseTopic{Partitions: []metadata.ResponsePartition{{LeaderID: 1}, {LeaderID: -1}}}}
	expect(t, checkTopics(t.Context(), fiveBrokers, []topic{orders}), Fault, "shop.orders has no leader")
}

func TestUnreachableAdvertisedAddressIsAFault(t *testing.T) {
	e := checker{cluster: func() (cluster, error) {
		return cluster{Response: &metadata.Response{}, nodes: []node{{id: 1}, {id: 2, address: "kafka-2:9092", err: errors.New("no such host")}}}, nil
	}}
	expect(t, e.checkKafka(t.Context()), Fault, "broker 2 advertises kafka-2:9092")
}
