//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestRoutingFiltersAndReplayHoldAcrossShards(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, "TOPIC={name}.k{doc.k}", `FILTER={"state":"listed"}`, "HEADERS=state", "TOPIC_PARTITIONS=1")
	c.shard()
	low, high := c.Name+".k1", c.Name+".k101"
	c.do(`{"insert":"orders","documents":[{"_id":1,"k":1,"state":"listed"},{"_id":2,"k":101,"state":"listed"},{"_id":3,"k":101,"state":"sold"}]}`)
	c.Run()
	c.liveKeys(low, `{"_id":1}`)
	c.liveKeys(high, `{"_id":2}`)

	from := nextSecond()
	c.transact(`{"update":"orders","updates":[{"q":{"_id":1,"k":1},"u":{"$set":{"k":101}}}]}`)
	c.set("orders", 2, bson.M{"state": "sold"})
	c.set("orders", 3, bson.M{"state": "listed"})
	c.liveKeys(low)
	c.liveKeys(high, `{"_id":1}`, `{"_id":3}`)
	c.exits(c.Command("verify", c.NS("orders")), 0)

	c.exits(c.Command("replay", c.NS("orders"), "--from", from, "--topic", c.Name+".again"), 0)
	c.liveKeys(c.Name+".again", `{"_id":1}`, `{"_id":3}`)
}

func TestFilterJudgesTheUnreadWritesOfADroppedDatabaseThroughMongos(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, `FILTER={"state":"listed"}`, "TOPIC_PARTITIONS=1")
	c.do(`{"create":"orders"}`)
	c.Run("FORMAT=event").Stop()
	for id, state := range []string{"sold", "listed"} {
		c.put("orders", bson.M{"_id": id, "state": state})
	}
	c.do(`{"dropDatabase":1}`)
	c.Start("FORMAT=event")
	c.expect(c.NS("orders"), "insert 1", "drop")
}
