//go:build e2e

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/harness"
	"tailrace/internal/change"
)

func TestKillBeforeAnyEventMissesNoLaterWrite(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("SNAPSHOT=never")
	orders := s.Writer("orders")
	s.Run().Kill()
	orders.Insert(3)
	s.Run()
	s.Check(orders, harness.Once)
}

func TestChangedHostListKeepsTheCheckpoint(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	s.Run().Stop()
	orders.Mix(20)
	s.Run("MONGO_URI=" + strings.Replace(s.MongoURI, "127.0.0.1", "localhost", 1))
	s.Check(orders, harness.Once)
}

func TestStartAtCountsOnTheFirstRunOnly(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	s.Set("START_AT=" + time.Now().Add(-time.Second).Format(time.RFC3339))
	orders.Mix(30)
	bridge := s.Run()
	s.Check(orders, harness.Once)
	bridge.Stop()
	orders.Mix(30)
	s.Run()
	s.Check(orders, harness.Once)
}

func TestCheckpointTopicThatDeletesIsRefused(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"delete", "compact,delete"} {
		s := newScene(t)
		s.CreateTopic(s.CheckpointTopic, 1, "cleanup.policy="+policy)
		s.exits(s.Command("run"), 1, "cleanup.policy="+policy, "kafka-configs.sh", "--add-config cleanup.policy=compact")
	}
}

func TestUnreadableCheckpointNeverStartsAtNow(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	s.Run().Stop()
	export := filepath.Join(t.TempDir(), "export.json")
	harness.Must(t, os.WriteFile(export, []byte(s.Command("checkpoints", "export").Stdout), 0o600))
	orders.Mix(20)

	for want, value := range map[string][]byte{
		"unreadable":     []byte("{half a rec"),
		"newer Tailrace": []byte(`{"version":99,"record":{}}`),
		"no position":    []byte(`{"version":1,"record":{}}`),
		"is missing":     nil,
	} {
		damage := &kgo.Record{Topic: s.CheckpointTopic, Key: []byte(s.Name + "/worker/" + s.NS("orders")), Value: value}
		harness.Must(t, s.Kafka.ProduceSync(t.Context(), damage).FirstErr())
		s.exits(s.Command("run"), 1, want)
	}
	s.exits(s.Command("checkpoints", "import", export), 0)
	s.Run()
	s.Check(orders, harness.Once)
}

func TestResetIsRefusedWhileRunningAndThenStartsAfresh(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "users")
	s.Set("TOPIC_PARTITIONS=1")
	s.exits(s.Command("checkpoints", "list"), 0, "No checkpoint")
	bridge := s.Run()
	s.listed(s.NS("orders"), s.NS("users"), "streaming")
	s.exits(s.Command("checkpoints", "reset"), 1, "is running")
	bridge.Stop()

	s.put("orders", bson.M{"_id": 1})
	s.put("users", bson.M{"_id": 1})
	s.exits(s.Command("checkpoints", "reset", s.NS("nothing")), 1, "no checkpoint")
	s.exits(s.Command("checkpoints", "reset", s.NS("orders")), 0)
	bridge = s.Run()
	s.expect(s.NS("orders"), "snapshot 1")
	s.expect(s.NS("users"), "insert 1")
	bridge.Stop()

	s.put("users", bson.M{"_id": 2})
	s.exits(s.Command("checkpoints", "reset"), 0)
	s.Run("SNAPSHOT=never")
	s.put("users", bson.M{"_id": 3})
	s.expect(s.NS("users"), "insert 1", "insert 3")
}

func TestCollectionThatMovesBetweenWorkersUnderWritesLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders, users := s.Writer("orders"), s.Writer("users")
	s.Watch("orders", "users")
	bridge := s.Run()
	stopOrders, stopUsers := orders.Background(), users.Background()
	for _, watch := range [][]string{{"*"}, {"orders", "*"}, {"orders"}, {"users", "orders"}} {
		s.Reader(orders.Topic).Await(len(orders.Writes()) + 5)
		bridge.Stop()
		s.Watch(watch...)
		bridge = s.Run()
	}
	stopOrders()
	stopUsers()
	s.Check(orders, harness.Once)
	s.Check(users, harness.Once)
}

