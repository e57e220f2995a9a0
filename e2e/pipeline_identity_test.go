//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestPipelineCannotRerouteOrRekeyAnEvent(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", `PIPELINE={"$set":{"ns.coll":{"$ifNull":["$fullDocument.kind","$ns.coll"]}}}`)
	s.exits(s.Command("run"), 2, "TAILRACE_PIPELINE", "ns.coll")

	// What this stage does is known only when it meets an event.
	bridge := s.Run(`PIPELINE={"$replaceWith":{"$mergeObjects":["$$ROOT",{"$ifNull":["$fullDocument.override",{}]}]}}`)
	s.put("orders", bson.M{"_id": 1, "override": bson.M{"ns": bson.M{"db": "other", "coll": "orders"}}})
	s.put("offers", bson.M{"_id": 1, "override": bson.M{"documentKey": bson.M{"_id": 2}}})
	s.put("carts", bson.M{"_id": 1, "override": bson.M{"operationType": "invalidate"}})
	s.put("users", bson.M{"_id": 1, "override": bson.M{"extra": true}})
	s.expect(s.NS("users"), "insert 1")
	for _, name := range []string{"orders", "offers", "carts"} {
		bridge.AwaitLog("parked", s.NS(name), "TAILRACE_PIPELINE")
		s.expect(s.NS(name))
	}
}
