//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// applies waits until an instance has applied more records.
func (m mirror) applies(applier *harness.Bridge, more float64) {
	m.t.Helper()
	applier.AwaitAnswer("/healthz", 200)
	goal := applier.Metric("tailrace_records_total") + more
	applier.Until("it applies records", func() error {
		if got := applier.Metric("tailrace_records_total"); got < goal {
			return fmt.Errorf("%g of %g", got, goal)
		}
		return nil
	})
}

// holdCommand makes the next such command of apply wait on its way into the server, and returns once one does.
func (m mirror) holdCommand(server *stack.MongoServer, name string, milliseconds int, provoke func()) {
	m.t.Helper()
	reply, err := server.Admin(m.t.Context(), bson.D{{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: bson.M{"times": 1}},
		{Key: "data", Value: bson.M{"failCommands": bson.A{name}, "appName": "tailrace-apply-" + m.Name, "blockConnection": true, "blockTimeMS": milliseconds}}})
	harness.Must(m.t, err)
	provoke()
	_, err = server.Admin(m.t.Context(), bson.D{{Key: "waitForFailPoint", Value: "failCommand"},
		{Key: "timesEntered", Value: reply.Lookup("count").AsInt64() + 1}, {Key: "maxTimeMS", Value: harness.Patience.Milliseconds()}})
	harness.Must(m.t, err)
}

func TestTargetEqualsTheSourceAfterKillsAndElections(t *testing.T) {
	t.Parallel()
	// An open transaction of a dead instance would outlast the test.
	target := harness.StartMongo(t, stack.MongoOptions{Members: 3, Args: []string{"--setParameter=transactionLifetimeLimitSeconds=3600"}})
	m := newMirror(t).mirrorOn(target.URI)
	orders := m.Writer("orders")
	orders.Insert(300)
	stop := orders.Background()
	bridge, applier := m.Run(), m.apply()
	m.applies(applier, 100)

	m.holdCommand(target.Members[0], "insert", 1000, func() {})
	applier.Kill()
	bridge.Kill()
	m.Start()
	applier = m.apply()
	m.applies(applier, 100)

	harness.Must(t, target.Members[1].StepUp(t.Context()))
	m.applies(applier, 100)
	primary, err := target.Primary(t.Context())
	harness.Must(t, err)
	primary.Kill()
	m.applies(applier, 100)
	stop()
	m.equal(applier, "orders")
	m.neverParked(applier)
}

func TestReplaysInTheTopicNeverChangeTheTarget(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC_PARTITIONS=1", "AUDIT_TOPIC=off")
	m.Run()
	m.put("orders", bson.M{"_id": 1})
	m.do(`{"drop":"orders"}`)
	m.do(`{"insert":"orders","documents":[{"_id":2,"v":1},{"_id":3}]}`)
	m.set("orders", 2, bson.M{"v": 2})
	m.remove("orders", 3)
	records := m.expect(m.NS("orders"), "insert 1", "drop", "insert 2", "insert 3", "update 2", "delete 3")
	applier := m.apply()
	m.equal(applier, "orders")
	applier.Kill()
	for _, old := range records[:4] {
		harness.Must(t, m.Kafka.ProduceSync(t.Context(), &kgo.Record{Topic: old.Topic, Key: old.Key, Value: old.Value, Headers: old.Headers}).FirstErr())
	}
	m.put("orders", bson.M{"_id": 4})
	m.equal(m.apply(), "orders")
}

// holders returns how many instances hold the topics.
func holders(applier *harness.Bridge) int {
	var view struct {
		Workers []struct{ Owner, State string }
	}
	_, body := applier.Get("/status.json")
	_ = json.Unmarshal([]byte(body), &view)
	owners := map[string]bool{}
	for _, worker := range view.Workers {
		if worker.State == "streaming" {
			owners[worker.Owner] = true
		}
	}
	return len(owners)
}

