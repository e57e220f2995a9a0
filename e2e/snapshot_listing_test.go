//go:build e2e

package e2e

import (
	"net/url"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestCollectionThatALaggingSecondaryLacksIsCopied(t *testing.T) {
	t.Parallel()
	set := harness.StartMongo(t, stack.MongoOptions{Members: 3})
	s := newScene(t, harness.OnMongo(set.URI))
	lagging := set.Members[2]
	config := s.doIn("admin", `{"replSetGetConfig":1}`).Lookup("config").Document()
	var tagged struct {
		ID       string `bson:"_id"`
		Version  int
		Members  []bson.M
		Settings bson.Raw
	}
	harness.Must(t, bson.Unmarshal(config, &tagged))
	tagged.Version++
	tagged.Members[2]["tags"] = bson.M{"use": "capture"}
	harness.Eventually(t, "the member has its tag", func() error {
		return s.Mongo.Database("admin").RunCommand(t.Context(), bson.M{"replSetReconfig": tagged}).Err()
	})
	apply := func(mode string) {
		_, err := lagging.Admin(t.Context(), bson.D{{Key: "configureFailPoint", Value: "rsSyncApplyStop"}, {Key: "mode", Value: mode}})
		harness.Must(t, err)
	}
	uri, err := url.Parse(set.URI)
	harness.Must(t, err)
	uri.RawQuery += "&readPreference=secondary&readPreferenceTags=use:capture"
	s.Watch("*")
	s.Set("MONGO_URI="+uri.String(), "TOPIC_PARTITIONS=1")

	apply("alwaysOn")
	for _, other := range []string{"a", "b"} { // the batch that was being gathered may still be applied
		s.doIn(s.Name+other, `{"create":"other"}`)
	}
	s.put("orders", bson.M{"_id": 1})
	bridge := s.Start()
	s.Owners().Await(bridge, 1)
	apply("off")
	s.expect(s.NS("orders"), "snapshot 1")
}
