//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// reading returns the bridge's getMore on a server, once there is one.
func (s scene) reading(server *stack.MongoServer) (operation bson.Raw, err error) {
	reply, err := server.Admin(s.t.Context(), bson.D{{Key: "currentOp", Value: 1}, {Key: "appName", Value: "tailrace-" + s.Name}, {Key: "op", Value: "getmore"}})
	operation, found := reply.Lookup("inprog", "0").DocumentOK()
	if err == nil && !found {
		err = errors.New("no cursor of the bridge is on " + server.Address)
	}
	return operation, err
}

func TestReplicaSetInterruptionsLoseNothing(t *testing.T) {
	t.Parallel()
	set := harness.StartMongo(t, stack.MongoOptions{Members: 3})
	primary := func(t *testing.T) *stack.MongoServer {
		server, err := set.Primary(t.Context())
		harness.Must(t, err)
		return server
	}

	t.Run("ElectionsAndALostMajority", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(set.URI))
		orders := s.Writer("orders")
		bridge := s.Run("FULL_DOCUMENT=off")
		flows := func(after string) {
			primary(t)
			elected := time.Now()
			orders.Mix(1)
			s.Check(orders, harness.Once)
			t.Logf("after %s, an event arrived %s after the new primary", after, time.Since(elected).Round(time.Millisecond))
			orders.Mix(20)
		}
		orders.Mix(20)

		first := primary(t)
		first.Kill()
		flows("a SIGKILL")

		// The last member alone still answers getMore, with nothing.
		second := primary(t)
		second.Pause()
		bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable)
		bridge.AwaitAnswer("/healthz", http.StatusOK)
		harness.Must(t, first.Start(t.Context()))
		flows("a frozen primary")
		second.Resume()
		harness.Must(t, second.StepUp(t.Context()))
		flows("a step-down")
		s.Check(orders, harness.Once)
	})

	t.Run("ACursorLeavesASecondaryThatIsElected", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(set.URI))
		orders := s.Writer("orders")
		s.Run("MONGO_URI=" + set.URI + "&readPreference=secondary")
		onSecondary := func() (reader *stack.MongoServer) {
			harness.Eventually(t, "a cursor on a secondary", func() (err error) {
				for _, reader = range set.Members {
					if _, err = s.reading(reader); err == nil && reader != primary(t) {
						return nil
					}
				}
				return errors.Join(err, errors.New("none"))
			})
			return reader
		}
		orders.Mix(20)
		elected := onSecondary()
		harness.Must(t, elected.StepUp(t.Context()))
		if onSecondary() == elected {
			t.Error("the cursor stayed on the new primary")
		}
		orders.Mix(20)
		s.Check(orders, harness.Once)
	})

	t.Run("AFrozenTokenIsNotReady", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(set.URI))
		orders := s.Writer("orders")
		bridge := s.Run()
		orders.Mix(5)
		leader := primary(t)
		for _, member := range set.Members {
			if member != leader {
				member.Pause()
				defer member.Resume()
			}
		}
		bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "lost its majority")
		for _, member := range set.Members {
			member.Resume()
		}
		primary(t)
		orders.Mix(5)
		s.Check(orders, harness.Once)
		bridge.AwaitReady()
	})
}

func TestKilledCursorsAndASilentNetworkLoseNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	address, _, _ := strings.Cut(strings.TrimPrefix(s.MongoURI, "mongodb://"), "/")
	proxy, err := stack.StartProxy(address)
	harness.Must(t, err)
	defer proxy.Close()
	orders := s.Writer("orders")
	bridge := s.Run("MONGO_URI=mongodb://" + proxy.Address + "/?directConnection=true")
	operation := func(state string) (found bson.Raw) {
		harness.Eventually(t, "the bridge's cursor", func() error {
			reply := s.doIn("admin", `{"aggregate":1,"cursor":{},"pipeline":[{"$currentOp":{"idleCursors":true}},
				{"$match":{"type":%q,"cursor.originatingCommand.comment":{"$regex":%q}}},{"$sort":{"cursor.createdDate":-1}}]}`, state, s.Name)
			if found, _ = reply.Lookup("cursor", "firstBatch", "0").DocumentOK(); found == nil {
				return fmt.Errorf("none is %s", state)
			}
			return nil
		})
		return found
	}
	killCursor := func(state string) {
		s.do(`{"killCursors":"orders","cursors":[{"$numberLong":"%d"}]}`, operation(state).Lookup("cursor", "cursorId").Int64())
	}
	for _, interrupt := range []func(){
		func() { killCursor("op") },
		func() { bridge.Pause(); defer bridge.Resume(); killCursor("idleCursor") },
		func() { s.doIn("admin", `{"killOp":1,"op":%d}`, operation("op").Lookup("opid").AsInt64()) },
		func() {
			harness.Must(t, proxy.Silence())
			orders.Mix(10) // the reply that carries these is lost
			bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable)
			harness.Must(t, proxy.Heal())
		},
	} {
		interrupt()
		orders.Mix(10)
		s.Check(orders, harness.Once)
	}
}

