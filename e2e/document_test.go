//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// documentReplacements each leave orders with other contents, and no event for the documents that went.
var documentReplacements = []struct {
	name    string
	replace func(s scene, from int)
}{
	{"drop", func(s scene, from int) {
		s.do(`{"drop":"orders"}`)
		snapshotFill(s, "orders", 40, snapshotNumbered(from))
	}},
	{"rename over", func(s scene, from int) {
		snapshotFill(s, "staging", 40, snapshotNumbered(from))
		snapshotRename(s, "staging", "orders")
	}},
	{"$out", func(s scene, from int) {
		snapshotFill(s, "staging", 40, snapshotNumbered(from))
		s.do(`{"aggregate":"staging","pipeline":[{"$out":"orders"}],"cursor":{}}`)
		s.do(`{"drop":"staging"}`)
	}},
	{"rename from another database", func(s scene, from int) {
		other := s.Mongo.Database(s.Name + "other")
		s.doIn(other.Name(), `{"insert":"staging","documents":[{"_id":%d}]}`, from)
		s.doIn("admin", `{"renameCollection":"%s.staging","to":%q,"dropTarget":true}`, other.Name(), s.NS("orders"))
	}},
	{"rename away", func(s scene, from int) {
		snapshotRename(s, "orders", "archive")
		snapshotFill(s, "orders", 40, snapshotNumbered(from))
	}},
	{"drop of the database", func(s scene, _ int) { harness.Must(s.T, s.DB.Drop(s.T.Context())) }},
}

func TestDocumentTopicFollowsAReplacedCollection(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"own cursor":   nil,
		"pattern":      {"SCOPE=database", "SNAPSHOT=never"},
		"exactly-once": {"DELIVERY=exactly-once"},
		"filter":       {`PIPELINE=[{"$match":{"operationType":{"$in":["insert","delete"]}}}]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			if s.Set(append(settings, "FORMAT=document")...); name == "pattern" {
				s.Watch("*")
			}
			bridge := s.Run()
			orders := snapshotFill(s, "orders", 40, snapshotNumbered(0))
			for i, step := range documentReplacements {
				t.Log(step.name)
				step.replace(s, 20*(i+1))
				s.CheckFolded(s.NS("orders"), orders, harness.Once)
			}

			t.Log("all but the last, while the bridge is down")
			snapshotFill(s, "orders", 40, snapshotNumbered(0))
			bridge.Stop()
			for i, step := range documentReplacements[:len(documentReplacements)-1] {
				step.replace(s, 20*(i+1))
			}
			s.Run()
			s.CheckFolded(s.NS("orders"), orders, harness.Once)

			topics, err := s.Admin.ListTopics(t.Context())
			harness.Must(t, err)
			if at := slices.IndexFunc(topics.Names(), func(topic string) bool { return strings.HasPrefix(topic, s.NS("tmp")) }); at >= 0 {
				t.Fatalf("a temporary collection has the topic %s", topics.Names()[at])
			}
		})
	}
}

func TestKeyInsertedAgainWhileItIsBeingPurgedStays(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	proxy := s.Proxy()
	orders := snapshotFill(s, "orders", 60, snapshotNumbered(0))
	bridge := s.Run()
	s.CheckFolded(s.NS("orders"), orders, harness.Once)

	reading := proxy.Hold(func(request kmsg.Request) bool {
		fetch, ok := request.(*kmsg.FetchRequest)
		return ok && fetch.Topics[0].Topic == s.NS("orders")
	})
	s.do(`{"drop":"orders"}`)
	reading.Await()
	snapshotFill(s, "orders", 20, snapshotNumbered(10))
	reading.Release()
	s.CheckFolded(s.NS("orders"), orders, harness.Once)

	// The same with the tombstones on their way, from a process that dies before they land.
	tombstones := proxy.Hold(harness.Produce(s.NS("orders")))
	s.do(`{"drop":"orders"}`)
	tombstones.Await()
	bridge.Kill()
	snapshotFill(s, "orders", 15, snapshotNumbered(10))
	s.Run()
	s.CheckFolded(s.NS("orders"), orders, harness.AtLeastOnce)
	tombstones.Release()
	s.CheckFolded(s.NS("orders"), orders, harness.AtLeastOnce)
}

func TestOnlyADeleteMakesATombstone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	orders := snapshotFill(s, "orders", 1, snapshotNumbered(1))
	s.Run().Stop()
	s.do(`{"update":"orders","updates":[{"q":{},"u":{"$set":{"n":5}}}]}`)
	s.do(`{"delete":"orders","deletes":[{"q":{},"limit":0}]}`)
	s.Run()

	records := s.CheckFolded(s.NS("orders"), orders, harness.Once)
	if len(records) != 2 || records[1].Op() != "delete" || records[1].Value != nil {
		t.Fatalf("want the row and one tombstone, got %v", records)
	}
	configs, err := s.Admin.DescribeTopicConfigs(t.Context(), s.NS("orders"))
	harness.Must(t, err)
	if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "cleanup.policy" && c.MaybeValue() == "compact" }) {
		t.Fatal("the topic is not compacted")
	}
}

func TestDocumentTopicSurvivesCrashesAmongWritesAndSnapshots(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	orders := s.Writer("orders")
	orders.Insert(500)
	stop := orders.Background()
	reader := s.Reader(orders.Topic)
	bridge := s.Run("SNAPSHOT_RATE=200")
	reader.Await(200)
	bridge.Kill()
	bridge = s.Run()
	snapshotCommand(s, nil, "snapshot "+orders.Topic, 0)
	bridge.AwaitLog("asked for a snapshot")
	bridge.Kill()
	stop()
	_, err := orders.Collection.DeleteMany(t.Context(), bson.M{"_id": bson.M{"$lt": 100}})
	harness.Must(t, err)

	s.Run()
	s.CheckFolded(orders.Topic, orders.Collection, harness.AtLeastOnce)
}
