//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/change"
	"tailrace/internal/oplog"
	"tailrace/internal/source"
)

const builtMetric, offMetric = "tailrace_catch_up_events_total", "tailrace_catch_up_off"

// backlog stores a position, and returns a writer that has since made so many changes of 1 KB.
func (s scene) backlog(changes int) *harness.Writer {
	s.Set("SNAPSHOT=never", "CATCH_UP=oplog")
	s.do(`{"create":"orders"}`)
	s.Run().Stop()
	orders := s.Writer("orders")
	orders.Padding = 1000
	orders.Insert(10)
	orders.Mix(changes)
	s.fallBehind()
	return orders
}

func TestCatchUpFromTheOplogLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	// Transactions of more than five operations get several entries.
	server := harness.StartMongo(t, stack.MongoOptions{Auth: true, Args: []string{"--setParameter=maxNumberOfTransactionOperationsInSingleOplogEntry=5"}})
	s := newScene(t, harness.OnMongo(server.URI))
	s.needsOplog()
	s.doIn("admin", `{"createUser":"bridge","pwd":"hunter2","roles":[{"role":"read","db":%q}]}`, s.DB.Name())
	s.Set("MONGO_URI=" + server.URIAs("bridge", "hunter2"))
	orders := s.backlog(400)

	const refusal = "the MongoDB user may not read the oplog"
	s.doctorFinds("mongodb catch-up", "warning", refusal, `collection: "oplog.rs"`, `grantRolesToUser("bridge"`)
	bridge := s.Run()
	s.Check(orders, harness.Once)
	bridge.AwaitLog(refusal)
	bridge.AwaitAnswer("/status.json", 200, refusal)
	bridge.Stop()

	s.doIn("admin", `{"createRole":"oplog","roles":[],"privileges":[{"resource":{"db":"local","collection":"oplog.rs"},"actions":["find"]}]}`)
	s.doIn("admin", `{"grantRolesToUser":"bridge","roles":["oplog"]}`)
	s.doctorFinds("mongodb catch-up", "ok")
	for _, updates := range []int{12, 2} {
		orders.Mix(800)
		orders.Transaction(updates)
		s.do(`{"createIndexes":"orders","indexes":[{"key":{"k%d":1},"name":"k%[1]d"}]}`, updates)
	}
	s.fallBehind()
	bridge = s.Run()
	orders.Mix(20)
	s.Check(orders, harness.Once)
	s.audited("createIndexes", s.NS("orders"))
	if built, off := bridge.Metric(builtMetric), bridge.Metric(offMetric); built < 100 || off != 0 {
		t.Errorf("%v events were built, and the oplog is off in %v workers", built, off)
	}
	s.Set(`PIPELINE=[{"$match":{"operationType":"insert"}}]`)
	s.doctorFinds("mongodb catch-up", "warning", "TAILRACE_PIPELINE", s.NS("orders"))
}

func TestDifferenceFromTheChangeStreamTurnsTheOplogOffBeforeItIsPublished(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needsOplog()
	const forged = "a value that no log may hold"
	s.Set("MONGO_URI=" + harness.RewriteReplies(t, s.MongoURI, func(field *bson.E) {
		if document, _ := field.Value.(bson.D); field.Key == "o" && len(document) > 1 && document[0].Key == "_id" {
			field.Value = append(document, bson.E{Key: "forged", Value: forged})
		}
	}))
	orders := s.backlog(600)
	bridge := s.Run()
	said := bridge.AwaitLog("has turned itself off", s.NS("orders"), "the first field that differs is fullDocument")
	for _, record := range s.Check(orders, harness.Once) {
		if bytes.Contains(record.Value, []byte(forged)) {
			t.Fatalf("%s was published", record)
		}
	}
	if strings.Contains(said, forged) || strings.Contains(said, "5A1004") {
		t.Errorf("the log has a value or a token: %s", said)
	}
	if built, off := bridge.Metric(builtMetric), bridge.Metric(offMetric); built != 0 || off != 1 {
		t.Errorf("%v events were built, and the oplog is off in %v workers", built, off)
	}
	harness.Eventually(t, "the status", func() error { return lacks(s.Command("status").Stdout, "has turned itself off") })
	s.doctorFinds("mongodb catch-up", "warning", "has turned itself off")
}

// catchingUp is a reader of a scene's collection orders that turns to the oplog.
type catchingUp struct {
	*bothWays
	countingObserver
	spec source.Spec
}

// newCatchingUp writes a backlog of so many documents of 10 KB.
func newCatchingUp(s scene, uri string, documents int) *catchingUp {
	s.needsOplog()
	orders := change.Namespace{Database: s.DB.Name(), Collection: "orders"}
	s.do(`{"create":"orders"}`)
	c := &catchingUp{bothWays: newBothWays(s, uri),
		spec: source.Spec{Scope: orders, Selector: change.Selector{Include: change.Patterns{change.Pattern(orders)}}, Eager: true}}
	writer := s.Writer("orders")
	writer.Padding = 10_000
	for range documents / 10 {
		writer.Insert(10)
	}
	c.finish()
	return c
}

func (c *catchingUp) watch(ctx context.Context, spec source.Spec, after change.Position, observer source.Observer) <-chan source.Batch {
	return oplog.Source{Stream: c.stream, Observer: c, Off: new(atomic.Bool)}.Watch(ctx, spec, after, observer)
}

