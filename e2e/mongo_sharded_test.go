//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestCappedCollectionIsSnapshotAndLookedUpThroughMongos(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, "FULL_DOCUMENT=lookup")
	c.do(`{"create":"orders","capped":true,"size":100000}`)
	c.put("orders", bson.M{"_id": 1, "v": 1})
	c.Run()
	c.CheckFolded(c.NS("orders"), c.orders, harness.Rules{})
	c.set("orders", 1, bson.M{"v": 2})
	c.CheckFolded(c.NS("orders"), c.orders, harness.Rules{})
}

func TestLookupOfDuplicateIDsOverOneReplyEnds(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, "KEY=document-key", "FIELDS_EXCLUDE=text", "TOPIC_PARTITIONS=1")
	c.shard()
	for _, k := range []int{1, 101} {
		c.put("orders", bson.M{"_id": 1, "k": k, "text": strings.Repeat("x", 9<<20)})
	}
	bridge := c.Run()
	topic := c.Reader(c.NS("orders"))
	topic.Await(2)
	bridge.Stop()
	c.put("orders", bson.M{"_id": 2, "k": 2}) // in the same batch, and with no need of a lookup
	harness.Must(t, c.change(t.Context(), 1, 1, bson.M{"touched": true}))
	c.Run()
	if last := topic.Await(4)[3]; last.Field("touched").IsZero() {
		t.Errorf("the last record is %s", last)
	}
}

func TestMovePrimaryLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t)
	c.needs(7, "movePrimary that change streams can follow")
	c.Set("FORMAT=event", "TOPIC_PARTITIONS=1")
	moves := 0
	move := func() {
		moves++
		harness.Eventually(t, "the database has moved", func() error {
			return c.admin.RunCommand(t.Context(), bson.D{{Key: "movePrimary", Value: c.DB.Name()}, {Key: "to", Value: c.servers.Members[moves%2].Set}}).Err()
		})
	}
	var want []string
	published := func(records ...string) {
		want = append(want, records...)
		c.expect(c.NS("orders"), want...)
	}
	c.put("orders", bson.M{"_id": 1})
	c.do(`{"createIndexes":"orders","indexes":[{"key":{"k":1},"name":"k"}]}`)
	bridge := c.Run()
	published("snapshot 1")

	bridge.Stop() // with no published event by which to know the cluster
	move()
	c.put("orders", bson.M{"_id": 2})
	bridge = c.Run()
	published("insert 2")

	move()
	c.put("orders", bson.M{"_id": 3})
	published("insert 3")

	bridge.Stop()
	move()
	move()
	c.put("orders", bson.M{"_id": 4})
	c.Run()
	published("insert 4")

	if c.major() >= 8 { // on 7.0, a drop this soon after a move can be published twice
		move()
	}
	c.do(`{"drop":"orders"}`)
	c.put("orders", bson.M{"_id": 5})
	published("drop", "insert 5")
}
