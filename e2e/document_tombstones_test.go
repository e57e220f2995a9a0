//go:build e2e

package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestSnapshotRenewsATombstoneThatConsumersDropAsADuplicate(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document", "TOPIC_PARTITIONS=1")
	topic := s.NS("orders")
	s.do(`{"create":"orders"}`)
	s.Run()
	s.do(`{"insert":"orders","documents":[{"_id":1},{"_id":2}]}`)
	s.remove("orders", 1)
	s.remove("orders", 2)
	tombstone := s.expect(topic, "insert 1", "insert 2", "delete 1", "delete 2")[2]
	harness.Must(t, s.Kafka.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: tombstone.Key, Headers: tombstone.Headers}).FirstErr())
	s.exits(s.Command("snapshot", "--wait", topic), 0)
	if records := s.expect(topic, "insert 1", "insert 2", "delete 1", "delete 2", "delete 1", "delete 1"); records[5].Position() <= records[3].Position() {
		t.Errorf("%v is not above %v", records[5], records[3])
	}
}

func TestDoctorAndRunAgreeOnATopicThatHoldsOnlyTombstones(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	topic, key := s.NS("orders"), []byte(`{"_id":7}`)
	s.put("orders", bson.M{"_id": 1})
	s.CreateTopic(topic, 1, "cleanup.policy=compact")
	harness.Must(t, s.Kafka.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: key, Value: key}).FirstErr())
	s.exits(s.Command("doctor"), 1, "holds records that this connector did not write")
	harness.Must(t, s.Kafka.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Key: key}).FirstErr())
	s.exits(s.Command("doctor"), 0)
	s.Run()
	s.liveKeys(topic, `{"_id":1}`)
}
