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
