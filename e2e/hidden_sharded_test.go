//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Both a rename and resharding give the name another UUID before the update is read.
func TestLookupThroughMongosTellsARenameFromResharding(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, "TOPIC_PARTITIONS=1", "SNAPSHOT=never")
	c.Watch("*")
	c.Set("RULE_PII_MATCH="+c.NS("users"), "RULE_PII_FIELDS_MASK=email")
	c.shard()
	c.put("orders", bson.M{"_id": 1, "k": 1, "n": 1})
	c.put("carts", bson.M{"_id": 1})
	c.put("users", bson.M{"_id": 1, "email": "secret", "from": "users"})
	c.Run().Stop()
	c.set("orders", 1, bson.M{"paid": true})
	c.set("carts", 1, bson.M{"paid": true})
	c.rename(c.NS("users"), c.NS("carts"))
	c.reshard()

	c.Start().AwaitLog("parked", c.NS("carts"), "email")
	c.holdsNo("users", c.NS("carts"))
	if update := c.Reader(c.NS("orders")).Await(1)[0]; update.Op() != "update" || !update.Field("paid").Boolean() {
		t.Errorf("the update of the resharded collection is %v: %s", update, update.Value)
	}
}
