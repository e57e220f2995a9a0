//go:build e2e

package e2e

import (
	"crypto/rand"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// The cases share a server, and take turns because each wraps its oplog.
func TestSnapshotsAreExactOnAShortOplog(t *testing.T) {
	t.Parallel()
	server := harness.StartMongo(t, stack.MongoOptions{TinyOplog: true, Args: []string{"--setParameter=minSnapshotHistoryWindowInSeconds=1"}})

	t.Run("a copy outlasts the oplog", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(server.URI))
		orders := s.Writer("orders")
		orders.Insert(3000)
		stop := orders.Background()
		bridge := s.Run("SNAPSHOT_RATE=20")
		snapshotWrapOplog(s, 20_000) // gently, so that the stream keeps up
		bridge.Stop()
		if rows := len(snapshotRows(s.Reader(orders.Topic).Read())); rows == 0 || rows > 2500 {
			t.Fatalf("the oplog wrapped after %d rows, and not during the copy", rows)
		}
		s.Run().AwaitLog(`"copied"`)
		stop()
		s.Check(orders, harness.Rules{NoReplays: true, Copied: true})
	})

	t.Run("documents are deleted while history is lost", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(server.URI))
		s.Set("FORMAT=document")
		orders := s.Writer("orders")
		orders.Insert(300)
		bridge := s.Run()
		s.CheckFolded(orders.Topic, orders.Collection, harness.Once)
		bridge.Stop()
		orders.Mix(600)
		snapshotWrapOplog(s, 500_000)

		stopWhenParked(s.Start(), "ON_HISTORY_LOST=snapshot")
		snapshotCommand(s, nil, "verify --repair "+orders.Topic, 1, "differs", "is parked", "nothing is repaired")

		stop := orders.Background()
		s.Run("ON_HISTORY_LOST=snapshot").AwaitLog(`"copied"`)
		stop()
		s.CheckFolded(orders.Topic, orders.Collection, harness.Once)
	})
}

// snapshotWrapOplog writes elsewhere, so many bytes at a time, until the oplog holds nothing from before the call.
func snapshotWrapOplog(s scene, bytes int) {
	s.T.Helper()
	began := s.doIn(s.DB.Name(), `{"insert":"flood","documents":[{}]}`).Lookup("operationTime")
	seconds, _ := began.Timestamp()
	noise := make([]byte, bytes)
	for tick, deadline := time.Tick(25*time.Millisecond), time.Now().Add(harness.Patience); time.Now().Before(deadline); <-tick {
		_, _ = rand.Read(noise)
		_, err := s.DB.Collection("flood").InsertOne(s.T.Context(), bson.M{"noise": noise})
		harness.Must(s.T, err)
		var oldest struct{ TS bson.Timestamp }
		// The read fails if it meets a truncation.
		if s.Mongo.Database("local").Collection("oplog.rs").FindOne(s.T.Context(), bson.M{}).Decode(&oldest) == nil && oldest.TS.T > seconds {
			return
		}
	}
	s.T.Fatal("the oplog does not wrap")
}