func TestNarrowerFilterThatHidesTheLastEventLosesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1")
	bridge := s.Run()
	s.put("orders", bson.M{"_id": 1, "keep": false})
	s.put("users", bson.M{"_id": 1})
	s.expect(s.NS("users"), "insert 1")
	bridge.Stop()

	s.put("orders", bson.M{"_id": 2, "keep": true})
	s.put("orders", bson.M{"_id": 3, "keep": false})
	s.put("users", bson.M{"_id": 2, "keep": true})
	s.Run("EXCLUDE="+s.NS("users"), `PIPELINE=[{"$match":{"fullDocument.keep":true}}]`)
	s.put("orders", bson.M{"_id": 4, "keep": true})
	s.expect(s.NS("orders"), "insert 1", "insert 2", "insert 4")
	s.expect(s.NS("users"), "insert 1")
}

// MongoDB 6.0 writes other tokens under the split stage, which sort above all of their transaction's.
func TestSplitStageRepeatsAndLosesNothingOfATransaction(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.WithoutRace())
	s.needs(6, "split events")
	s.Set("TOPIC_PARTITIONS=1", "FULL_DOCUMENT=lookup", `PIPELINE={"$unset":"fullDocument.secret"}`)
	s.Run()
	s.put("orders", bson.M{"_id": 1})
	s.expect(s.NS("orders"), "insert 1")
	harness.Must(t, s.Mongo.UseSession(t.Context(), func(ctx context.Context) error {
		orders, session := s.DB.Collection("orders"), mongo.SessionFromContext(ctx)
		harness.Must(t, session.StartTransaction())
		_, err := orders.BulkWrite(ctx, []mongo.WriteModel{
			mongo.NewInsertOneModel().SetDocument(bson.M{"_id": 2}),
			mongo.NewUpdateOneModel().SetFilter(bson.M{"_id": 1}).SetUpdate(bson.M{"$set": bson.M{"text": strings.Repeat("a", 9<<20)}}),
			mongo.NewDeleteOneModel().SetFilter(bson.M{"_id": 2}),
		})
		return errors.Join(err, session.CommitTransaction(ctx))
	}))
	s.expect(s.NS("orders"), "insert 1", "insert 2", "update 1", "delete 2") // a lookup after the drop would find nothing to split
	s.do(`{"drop":"orders"}`)
	records := s.expect(s.NS("orders"), "insert 1", "insert 2", "update 1", "delete 2", "drop")

	// A restart reads without that stage, and must find the same positions.
	first := change.Position(records[0].Position()).Time()
	stream, err := s.DB.Watch(t.Context(), mongo.Pipeline{{{Key: "$project", Value: bson.M{"_id": 1}}}},
		options.ChangeStream().SetStartAtOperationTime(&first).SetShowExpandedEvents(true))
	harness.Must(t, err)
	defer stream.Close(t.Context())
	for _, record := range records {
		if !stream.Next(t.Context()) {
			t.Fatal(stream.Err())
		}
		if want := stream.Current.Lookup("_id", "_data").StringValue(); record.Position() != want {
			t.Errorf("%v has the position\n%s, want\n%s", record, record.Position(), want)
		}
	}
}

func TestSplitEventIsOneRecordAndSafeToResumeFrom(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.WithoutRace())
	s.needs(6, "split events")
	s.do(`{"create":"orders","changeStreamPreAndPostImages":{"enabled":true}}`)
	// A pipeline that reads the document has the server look it up, so an event's size changes with the document.
	s.Set("TOPIC_PARTITIONS=1", "ENCODING=bson", "BEFORE=required", "FULL_DOCUMENT=lookup", `PIPELINE={"$unset":"fullDocument.secret"}`)
	bridge := s.Run()
	s.put("orders", bson.M{"_id": 1, "text": strings.Repeat("a", 9<<20)})
	s.set("orders", 1, bson.M{"text": strings.Repeat("b", 9<<20)})
	update := s.expect(s.NS("orders"), "insert 1", "update 1")[1]
	for letter, path := range map[string][]string{"a": {"fullDocumentBeforeChange", "text"}, "b": {"fullDocument", "text"}} {
		if update.Field(path...).StringValue() != strings.Repeat(letter, 9<<20) {
			t.Errorf("%v is not whole", path)
		}
	}
	if len(update.Field("updateDescription", "updatedFields", "text").Value) < 9<<20 || !update.Field("splitEvent").IsZero() {
		t.Error("the record is not the whole event")
	}
	bridge.Stop()

	s.remove("orders", 1)
	s.put("orders", bson.M{"_id": 2})
	s.Run()
	s.expect(s.NS("orders"), "insert 1", "update 1", "delete 1", "insert 2")
}
