//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// growTopic adds partitions until a topic has so many.
func (s scene) growTopic(topic string, partitions int) {
	s.t.Helper()
	grown, err := s.Admin.UpdatePartitions(s.t.Context(), partitions, topic)
	harness.Must(s.t, errors.Join(err, grown.Error()))
	harness.Eventually(s.t, "the new partitions have leaders", func() error {
		ends, err := s.Admin.ListEndOffsets(s.t.Context(), topic)
		if len(ends[topic]) != partitions {
			return fmt.Errorf("there are %d", len(ends[topic]))
		}
		return errors.Join(err, ends.Error())
	})
}

// requireFoldByPosition compares a collection with the record of each key that has the highest position.
func (s scene) requireFoldByPosition(collection string) {
	s.t.Helper()
	records := slices.Clone(s.Reader(s.NS(collection)).Read())
	slices.SortStableFunc(records, func(a, b harness.Record) int { return strings.Compare(a.Position(), b.Position()) })
	harness.Must(s.t, harness.CompareFolded(records, mirror{scene: s}.contents(s.DB.Collection(collection))))
}

func TestKeysThatMoveToNewPartitionsStayAlive(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("FORMAT=document", "TOPIC_PARTITIONS=2")
	orders := m.Writer("orders")
	orders.Insert(400)
	bridge := m.Run()
	applier := m.apply()
	m.equal(applier, "orders")
	bridge.Stop()

	m.growTopic(orders.Topic, 4)
	m.Set("TOPIC_PARTITIONS=4")
	orders.Mix(50)
	tombstones := m.Proxy().Hold(harness.Produce(orders.Topic))
	bridge = m.Start()
	tombstones.Await()
	tombstones.Release()
	m.Crash(bridge)
	m.Run("SNAPSHOT_RATE=1000")
	orders.Mix(50)

	snapshotCommand(m.scene, nil, "verify "+orders.Topic, 0)
	m.requireFoldByPosition("orders")
	m.equal(applier, "orders")
	m.exits(m.command("apply", "--finish"), 0)
	harness.Must(t, m.differs("orders"))
}

// The bridge does not know of this key, as after a checkpoint that was lost with its partition count.
func TestTombstoneOfAMisplacedKeyIsFollowedByItsDocument(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	s.put("orders", bson.M{"_id": 1})
	s.Run()
	row := s.Reader(s.NS("orders")).Await(1)[0]
	producer := harness.NewKafkaClient(t, s.Brokers, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	misplaced := &kgo.Record{Topic: row.Topic, Partition: (row.Partition + 1) % 3, Key: row.Key, Value: row.Value, Headers: row.Headers}
	harness.Must(t, producer.ProduceSync(t.Context(), misplaced).FirstErr())

	snapshotCommand(s, nil, "verify --repair "+row.Topic, 0)
	s.requireFoldByPosition("orders")
}
