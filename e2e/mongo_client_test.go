//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// intercept sends the MongoDB commands of every later command through a proxy.
func (s scene) intercept(intercept harness.Intercept) {
	s.Set("MONGO_URI=" + harness.MongoProxy(s.t, s.MongoURI, intercept))
}

// reads reports whether a command is a find in a collection.
func reads(command bson.Raw, collection string) bool {
	name, _ := command.Lookup("find").StringValueOK()
	return name == collection
}

func TestTransientErrorsNeverParkASnapshot(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	codes := make(chan int32, 4)
	for _, code := range []int32{202, 407, 473, 10045600} {
		codes <- code
	}
	close(codes)
	s.intercept(func(_ string, command bson.Raw) bson.M {
		if reads(command, "orders") {
			if code, left := <-codes; left {
				return harness.MongoError(code, "injected")
			}
		}
		return nil
	})
	s.put("orders", bson.M{"_id": 1})
	bridge := s.Run("TOPIC_PARTITIONS=1")
	s.expect(s.NS("orders"), "snapshot 1")
	if strings.Contains(bridge.Log(), "parked") {
		t.Error(bridge.Log())
	}
}

func TestDenialByAtlasNamesThePrivilegeAndParksNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var granted atomic.Bool
	s.intercept(func(_ string, command bson.Raw) bson.M {
		if reads(command, "orders") && !granted.Load() {
			return harness.MongoError(8000, "user is not allowed to do action [find] on ["+s.NS("orders")+"]")
		}
		return nil
	})
	s.put("orders", bson.M{"_id": 1})
	bridge := s.Start("TOPIC_PARTITIONS=1")
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "grant it find on")
	granted.Store(true)
	s.expect(s.NS("orders"), "snapshot 1")
}

func TestOtherProductsAreRefusedByName(t *testing.T) {
	t.Parallel()
	for product, replies := range map[string]map[string]bson.M{
		"FerretDB":        {"buildInfo": {"ok": 1, "ferretdb": bson.M{"version": "v2.5.0"}}},
		"Azure Cosmos DB": {"buildInfo": {"ok": 1, "_t": "BuildInfoResponse"}, "hello": harness.MongoError(115, "not supported")},
		"Cosmos DB for MongoDB vCore": {"hello": {"ok": 1, "msg": "isdbgrid", "maxWireVersion": 21,
			"internal": bson.M{"documentdb_versions": bson.A{"1.0-0"}}}},
		// The driver's heartbeats do not see this reply, so nothing dials the name.
		"Amazon DocumentDB": {"hello": {"ok": 1, "setName": "rs0", "maxWireVersion": 13, "me": "a.b.us-east-1.docdb.amazonaws.com:27017"}},
	} {
		t.Run(product, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.intercept(func(name string, _ bson.Raw) bson.M { return replies[name] })
			s.doctorFinds("mongodb topology", "fault", product, "not supported")
			s.exits(s.Command("run"), 2, product, "not supported")
		})
	}
}

func TestMoreThanAHundredCursorsWaitAtOnce(t *testing.T) {
	t.Parallel()
	const cursors = 110
	s := newScene(t)
	var waiting atomic.Int32
	uri := harness.MongoProxy(t, s.MongoURI, func(name string, _ bson.Raw) bson.M {
		if name == "getMore" {
			waiting.Add(1)
			<-t.Context().Done()
		}
		return nil
	})
	client, err := mongodb.Connect(mongodb.Settings{URI: setting.Secret(uri)}, s.Name)
	harness.Must(t, err)
	t.Cleanup(client.Close)
	var failed atomic.Int32
	observer := source.Observer{Failed: func(error) { failed.Add(1) }, Flowing: func() {}, Opened: func(again bool) {
		if again {
			t.Error("a cursor was opened again")
		}
	}}
	for range cursors {
		source.NewReader(client, s.Name).Watch(t.Context(), source.Spec{Scope: change.Namespace{Database: s.DB.Name()}}, "", observer)
	}
	harness.Eventually(t, "every cursor's getMore", func() error {
		if count := waiting.Load(); count < cursors {
			return fmt.Errorf("%d are waiting, after %d failures", count, failed.Load())
		}
		return nil
	})
}

func TestRotatedCredentialsAreUsedWithoutARestart(t *testing.T) {
	t.Parallel()
	secured := harness.StartMongo(t, stack.MongoOptions{Auth: true})
	s := newScene(t, harness.OnMongo(secured.URI))
	file := filepath.Join(t.TempDir(), "uri")
	store := func(user, password string) {
		harness.Must(t, os.WriteFile(file, []byte(secured.URIAs(user, password)+"\n"), 0o600))
	}
	s.doIn("admin", `{"createUser":"first","pwd":"hunter1","roles":["root"]}`)
	store("first", "hunter1")
	orders := s.Writer("orders")
	bridge := s.Run("MONGO_URI", "MONGO_URI_FILE="+file, "ENCODING=bson")
	m := s.mirrorOn(secured.URI)
	applier := m.apply("APPLY_URI", "APPLY_URI_FILE="+file, "MONGO_URI", "MONGO_URI_FILE="+file)
	flows := func() {
		orders.Mix(10)
		s.Check(orders, harness.Once)
		m.equal(applier, "orders")
	}

	flows()
	store("first", "hunter2") // ahead of the server
	flows()
	s.doIn("admin", `{"updateUser":"first","pwd":"hunter2"}`)
	secured.Members[0].Kill()
	harness.Must(t, secured.Members[0].Start(t.Context()))
	harness.Eventually(t, "the server takes writes again", func() error {
		_, err := s.DB.Collection("unwatched").InsertOne(t.Context(), bson.M{})
		return err
	})
	flows()

	// Vault makes a new user each time, and the old one's connections stay open.
	s.doIn("admin", `{"createUser":"second","pwd":"hunter3","roles":["root"]}`)
	s.doIn("admin", `{"dropUser":"first"}`)
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable)
	store("second", "hunter3")
	flows()
	bridge.AwaitReady()
	if strings.Contains(bridge.Log()+applier.Log(), "hunter") {
		t.Error("a password is in the log")
	}
}

func TestLookupThatTheServerRejectsParksOnlyItsCollection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.intercept(func(_ string, command bson.Raw) bson.M {
		if reads(command, "orders") {
			return harness.MongoError(411, "rejected by query settings")
		}
		return nil
	})
	s.Watch("*")
	bridge := s.Run("FULL_DOCUMENT=lookup", "SNAPSHOT=never", "TOPIC_PARTITIONS=1")
	for _, name := range []string{"orders", "users"} {
		s.put(name, bson.M{"_id": 1})
		s.set(name, 1, bson.M{"v": 1})
	}
	s.expect(s.NS("users"), "insert 1", "update 1")
	bridge.AwaitLog("parked", s.NS("orders"), "411")
	s.expect(s.NS("orders"), "insert 1")
}
