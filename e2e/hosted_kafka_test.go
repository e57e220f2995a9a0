//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// putNoise inserts documents that do not compress, with ids from 0.
func (s scene) putNoise(collection string, count, size int) (inserts []string) {
	s.t.Helper()
	documents := make([]bson.M, count)
	for id := range documents {
		documents[id] = bson.M{"_id": id, "noise": noise(size)}
		inserts = append(inserts, fmt.Sprint("insert ", id))
	}
	_, err := s.DB.Collection(collection).InsertMany(s.t.Context(), documents)
	harness.Must(s.t, err)
	return inserts
}

// The first record set alone earns a wait that is longer than a transaction's timeout and than the lease.
func TestQuotaSlowsDeliveryAndCostsNothingElse(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"at-least-once", "exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			const quota = 100 << 10
			s := newScene(t)
			s.Set("DELIVERY="+mode, "TOPIC_PARTITIONS=1", "COMPRESSION=none")
			s.Run().Stop()
			inserts := s.putNoise("orders", 350, 10_000)
			s.LimitProducer("tailrace-"+s.Name, quota)
			bridge := s.Run()
			bridge.Until("status says throttled", func() error { return lacks(s.Command("status").Stdout, "throttled") })
			bridge.Until("all is delivered", func() error {
				if status, reasons := bridge.Get("/readyz"); status != http.StatusOK {
					t.Fatalf("it is not ready: %s", reasons)
				}
				if delivered := bridge.Metric("tailrace_records_total"); delivered < float64(len(inserts)) {
					return fmt.Errorf("%v records are", delivered)
				}
				return nil
			})
			s.expect(s.NS("orders"), inserts...)
			// These are the waits that the broker asked for, which load on this host can only shorten.
			waited, allowed := bridge.Metric("tailrace_throttled_seconds_total"), bridge.Metric("tailrace_bytes_total")/(0.8*quota)
			if waited == 0 || waited > allowed || bridge.Metric("tailrace_retries_total") > 0 {
				t.Errorf("it waited %.1f s of at most %.1f, and retried %v times", waited, allowed, bridge.Metric("tailrace_retries_total"))
			}
			bridge.Stop()
		})
	}
}

func TestBrokersRequestLimitIsFoundWithDefaultSettings(t *testing.T) {
	t.Parallel()
	cluster := harness.StartKafka(t, stack.KafkaOptions{Properties: map[string]string{"socket.request.max.bytes": "1046528"}})
	for _, mode := range []string{"at-least-once", "exactly-once"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, harness.OnKafka(cluster.Brokers()))
			s.Set("DELIVERY="+mode, "TOPIC_PARTITIONS=1", "ON_OVERSIZE=reference")
			s.Run().Stop()
			inserts := s.putNoise("orders", 500, 10_000)
			bridge := s.Run()
			s.expect(s.NS("orders"), inserts...)
			for id, size := range []int{3 << 20, 2 << 20, 10} {
				s.put("orders", bson.M{"_id": 500 + id, "noise": noise(size)})
				inserts = append(inserts, fmt.Sprint("insert ", 500+id))
			}
			s.expect(s.NS("orders"), inserts...)
			bridge.Stop()
		})
	}
}

func TestNewTopicsGetThreeReplicasWhileABrokerIsDown(t *testing.T) {
	t.Parallel()
	cluster := harness.StartKafka(t, stack.KafkaOptions{Nodes: 3})
	newScene(t, harness.OnKafka(cluster.Brokers())).Run().Stop() // Kafka creates its own topics only with all brokers up
	cluster.Nodes[2].Stop()
	s := newScene(t, harness.OnKafka(cluster.Brokers()[:2]))
	bridge := s.Start()
	if stack.KafkaBefore(3, 3) { // ZooKeeper gives a broker that is down no replica, so the topics wait for it
		bridge.AwaitLog("waits for more brokers")
		harness.Must(t, cluster.Nodes[2].Start(t.Context()))
	}
	bridge.AwaitReady()
	topics, err := s.Admin.ListTopics(t.Context(), s.NS("orders"), s.Name+".audit", s.CheckpointTopic)
	harness.Must(t, err)
	for name, topic := range topics {
		if replicas := topic.Partitions.NumReplicas(); replicas != 3 {
			t.Errorf("%s has %d replicas", name, replicas)
		}
	}
}