func TestAReplacedApplyNeverOverwritesItsSuccessor(t *testing.T) {
	t.Parallel()
	target := harness.StartMongo(t, stack.MongoOptions{Args: []string{"--setParameter=transactionLifetimeLimitSeconds=3600"}})
	m := newMirror(t).mirrorOn(target.URI)
	m.settings = append(m.settings, "APPLY_TOPICS="+m.NS("orders")+","+m.NS("carts"))
	orders, carts := m.Writer("orders"), m.Writer("carts")
	orders.Insert(20)
	carts.Insert(20)
	m.Run()
	old := m.apply()
	m.equal(old, "orders", "carts")

	// It freezes inside a transaction, with a write in hand.
	m.holdCommand(target.Members[0], "insert", 1500, func() { m.put("orders", bson.M{"_id": 100, "v": "stale"}) })
	old.Pause()
	m.set("orders", 100, bson.M{"v": "fresh"})
	successor := m.apply()
	carts.Mix(20)
	m.equal(successor, "orders", "carts")

	old.Resume()
	successor.Until("the two share the topics", func() error {
		if count := holders(successor); count != 2 {
			return fmt.Errorf("%d hold them", count)
		}
		return nil
	})
	m.equal(successor, "orders", "carts")
	orders.Mix(20)
	carts.Mix(20)
	m.equal(successor, "orders", "carts")
	m.neverParked(old)
	m.neverParked(successor)
}

func TestALateDropSparesTheSuccessorsCollection(t *testing.T) {
	t.Parallel()
	target := harness.StartMongo(t, stack.MongoOptions{})
	m := newMirror(t).mirrorOn(target.URI)
	m.needs(6, "drop by UUID")
	m.Writer("orders").Insert(5)
	m.Run()
	old := m.apply()
	m.equal(old, "orders")
	const late = 20_000
	m.holdCommand(target.Members[0], "drop", late, func() { m.do(`{"drop":"orders"}`) })
	old.Stop()
	m.Writer("orders").Insert(3)
	successor := m.apply()
	m.equal(successor, "orders")
	successor.Until("the late drop has run", func() error {
		reply, err := target.Members[0].Admin(t.Context(), bson.D{{Key: "currentOp", Value: 1}, {Key: "command.drop", Value: "orders"}})
		if err == nil && strings.Contains(reply.String(), `"drop"`) {
			err = fmt.Errorf("it is still held")
		}
		return err
	})
	harness.Must(t, m.differs("orders"))
}

func TestApplyIsExactOnShards(t *testing.T) {
	t.Parallel()
	cluster := harness.SharedSharded(t)
	m := newMirror(t, harness.OnMongo(cluster.URI))
	shards := m.doIn("admin", `{"listShards":1}`).Lookup("shards")
	for _, split := range []struct{ ns, field string }{{m.NS("orders"), "region"}, {m.copy.Name() + ".orders", "v"}} {
		database, _, _ := strings.Cut(split.ns, ".")
		m.doIn("admin", `{"enableSharding":%q,"primaryShard":%s}`, database, bson.Raw(shards.Value).Lookup("0", "_id"))
		m.doIn("admin", `{"shardCollection":%q,"key":{%q:1}}`, split.ns, split.field)
		m.doIn("admin", `{"split":%q,"middle":{%q:50}}`, split.ns, split.field)
		m.doIn("admin", `{"moveChunk":%q,"find":{%q:50},"to":%s}`, split.ns, split.field, bson.Raw(shards.Value).Lookup("1", "_id"))
	}
	source := m.DB.Collection("orders")
	for id := range 10 {
		m.put("orders", bson.M{"_id": id, "region": 10 * id, "v": 10 * id})
	}
	m.Run()
	applier := m.apply()
	m.equal(applier, "orders")

	update := func(ctx context.Context, id int, fields bson.M) error {
		_, err := source.UpdateOne(ctx, bson.M{"_id": id, "region": 10 * id}, bson.M{"$set": fields})
		return err
	}
	harness.Must(t, update(t.Context(), 1, bson.M{"v": 99}))      // to another shard of the target
	harness.Must(t, update(t.Context(), 2, bson.M{"region": 99})) // and of the source
	harness.Must(t, update(t.Context(), 3, bson.M{"region": 31}))
	session, err := m.Mongo.StartSession()
	harness.Must(t, err)
	defer session.EndSession(t.Context())
	_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) { // its insert precedes its delete
		if err := update(ctx, 4, bson.M{"v": 41}); err != nil {
			return nil, err
		}
		return nil, update(ctx, 4, bson.M{"region": 98, "v": 97})
	})
	harness.Must(t, err)
	m.remove("orders", 9)
	m.equal(applier, "orders")

	m.do(`{"drop":"orders"}`)
	m.put("orders", bson.M{"_id": "again", "v": 1})
	m.equal(applier, "orders")
	entry, err := m.Mongo.Database("config").Collection("collections").FindOne(t.Context(), bson.M{"_id": m.copy.Name() + ".orders"}).Raw()
	if err != nil || entry.Lookup("key", "v").IsZero() {
		t.Errorf("the target has lost its shard key: %s, %v", entry, err)
	}
	m.neverParked(applier)
}
