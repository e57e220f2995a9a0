//go:build e2e

package e2e

import (
	"errors"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func (m mirror) deleteTopic(topic string) {
	m.t.Helper()
	_, err := m.Admin.DeleteTopic(m.t.Context(), topic)
	harness.Must(m.t, err)
	harness.Eventually(m.t, "the topic is gone", func() error {
		if _, err := m.Admin.DeleteTopic(m.t.Context(), topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return errors.New("it is still there")
		}
		return nil
	})
}

// trim deletes all that a topic's first partition holds.
func (m mirror) trim(topic string) {
	m.t.Helper()
	var cut kadm.Offsets
	cut.AddOffset(topic, 0, -1, -1)
	cuts, err := m.Admin.DeleteRecords(m.t.Context(), cut)
	harness.Must(m.t, errors.Join(err, cuts.Error()))
}

func TestApplyNeverResumesAtAnOffsetOfADeletedTopic(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC_PARTITIONS=1")
	orders := m.Writer("orders")
	orders.Insert(10)
	bridge, applier := m.Run(), m.apply()
	m.equal(applier, "orders")
	bridge.Stop()
	applier.Stop()

	m.deleteTopic(orders.Topic)
	orders.Insert(10)
	m.Run()
	m.expectCount(orders.Topic, 20) // the new log has passed the stored offset
	applier = m.apply()
	applier.AwaitLog("parked", "offset 10", "created again")
	m.exits(m.Command("snapshot", orders.Topic), 0)
	m.equal(applier, "orders")
}

func TestApplyGoesOnAfterTheAuditTopicIsDeleted(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	orders := m.Writer("orders")
	orders.Insert(10)
	bridge, applier := m.Run(), m.apply()
	m.equal(applier, "orders")
	bridge.Stop()
	m.deleteTopic(m.Name + ".audit")
	m.Run()
	applier.AwaitLog("the audit topic no longer holds")
	orders.Mix(20)
	m.equal(applier, "orders")
}

func TestFinishFailsWhileTheIndexesAreUnknown(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.do(`{"createIndexes":"users","indexes":[{"key":{"email":1},"name":"email","unique":true}]}`)
	m.put("users", bson.M{"_id": 1, "email": "a"})
	m.Run("FORMAT=document")
	m.audited("copied", m.NS("users"))
	m.trim(m.Name + ".audit")
	applier := m.apply()
	m.equal(applier, "users")
	m.exits(m.command("apply", "--finish"), 1, "indexes and options may differ", "tailrace snapshot")
	m.exits(m.Command("snapshot", m.NS("users")), 0)
	m.exits(m.command("apply", "--finish"), 0)
	m.defined(applier, "users")
}

func TestApplyParksWhenItsTargetIsDropped(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.needs(6, "writes by UUID")
	orders := m.Writer("orders")
	orders.Insert(10)
	m.Run("FORMAT=document")
	applier := m.apply()
	m.equal(applier, "orders")
	orders.Insert(1) // the copy's end has started the last session
	m.equal(applier, "orders")
	m.onCopy(`{"drop":"orders"}`)
	orders.Insert(1)
	applier.AwaitLog("parked", "dropped on the target")
	m.exits(m.Command("snapshot", orders.Topic), 0)
	m.equal(applier, "orders")
}

func TestADroppedCollectionDoesNotKeepASharedTopicParked(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC={db}.all", "TOPIC_PARTITIONS=1")
	orders := m.Writer("orders")
	orders.Insert(3)
	m.Writer("carts").Insert(3)
	m.Run()
	applier := m.apply()
	m.equal(applier, "orders", "carts")
	m.do(`{"drop":"carts"}`)
	m.hasCollections(applier, "orders")
	applier.Stop()
	orders.Insert(3)
	m.expectCount(m.NS("all"), 10)
	m.trim(m.NS("all"))
	applier = m.apply()
	applier.AwaitLog("parked", "retention", "tailrace snapshot "+orders.Topic)
	m.exits(m.Command("snapshot", orders.Topic), 0)
	m.equal(applier, "orders")
}

func TestApplyIsNotReadyWhileItsWriteHangs(t *testing.T) {
	t.Parallel()
	target := harness.StartMongo(t, stack.MongoOptions{Auth: true})
	m := newMirror(t).mirrorOn(target.URI)
	// These are the privileges that the manual names.
	harness.Must(t, m.copy.Client().Database("admin").RunCommand(t.Context(), bson.D{{Key: "createUser", Value: "apply"}, {Key: "pwd", Value: "hunter2"},
		{Key: "roles", Value: []bson.M{{"role": "readWrite", "db": m.copy.Name()}, {"role": "dbAdmin", "db": m.copy.Name()}, {"role": "readWrite", "db": "_tailrace"}}}}).Err())
	m.settings = append(m.settings, "APPLY_URI="+target.URIAs("apply", "hunter2"))
	m.do(`{"create":"orders","validator":{"_id":{"$exists":true}}}`)
	m.do(`{"createIndexes":"orders","indexes":[{"key":{"code":1},"name":"code","unique":true,"sparse":true}]}`)
	orders := m.Writer("orders")
	orders.Insert(3)
	m.Run()
	applier := m.apply()
	m.equal(applier, "orders")

	m.holdCommand(target.Members[0], "insert", int(harness.Patience.Milliseconds()), func() { orders.Insert(1) })
	applier.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "a transaction on the target", "waiting since")
	applier.AwaitLog("a transaction on the target")
	applier.Kill()
	m.exits(m.command("apply", "--finish"), 0)
	harness.Must(t, m.differs("orders"))
}
