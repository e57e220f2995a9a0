//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/e2e/harness"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/oplog"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

func TestOplogGivesTheEventsOfTheChangeStream(t *testing.T) {
	t.Parallel()
	compareWithOplog(t, rand.Uint64())
}

// compareWithOplog makes random writes, and reads them both ways for streams of every kind.
func compareWithOplog(t *testing.T, seed uint64) {
	s := newScene(t)
	s.needsOplog()
	t.Log("seed", seed)
	w := newOplogWriter(s, seed)
	b := newBothWays(s, s.MongoURI)
	for range 400 {
		w.plain()
	}
	for _, write := range oddWrites {
		write(w, s.DB.Collection("odd"))
	}
	for range 600 {
		if w.plain(); w.random.IntN(200) == 0 {
			w.odd()
		}
	}
	b.finish()

	database := change.Namespace{Database: s.DB.Name()}
	plain1 := change.Namespace{Database: s.DB.Name(), Collection: "plain1"}
	matching := func(collections string) change.Patterns {
		return change.Patterns{{Database: s.DB.Name(), Collection: collections}}
	}
	everything := change.Selector{Include: matching("*")}
	entries := b.entries(source.Spec{Scope: database})
	var observer countingObserver
	for name, spec := range map[string]source.Spec{
		"collection": {Scope: plain1, Selector: everything},
		"database":   {Scope: database, Selector: everything},
		"cluster":    {Selector: change.Selector{Include: change.Patterns{{Database: s.DB.Name() + "*", Collection: "*"}}, Exclude: matching("p*2")}},
		"some":       {Scope: database, Selector: change.Selector{Include: slices.Concat(matching("plain*"), matching("odd")), Within: matching("p*")}, Without: []change.Namespace{plain1}},
		"keys":       {Scope: database, Selector: everything, KeyOnly: true},
		"sessions":   {Scope: plain1, Selector: everything, KeyOnly: true, Sessions: true},
		"images":     {Scope: plain1, Selector: everything, Images: true},
		"before":     {Scope: plain1, Selector: everything, Before: true},
	} {
		t.Run(name, func(t *testing.T) {
			spec.Eager = true
			given := b.read(t, b.stream.Watch, spec, change.At(b.start))
			b.checkEntries(t, spec, entries, given)
			// Each start puts the changes between the two ways in other places.
			catchingUp := oplog.Source{Stream: b.stream, Comment: s.Name, Observer: &observer, Off: new(atomic.Bool)}
			for _, skipped := range []int{0, w.random.IntN(len(given) / 4), w.random.IntN(len(given))} {
				sameEvents(t, b.read(t, catchingUp.Watch, spec, tokenOf(given[skipped])), given[skipped+1:])
			}
		})
	}
	if problem := observer.problem.Load(); problem != nil {
		t.Error(*problem)
	}
	if observer.built.Load() == 0 {
		t.Error("no reading turned to the oplog")
	}
}

type countingObserver struct {
	built   atomic.Int64
	problem atomic.Pointer[error]
}

func (o *countingObserver) Built(events int)     { o.built.Add(int64(events)) }
func (o *countingObserver) Unusable(cause error) { o.problem.Store(&cause) }
func (o *countingObserver) Differed(cause error) { o.problem.Store(&cause) }

// bothWays reads a stretch of a scene's writes.
type bothWays struct {
	scene
	stream     source.Reader
	start, end bson.Timestamp
	each       func(source.Batch) // if set, sees every batch that is read
}

// newBothWays begins the stretch.
func newBothWays(s scene, uri string) *bothWays {
	client, err := mongodb.Connect(mongodb.Settings{URI: setting.Secret(uri)}, s.Name)
	harness.Must(s.t, err)
	s.t.Cleanup(client.Close)
	harness.Must(s.t, client.Inspect(s.t.Context()))
	b := &bothWays{scene: s, stream: source.NewReader(client, s.Name)}
	b.start = b.now()
	return b
}

// finish ends the stretch, and waits until a reader of it is far behind.
func (b *bothWays) finish() {
	b.end = b.fallBehind()
}

