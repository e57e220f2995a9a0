//go:build e2e

package e2e

import (
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestStartAtThatWasLeftBehindCancelsNoLaterSnapshot(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.put("orders", bson.M{"_id": 1})
	s.put("users", bson.M{"_id": 1})
	time.Sleep(time.Second) // START_AT counts whole seconds
	s.Set("TOPIC_PARTITIONS=1", startAtNow())
	s.put("orders", bson.M{"_id": 2})
	bridge := s.Run()
	s.expect(s.NS("orders"), "insert 2")
	bridge.Stop()

	s.Watch("orders", "users")
	bridge = s.Run()
	s.expect(s.NS("users"), "snapshot 1")
	s.expect(s.NS("orders"), "insert 2")
	bridge.Stop()

	s.Run("TOPIC={db}.{collection}.v2")
	s.expect(s.NS("orders.v2"), "snapshot 1", "snapshot 2")
}