func TestRightToReadOneCollectionIsEnoughOverTLS(t *testing.T) {
	t.Parallel()
	secured := harness.StartMongo(t, stack.MongoOptions{Auth: true, TLS: true})
	s := newScene(t, harness.OnMongo(secured.URI))
	s.doIn("admin", `{"createRole":"one","roles":[],"privileges":[{"resource":{"db":%q,"collection":"orders"},"actions":["find","changeStream"]}]}`, s.DB.Name())
	s.doIn("admin", `{"createUser":"bridge","pwd":"hunter2","roles":["one"]}`)
	s.Set("MONGO_URI="+secured.URIAs("bridge", "hunter2"), "TOPIC_PARTITIONS=1", "FULL_DOCUMENT=lookup")
	s.put("orders", bson.M{"_id": 1})
	s.put("users", bson.M{"_id": 1})
	bridge := s.Run()
	s.set("orders", 1, bson.M{"v": 2})
	s.expect(s.NS("orders"), "snapshot 1", "update 1")
	bridge.Stop()

	// Nine names would share a database cursor, which this user may not open.
	s.Watch("orders", "users", "a", "b", "c", "d", "e", "f", "g")
	bridge = s.Start()
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, `grant it find and changeStream on {db: "`+s.DB.Name()+`", collection: "users"}`)
	s.remove("orders", 1)
	s.expect(s.NS("orders"), "snapshot 1", "update 1", "delete 1")
	bridge.Stop()

	wrong := s.Start("MONGO_URI=" + secured.URIAs("bridge", "hunter3"))
	if wrong.AwaitLog("uthentication failed"); strings.Contains(bridge.Log()+wrong.Log(), "hunter") {
		t.Error("a password is in the log")
	}
}

func TestShardedClusterIsReadThroughMongosOnly(t *testing.T) {
	t.Parallel()
	cluster := harness.SharedSharded(t)
	s := newScene(t, harness.OnMongo(cluster.URI))
	for _, server := range []*stack.MongoServer{cluster.Members[0], cluster.Config} {
		s.exits(s.Launch([]string{"MONGO_URI=" + server.URI()}, "run").Wait(), 2, "through mongos")
	}

	orders := s.Writer("orders")
	bridge := s.Run()
	orders.Mix(40)
	s.doIn("admin", `{"enableSharding":%q}`, s.DB.Name())
	s.do(`{"createIndexes":"orders","indexes":[{"key":{"_id":"hashed"},"name":"hashed"}]}`)
	s.doIn("admin", `{"shardCollection":%q,"key":{"_id":"hashed"}}`, s.NS("orders"))
	s.doIn("admin", `{"split":%q,"middle":{"_id":{"$numberLong":"0"}}}`, s.NS("orders"))
	for i, bound := range []string{`[{"_id":{"$minKey":1}},{"_id":{"$numberLong":"0"}}]`, `[{"_id":{"$numberLong":"0"}},{"_id":{"$maxKey":1}}]`} {
		s.doIn("admin", `{"moveChunk":%q,"bounds":%s,"to":%q}`, s.NS("orders"), bound, cluster.Members[i].Set)
	}
	orders.Mix(60)
	bridge.Stop()
	orders.Mix(60)
	orders.Transaction(2)
	s.Run()
	s.Check(orders, harness.Once)
}
