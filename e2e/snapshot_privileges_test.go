//go:build e2e

package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/internal/mongodb"
)

func TestCollectionThatIsListedOnlyAfterAGrantIsCopied(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var granted atomic.Bool
	s.intercept(func(name string, _ bson.Raw) bson.M {
		if !granted.Load() && (name == "listCollections" || name == "aggregate") {
			return harness.MongoError(mongodb.CodeUnauthorized, "not authorized")
		}
		return nil
	})
	s.Watch("*")
	s.put("orders", bson.M{"_id": 1})
	s.Start("TOPIC_PARTITIONS=1").AwaitAnswer("/readyz", http.StatusServiceUnavailable, "grant it find and changeStream")
	granted.Store(true)
	s.expect(s.NS("orders"), "snapshot 1")
}

// Without the collection's UUID, nothing shows that a snapshot from the time of a resharding lacks documents.
func TestReshardingIsFollowedByASnapshotWhereUUIDsAreHidden(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t)
	c.needs(7, "snapshots of a collection that has been resharded since")
	c.intercept(func(name string, command bson.Raw) bson.M {
		if name == "listCollections" && command.Lookup("nameOnly").IsZero() {
			return harness.MongoError(mongodb.CodeUnauthorized, "not authorized")
		}
		return nil
	})
	c.shard()
	c.fill()
	c.Run().AwaitLog(`"copied"`)
	c.reshard()
	c.Reader(c.NS("orders")).Await(400)
	snapshotWantRows(t, c.check(), 400)
}
