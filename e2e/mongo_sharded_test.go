//go:build e2e

package e2e

import (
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
