//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// wrapOplog writes to a collection until every entry that the oplog now has is gone.
func (s scene) wrapOplog(collection string) {
	s.t.Helper()
	newest := s.doIn("admin", `{"hello":1}`).Lookup("lastWrite", "opTime", "ts")
	seconds, increment := newest.Timestamp()
	text := noise(50_000)
	harness.Eventually(s.t, "the oplog to wrap", func() error {
		s.put(collection, bson.M{"text": text})
		var oldest struct{ TS bson.Timestamp }
		err := s.Mongo.Database("local").Collection("oplog.rs").FindOne(s.t.Context(), bson.M{}).Decode(&oldest)
		if err == nil && !oldest.TS.After(bson.Timestamp{T: seconds, I: increment}) {
			err = errors.New("not yet")
		}
		return err
	})
}

func TestOplogThatWrapsLosesNothingInSilence(t *testing.T) {
	t.Parallel()
	tiny := harness.OnMongo(harness.StartMongo(t, stack.MongoOptions{TinyOplog: true}).URI)

	t.Run("AQuietCollectionKeepsItsPlace", func(t *testing.T) {
		s := newScene(t, tiny)
		orders := s.Writer("orders")
		bridge := s.Run()
		orders.Insert(1)
		s.Check(orders, harness.Once)
		s.wrapOplog("noisy")
		s.put("noisy", bson.M{})
		newest, _ := s.doIn("admin", `{"hello":1}`).Lookup("lastWrite", "opTime", "ts").Timestamp()
		s.awaitPosition(newest)
		bridge.Stop()
		orders.Insert(1)
		s.Run()
		s.Check(orders, harness.Once)
	})

	t.Run("ABlockedProducerReportsTheLoss", func(t *testing.T) {
		s := newScene(t, tiny)
		proxy := s.Proxy()
		bridge := s.Run("BUFFER=1MiB")
		stall := proxy.Stall(harness.Produce(s.NS("orders")))
		for range 3 { // the bridge may read ahead by its buffer and two replies
			s.wrapOplog("orders")
		}
		stall.Release()
		stopWhenParked(bridge, "history of "+s.NS("orders")+" is lost", "TAILRACE_ON_HISTORY_LOST")
		s.audited("history-lost", s.NS("orders"))
	})

	t.Run("ACursorThatHasReadNothingReportsTheLoss", func(t *testing.T) {
		s := newScene(t, tiny)
		bridge := s.Run("SNAPSHOT=never")
		bridge.Pause()
		s.wrapOplog("noisy") // answers the request that was waiting
		s.put("orders", bson.M{"_id": 1})
		s.wrapOplog("noisy")
		s.put("orders", bson.M{"_id": 2})
		bridge.Resume()
		stopWhenParked(bridge, "is lost", "TAILRACE_ON_HISTORY_LOST")
		s.expect(s.NS("orders"))
	})

	t.Run("APatternParksWhatItMissedAndGoesOn", func(t *testing.T) {
		s := newScene(t, tiny)
		s.Watch("o*")
		s.Run().Stop()
		s.put("orders", bson.M{"_id": 1})
		s.wrapOplog("noisy")
		bridge := s.Start()
		bridge.AwaitLog("parked", s.NS("orders"), "TAILRACE_ON_HISTORY_LOST")
		s.put("orders", bson.M{"_id": 2})
		s.put("offers", bson.M{"_id": 1})
		s.expect(s.NS("offers"), "insert 1")
		s.expect(s.NS("orders"))
		bridge.AwaitAnswer("/readyz", http.StatusOK)
	})
}

// awaitPosition waits until the stored position of "orders" has reached a second of cluster time.
func (s scene) awaitPosition(seconds uint32) {
	s.t.Helper()
	harness.Eventually(s.t, "the idle position", func() error {
		fields := strings.Fields(s.Command("checkpoints", "list").Stdout)
		if fields[len(fields)-1] < fmt.Sprintf("82%08X", seconds) {
			return errors.New("it is " + fields[len(fields)-1])
		}
		return nil
	})
}

func TestAnotherClusterOrARestoredCopyIsLostHistory(t *testing.T) {
	t.Parallel()
	other := harness.StartMongo(t, stack.MongoOptions{})

	t.Run("AnotherCluster", func(t *testing.T) {
		s := newScene(t)
		orders := s.Writer("orders")
		s.do(`{"create":"orders"}`)
		s.Run().Stop()
		orders.Insert(2)

		foreign := harness.Connect(t, other.URI).Database(s.DB.Name()).Collection("orders")
		stopWhenParked(s.Start("MONGO_URI="+other.URI), "is lost", "another cluster")
		_, err := foreign.InsertOne(t.Context(), bson.M{"_id": "foreign"})
		harness.Must(t, err)
		stopWhenParked(s.Start("MONGO_URI="+other.URI), "is lost", "another cluster")

		s.Run() // the mistake has cost nothing
		s.Check(orders, harness.Once)
	})

	t.Run("RestoredCopy", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(other.URI))
		s.Set("TOPIC_PARTITIONS=1")
		server := other.Members[0]
		files, backup := filepath.Dir(server.LogFile), filepath.Join(t.TempDir(), "backup")
		s.do(`{"create":"orders"}`)
		s.doIn("admin", `{"fsync":1,"lock":true}`)
		harness.Must(t, os.CopyFS(backup, os.DirFS(files)))
		s.doIn("admin", `{"fsyncUnlock":1}`)
		bridge := s.Run()
		s.put("orders", bson.M{"_id": 1})
		s.expect(s.NS("orders"), "insert 1")
		bridge.Stop()

		server.Kill()
		harness.Must(t, errors.Join(os.RemoveAll(files), os.CopyFS(files, os.DirFS(backup)), server.Start(t.Context())))
		s.put("orders", bson.M{"_id": 2})
		for range 2 {
			stopWhenParked(s.Start(), "is lost", "restored copy")
		}
		s.expect(s.NS("orders"), "insert 1")
	})
}