// interrupt reads the backlog, and acts once events have come from the oplog. The result must be the change stream's.
func (c *catchingUp) interrupt(action func()) {
	c.built.Store(0)
	acted, once := false, sync.OnceFunc(action)
	c.each = func(source.Batch) {
		if c.built.Load() > 0 {
			once()
			acted = true
		}
	}
	got := c.read(c.t, c.watch, c.spec, change.At(c.start))
	c.each = nil
	sameEvents(c.t, got, c.read(c.t, c.stream.Watch, c.spec, change.At(c.start)))
	if !acted {
		c.t.Fatal("no event came from the oplog")
	}
}

func TestLongCatchUpIsComparedAgain(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	var differ atomic.Bool
	c := newCatchingUp(s, harness.RewriteReplies(t, s.MongoURI, func(field *bson.E) {
		if field.Key == "wall" && differ.Load() {
			field.Value = bson.DateTime(1)
		}
	}), 1500)
	c.interrupt(func() {
		time.Sleep(6 * time.Second) // the interval passes while the reader waits with the batch that it has read ahead
		differ.Store(true)
	})
	if problem := c.problem.Load(); problem == nil || !strings.Contains((*problem).Error(), "wallTime") {
		t.Errorf("the difference was reported as %v", problem)
	}
}

func TestOplogThatWrapsDuringACatchUpIsLostHistory(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.OnMongo(harness.StartMongo(t, stack.MongoOptions{TinyOplog: true}).URI))
	var end atomic.Uint32
	reading, wrapped := make(chan struct{}), make(chan struct{})
	began := sync.OnceFunc(func() { close(reading) })
	c := newCatchingUp(s, harness.MongoProxy(t, s.MongoURI, func(_ string, command bson.Raw) bson.M {
		if through, _, _ := command.Lookup("filter", "ts", "$lte").TimestampOK(); through > end.Load() { // a comparison ends sooner
			began()
			<-wrapped
		}
		return nil
	}), 50)
	end.Store(c.end.T)
	batches := c.watch(t.Context(), c.spec, change.At(c.start), source.Observer{Failed: func(error) {}, Flowing: func() {}, Opened: func(bool) {}})
	for events := 0; ; {
		select {
		case <-reading:
			reading = nil
			s.wrapOplog("noisy")
			close(wrapped)
		case batch := <-batches:
			events += len(batch.Events)
			if errors.Is(batch.Err, source.ErrHistoryLost) && reading == nil {
				return
			}
			if batch.Err != nil || !batch.Settled.Before(c.end) {
				t.Fatalf("the stream came to %v with %d of 50 events: %v", batch.Settled, events, batch.Err)
			}
		}
	}
}

func TestCatchUpSurvivesAnElectionAndReadsNoWriteThatIsRolledBack(t *testing.T) {
	t.Parallel()
	set := harness.StartMongo(t, stack.MongoOptions{Members: 3})
	s := newScene(t, harness.OnMongo(set.URI))
	c := newCatchingUp(s, set.URI, 1500)
	primary, err := set.Primary(t.Context())
	harness.Must(t, err)
	stopReplication := func(mode string) {
		for _, member := range set.Members {
			if member != primary {
				_, err := member.Admin(t.Context(), bson.D{{Key: "configureFailPoint", Value: "stopReplProducer"}, {Key: "mode", Value: mode}})
				harness.Must(t, err)
			}
		}
	}
	stopReplication("alwaysOn")
	s.do(`{"insert":"orders","documents":[{"_id":"doomed"}],"writeConcern":{"w":1}}`)
	c.each = func(batch source.Batch) {
		for _, event := range batch.Events {
			if bytes.Contains(event, []byte("doomed")) {
				t.Fatal("a write was read that no majority has")
			}
		}
	}
	c.read(t, c.watch, c.spec, change.At(c.start))

	c.interrupt(func() {
		primary.Kill()
		stopReplication("off")
		harness.Eventually(t, "a new primary without the write", func() error {
			if err := s.DB.Collection("orders").FindOne(t.Context(), bson.M{"_id": "doomed"}).Err(); !errors.Is(err, mongo.ErrNoDocuments) {
				return fmt.Errorf("the query gives %v", err) //nolint:errorlint // it can be nil
			}
			return nil
		})
		s.put("orders", bson.M{"_id": "later"})
		c.end = s.now()
	})
	if problem := c.problem.Load(); problem != nil {
		t.Error(*problem)
	}
}

func TestOplogIsSuggestedWhenTheChangeStreamHoldsAWorkerBack(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needsOplog()
	var slow atomic.Int32 // replies
	s.intercept(func(name string, _ bson.Raw) bson.M {
		if name == "getMore" && slow.Add(-1) >= 0 {
			time.Sleep(5 * time.Second)
		}
		return nil
	})
	s.backlog(600)
	slow.Store(2)
	s.Set("CATCH_UP=stream")
	s.Start()
	harness.Eventually(t, "the status", func() error {
		return lacks(s.Command("status").Stdout, "TAILRACE_CATCH_UP=oplog would catch up faster")
	})
	s.doctorFinds("mongodb catch-up", "warning", s.NS("orders"), "set TAILRACE_CATCH_UP=oplog")
}
