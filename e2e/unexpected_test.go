//go:build e2e

package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// rewriting sends the bridge through a proxy that changes the text of one field, once it is turned on.
func (s scene) rewriting(name string, rewrite func(string) string) *atomic.Bool {
	var on atomic.Bool
	s.Set("MONGO_URI=" + harness.RewriteReplies(s.t, s.MongoURI, func(field *bson.E) {
		if text, isText := field.Value.(string); isText && field.Key == name && on.Load() {
			field.Value = rewrite(text)
		}
	}))
	return &on
}

func TestEventsArriveWhenAProviderPrefixesTheirDatabase(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"collection", "cluster"} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set("TOPIC_PARTITIONS=1", "SCOPE="+scope, "SNAPSHOT=never")
			prefixing := s.rewriting("db", func(database string) string { return "5f1e2d3c4b5a69788796a5b4_" + database })
			s.Run()
			s.put("orders", bson.M{"_id": 1})
			s.expect(s.NS("orders"), "insert 1")
			prefixing.Store(true)
			s.put("orders", bson.M{"_id": 2})
			s.put("staging", bson.M{"_id": 3})
			s.doIn("admin", `{"renameCollection":%q,"to":%q,"dropTarget":true}`, s.NS("staging"), s.NS("orders"))
			records := s.expect(s.NS("orders"), "insert 1", "insert 2", "rename")
			if got := records[1].Field("ns", "db").StringValue(); got != s.DB.Name() {
				t.Errorf("the event's database is %s", got)
			}
		})
	}
}

func TestEventUnderAnUnexpectedNameParksItsCollection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "users")
	s.Set("TOPIC_PARTITIONS=1", "SCOPE=database")
	renaming := s.rewriting("coll", func(collection string) string {
		if collection == "orders" {
			return "surprise"
		}
		return collection
	})
	bridge := s.Run()
	renaming.Store(true)
	s.put("users", bson.M{"_id": 1})
	s.put("orders", bson.M{"_id": 1})
	s.put("users", bson.M{"_id": 2})
	s.expect(s.NS("users"), "insert 1", "insert 2")
	bridge.AwaitLog("parked", s.NS("orders"), s.NS("surprise"))

	bridge.Stop()
	renaming.Store(false)
	s.Run()
	s.expect(s.NS("orders"), "insert 1")
}

func TestTokensOfAnotherServerHoldThePosition(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	foreign := s.rewriting("_data", func(token string) string { return "01" + token[2:] })
	bridge := s.Run()
	foreign.Store(true)
	s.put("orders", bson.M{"_id": 1})
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "resume tokens")
	s.doctorFinds("mongodb privileges", "fault", "resume tokens")
	foreign.Store(false)
	s.expect(s.NS("orders"), "insert 1")
}