// now returns the time of a new entry that a majority has.
func (s scene) now() (now bson.Timestamp) {
	now.T, now.I = s.doIn("admin", `{"appendOplogNote":1,"data":{},"writeConcern":{"w":"majority"}}`).Lookup("operationTime").Timestamp()
	return now
}

// fallBehind returns a cluster time after all writes so far, once the head of the oplog is two seconds past it.
func (s scene) fallBehind() bson.Timestamp {
	end := s.now()
	harness.Eventually(s.t, "the oplog to move on", func() error {
		if s.now().T < end.T+2 {
			return fmt.Errorf("it is near %v", end)
		}
		return nil
	})
	return end
}

type watchFunc func(context.Context, source.Spec, change.Position, source.Observer) <-chan source.Batch

// read returns the events after a position, and checks what each batch says of those to come.
func (b *bothWays) read(t *testing.T, watch watchFunc, spec source.Spec, after change.Position) (events []bsoncore.Document) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	batches := watch(ctx, spec, after, source.Observer{Failed: func(err error) { t.Log(err) }, Flowing: func() {}, Opened: func(bool) {}})
	for settled := (bson.Timestamp{}); settled.Before(b.end); {
		batch := <-batches
		harness.Must(t, batch.Err)
		if b.each != nil {
			b.each(batch)
		}
		for _, event := range batch.Events {
			if position := tokenOf(event); position <= after || position > batch.Position || !position.Time().After(settled) {
				t.Fatalf("%s came after %s and the time %v, in a batch up to %s", position, after, settled, batch.Position)
			} else if !position.Time().After(b.end) {
				events = append(events, event)
			}
		}
		if batch.Position < after {
			t.Fatalf("the position went back from %s to %s", after, batch.Position)
		}
		after = batch.Position
		if batch.Settled.After(settled) {
			settled = batch.Settled
		}
	}
	return events
}

// entries returns those that are read for a stream.
func (b *bothWays) entries(spec source.Spec) (entries []bson.Raw) {
	filter := bson.M{"ts": bson.M{"$gte": b.start, "$lte": b.end}, "$or": oplog.Conditions(spec)}
	cursor, err := b.Mongo.Database("local").Collection("oplog.rs").Find(b.t.Context(), filter)
	harness.Must(b.t, err)
	harness.Must(b.t, cursor.All(b.t.Context(), &entries))
	return entries
}

// checkEntries compares each entry that is known with the stream's events of its time, and requires
// the plain ones to be known, and the query to leave out none that has an event.
func (b *bothWays) checkEntries(t *testing.T, spec source.Spec, entries []bson.Raw, given []bsoncore.Document) {
	byTime := map[bson.Timestamp][]bsoncore.Document{}
	for _, event := range given {
		byTime[tokenOf(event).Time()] = append(byTime[tokenOf(event).Time()], event)
	}
	builder, count := oplog.NewBuilder(b.stream.Server, spec), 0
	for _, entry := range entries {
		built, time, known := builder.Append(nil, bsoncore.Document(entry))
		if count += len(built); known {
			sameEvents(t, built, byTime[time])
		} else if bytes.Contains(entry, []byte(b.NS("plain"))) && !spec.Images && !spec.Before {
			t.Fatalf("this entry is left to the change stream: %s", entry)
		}
	}
	if count < len(given)/10 {
		t.Errorf("only %d of %d events were built", count, len(given))
	}
	for _, entry := range b.entries(spec) {
		var time bson.Timestamp
		time.T, time.I = entry.Lookup("ts").Timestamp()
		delete(byTime, time)
	}
	for _, events := range byTime {
		t.Fatalf("the query leaves out the entry of %s", events[0])
	}
}

func sameEvents(t *testing.T, got, want []bsoncore.Document) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("event %d is\n%s\nand the change stream gives\n%s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("there are %d events, and the change stream gives %d: %.2000s", len(got), len(want), fmt.Sprint(slices.Concat(got, want)[2*min(len(got), len(want)):]))
	}
}

func tokenOf(event bsoncore.Document) change.Position {
	return change.Position(event.Lookup("_id", "_data").StringValue())
}

func (s scene) needsOplog() { s.needs(6, "oplog that Tailrace reads") }