func TestTopicConfigReachesNewTopicsAndRulesAddToIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "users", "old")
	s.CreateTopic(s.NS("old"), 1)
	s.Set("TOPIC_CONFIG=retention.ms=soon")
	s.doctorFinds("kafka topic settings", "fault", "retention.ms", "TAILRACE_TOPIC_CONFIG")
	s.Set("TOPIC_CONFIG=cleanup.policy=delete", "FORMAT=document")
	s.exits(s.Command("run"), 2, "TAILRACE_TOPIC_CONFIG", "compact")

	s.Set("FORMAT", "TOPIC_CONFIG= retention.ms=7200000, unclean.leader.election.enable=false,",
		"RULE_USERS_MATCH="+s.NS("users"), "RULE_USERS_TOPIC_CONFIG=retention.ms=-1")
	s.Run()
	for topic, retention := range map[string]string{s.NS("orders"): "7200000", s.NS("users"): "-1", s.Name + ".audit": "7200000", s.CheckpointTopic: ""} {
		described, err := s.Admin.DescribeTopicConfigs(t.Context(), topic)
		harness.Must(t, err)
		own := map[string]string{}
		for _, config := range described[0].Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				own[config.Key] = config.MaybeValue()
			}
		}
		if own["retention.ms"] != retention || own["unclean.leader.election.enable"] != "false" {
			t.Errorf("%s has %v", topic, own)
		}
	}
	s.doctorFinds("kafka topic settings", "warning", s.NS("old")+" lacks retention.ms=7200000", "kafka-configs.sh")
}

func TestCheckpointTopicTakesTopicReplicas(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_REPLICAS=5")
	s.exits(s.Command("run"), 1, s.CheckpointTopic, "lower TAILRACE_TOPIC_REPLICAS")
}

func TestDoctorSaysWhyTheCheckpointTopicIsCompactedLate(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.CreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact")
	s.doctorFinds("kafka compaction", "ok", "the next start gives", "segment.bytes")
	harness.Rewrite(s.Proxy(), func(reply *kmsg.IncrementalAlterConfigsResponse) {
		reply.Resources[0].ErrorCode = kerr.PolicyViolation.Code
		reply.Resources[0].ErrorMessage = new("not on this plan")
	})
	s.doctorFinds("kafka compaction", "warning", "not on this plan", "kafka-configs.sh")
}

func TestClusterWithoutTransactionsIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	harness.Rewrite(s.Proxy(), func(reply *kmsg.ApiVersionsResponse) {
		reply.ApiKeys = slices.DeleteFunc(reply.ApiKeys, func(offer kmsg.ApiVersionsResponseApiKey) bool {
			return offer.ApiKey == kmsg.AddPartitionsToTxn.Int16() || offer.ApiKey == kmsg.EndTxn.Int16()
		})
	})
	s.exits(s.Command("run"), 2, "TAILRACE_KAFKA_BROKERS", "no transactions", "Event Hubs")
	s.doctorFinds("kafka protocol", "fault", "no transactions", "Event Hubs")
	if topics := s.topicNames(); len(topics) > 0 {
		t.Errorf("it created %q", topics)
	}
}

func TestRunningBridgeAsksOnlyAboutItsOwnTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Proxy().Observe(func(request kmsg.Request) {
		if metadata, ok := request.(*kmsg.MetadataRequest); ok && metadata.Topics == nil {
			t.Error("it asked for the metadata of every topic")
		}
	})
	bridge := s.Run()
	_, err := s.Admin.CreatePartitions(t.Context(), 1, s.NS("orders"))
	harness.Must(t, err)
	bridge.AwaitLog("has 4 partitions")
}
