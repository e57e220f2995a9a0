//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/harness"
)

// mirror is a scene with a target: by default another database of the same server.
type mirror struct {
	scene
	copy     *mongo.Database
	settings []string // of apply
}

func newMirror(t *testing.T, options ...harness.Option) mirror {
	s := newScene(t, options...)
	s.Watch("*")
	s.Set("ENCODING=bson")
	return s.mirrorOn(s.MongoURI)
}

func (s scene) mirrorOn(uri string) mirror {
	m := mirror{scene: s, copy: harness.Connect(s.t, uri).Database(s.Name + "copy")}
	m.settings = []string{"WATCH", "APPLY_URI=" + uri, "APPLY_TOPICS=" + s.NS("*"), "APPLY_RENAME=" + s.NS("*") + "=" + m.copy.Name() + ".*"}
	return m
}

func (m mirror) launch(settings []string, args ...string) *harness.Bridge {
	m.t.Helper()
	return m.Launch(slices.Concat(m.settings, settings), args...)
}

func (m mirror) apply(settings ...string) *harness.Bridge {
	m.t.Helper()
	return m.launch(settings, "apply")
}

func (m mirror) command(args ...string) harness.Result {
	m.t.Helper()
	return m.launch(nil, args...).Wait()
}

func (m mirror) contents(collection *mongo.Collection) (all []bson.Raw) {
	m.t.Helper()
	cursor, err := collection.Find(m.t.Context(), bson.D{}, options.Find().SetSort(bson.M{"_id": 1}))
	if err == nil {
		err = cursor.All(m.t.Context(), &all)
	}
	if err != nil { // the collection was dropped under the cursor
		return []bson.Raw{bson.Raw(err.Error())}
	}
	return all
}

// differs compares a collection with its copy, byte for byte.
func (m mirror) differs(name string) error {
	want, got := m.contents(m.DB.Collection(name)), m.contents(m.copy.Collection(name))
	for i := range min(len(want), len(got)) {
		if !bytes.Equal(want[i], got[i]) {
			return fmt.Errorf("%s has\n%.1000s, and its copy\n%.1000s", name, want[i], got[i])
		}
	}
	if len(want) != len(got) {
		return fmt.Errorf("%s has %d documents, and its copy %d", name, len(want), len(got))
	}
	return nil
}

func (m mirror) equal(applier *harness.Bridge, names ...string) {
	m.t.Helper()
	for _, name := range names {
		applier.Until("the copy of "+name+" is equal", func() error { return m.differs(name) })
	}
}

// neverParked is for scenes in which a park that passes would be a false alarm.
func (m mirror) neverParked(applier *harness.Bridge) {
	m.t.Helper()
	if strings.Contains(applier.Log(), `"parked"`) {
		m.t.Error("a topic was parked")
	}
}

func (m mirror) hasCollections(applier *harness.Bridge, want ...string) {
	m.t.Helper()
	applier.Until("the target has its collections", func() error {
		got, err := m.copy.ListCollectionNames(m.t.Context(), bson.D{})
		if slices.Sort(got); err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("it has %q, want %q", got, want)
		}
		return err
	})
}

func TestApplyIsExactAfterSnapshotsDropsAndRenames(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"events":               nil,
		"canonical documents":  {"FORMAT=document", "ENCODING=canonical"},
		"lookups exactly once": {"FULL_DOCUMENT=lookup", "ENCODING=canonical", "DELIVERY=exactly-once"},
		"one topic":            {"TOPIC={db}.all"},
		"no audit topic":       {"AUDIT_TOPIC=off"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMirror(t)
			m.Set(settings...)
			orders := m.Writer("orders")
			orders.Insert(600)
			stop := orders.Background() // deltas arrive before their documents' rows
			m.Run("SNAPSHOT_RATE=400")
			applier := m.apply()
			applier.Until("the copy is well under way", func() error {
				if count, err := m.copy.Collection("orders").CountDocuments(t.Context(), bson.D{}); err != nil || count < 600 {
					return fmt.Errorf("%d documents, %w", count, err)
				}
				return nil
			})
			stop()
			m.equal(applier, "orders")

			m.Writer("carts").Mix(100)
			m.equal(applier, "carts")
			m.do(`{"drop":"carts"}`)
			m.Writer("carts").Insert(5)
			m.Writer("staged").Insert(30)
			m.equal(applier, "carts", "staged")
			m.doIn("admin", `{"renameCollection":%q,"to":%q,"dropTarget":true}`, m.NS("staged"), m.NS("orders"))
			m.set("orders", 7, bson.M{"v": "after the rename"})
			m.equal(applier, "orders", "staged")
			m.do(`{"drop":"carts"}`)
			m.hasCollections(applier, "orders")
			if name != "no audit topic" {
				m.neverParked(applier)
			}
			applier.Stop()
		})
	}
}

func (m mirror) indexes(collection *mongo.Collection) (all []string) {
	cursor, err := collection.Indexes().List(m.t.Context())
	var specs []bson.M
	if err == nil && cursor.All(m.t.Context(), &specs) == nil {
		for _, spec := range specs {
			all = append(all, fmt.Sprint(map[string]any(spec)))
		}
	}
	slices.Sort(all)
	return all
}

func (m mirror) options(database *mongo.Database, name string) string {
	specs, _ := database.ListCollectionSpecifications(m.t.Context(), bson.M{"name": name})
	var options bson.M
	if len(specs) == 0 || bson.Unmarshal(specs[0].Options, &options) != nil {
		return "none"
	}
	return fmt.Sprint(map[string]any(options))
}

// defined waits until a copy has its source's options, and its indexes but for those held back.
func (m mirror) defined(applier *harness.Bridge, name string, heldBack ...string) {
	m.t.Helper()
	applier.Until("the copy of "+name+" has its options and indexes", func() error {
		want := slices.DeleteFunc(m.indexes(m.DB.Collection(name)), func(index string) bool {
			return slices.ContainsFunc(heldBack, func(held string) bool { return strings.Contains(index, "name:"+held) })
		})
		if got := m.indexes(m.copy.Collection(name)); !slices.Equal(got, want) {
			return fmt.Errorf("indexes %q, want %q", got, want)
		}
		if got, want := m.options(m.copy, name), m.options(m.DB, name); got != want {
			return fmt.Errorf("options %s, want %s", got, want)
		}
		return nil
	})
}

func TestApplyKeepsEveryIndexAndOption(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.needs(6, "events for indexes")
	m.do(`{"create":"users","collation":{"locale":"en","strength":2}}`)
	m.do(`{"insert":"users","documents":[{"_id":1,"email":"a"},{"_id":2,"email":"b"},{"_id":"old"}]}`)
	m.do(`{"collMod":"users","validator":{"email":{"$exists":true}}}`) // one document predates it
	m.do(`{"createIndexes":"users","indexes":[{"key":{"email":1},"name":"email","unique":true},{"key":{"at":1},"name":"expiry","expireAfterSeconds":60},
		{"key":{"bio":"text"},"name":"words","collation":{"locale":"simple"}},{"key":{"age":-1},"name":"age","partialFilterExpression":{"age":{"$gt":1}}}]}`)
	m.do(`{"createIndexes":"empty","indexes":[{"key":{"code":1},"name":"code","unique":true}]}`)
	m.Run()
	applier := m.apply()
	m.equal(applier, "users")
	m.defined(applier, "users", "email", "expiry")
	m.defined(applier, "empty", "code")

	m.do(`{"create":"later","clusteredIndex":{"key":{"_id":1},"unique":true}}`)
	m.do(`{"createIndexes":"later","indexes":[{"key":{"a":1},"name":"first"},{"key":{"b":1},"name":"second"},{"key":{"c":1},"name":"third"}]}`)
	m.do(`{"create":"view","viewOn":"users"}`)
	m.defined(applier, "later")
	m.do(`{"dropIndexes":"later","index":"first"}`)
	m.do(`{"collMod":"later","index":{"name":"second","hidden":true}}`)
	m.do(`{"collMod":"later","index":{"name":"third","expireAfterSeconds":5}}`)
	m.do(`{"collMod":"users","validator":{"email":{"$type":"string"}},"validationAction":"warn","changeStreamPreAndPostImages":{"enabled":true}}`)
	m.set("users", 1, bson.M{"email": "swap"})
	m.set("users", 2, bson.M{"email": "a"})
	m.set("users", 1, bson.M{"email": "b"})
	m.defined(applier, "later", "third")
	m.defined(applier, "users", "email", "expiry")

	m.exits(m.command("apply", "--finish"), 0, "finished")
	for _, name := range []string{"users", "empty", "later"} {
		m.equal(applier, name)
		m.defined(applier, name)
	}
	m.hasCollections(applier, "empty", "later", "system.views", "users", "view")
	m.neverParked(applier)
}

func TestApplyReportsItsStateAndProgress(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Run()
	m.Writer("orders").Insert(40)
	proxy := m.Proxy()
	applier := m.apply()
	m.equal(applier, "orders")
	applier.AwaitReady()
	applier.AwaitAnswer("/metrics", http.StatusOK, fmt.Sprintf(`tailrace_records_total{collection=%q,connector=%q} 40`, m.NS("orders"), m.Name), "tailrace_lag_seconds")
	applier.Until("it has stored a report", func() error {
		return m.Mongo.Database("_tailrace").Collection("reports").FindOne(t.Context(), bson.M{"topic": m.NS("orders"), "starting": false}).Err()
	})
	m.exits(m.command("status"), 0, "TOPIC", m.NS("orders"), "streaming")

	m.exits(m.command("verify", m.NS("orders")), 0, "equals", "40 documents")
	m.doIn(m.copy.Name(), `{"delete":"orders","deletes":[{"q":{"_id":1},"limit":1}]}`)
	m.doIn(m.copy.Name(), `{"update":"orders","updates":[{"q":{"_id":2},"u":{"$set":{"v":2.0}}},{"q":{"_id":"x"},"u":{"v":1},"upsert":true}]}`)
	m.exits(m.command("verify", m.NS("orders")), 1, "1 missing, 1 stale, 1 extra", `missing  {"_id":1}`, `stale    {"_id":2}`, `extra    {"_id":"x"}`)
	m.exits(m.command("verify", m.NS("typo")), 1, "neither")

	stall := proxy.Stall(harness.Kind(kmsg.Fetch))
	applier.AwaitAnswer("/readyz", http.StatusServiceUnavailable)
	applier.Until("the lag grows", func() error {
		if lag := applier.Metric("tailrace_lag_seconds"); lag < 1 {
			return fmt.Errorf("it is %g", lag)
		}
		return nil
	})
	stall.Release()
	applier.AwaitReady()
}

func TestApplyStaysWithinItsMemory(t *testing.T) {
	t.Parallel()
	m := newMirror(t, harness.WithoutRace())
	m.Run()
	const documents, limit = 120, 200 << 20
	for id := range documents {
		m.put("large", bson.M{"_id": id, "pad": strings.Repeat("x", 2<<20), "counts": bson.M{}})
	}
	applier := m.apply()
	await := func(filter bson.M) {
		applier.Until("every document is applied", func() error {
			if count, err := m.copy.Collection("large").CountDocuments(t.Context(), filter, options.Count().SetHint("_id_")); count != documents {
				return fmt.Errorf("%d are, %w", count, err)
			}
			return nil
		})
	}
	await(bson.M{})
	_, err := m.DB.Collection("large").UpdateMany(t.Context(), bson.D{}, bson.M{"$inc": bson.M{"counts.a": 1}}) // tiny deltas that need their documents
	harness.Must(t, err)
	applier.AwaitAnswer("/metrics", http.StatusOK, fmt.Sprintf("tailrace_records_total{collection=%q,connector=%q} %d", m.NS("large"), m.Name, 2*documents))
	await(bson.M{"counts.a": 1})
	peak := applier.PeakRSS()
	if t.Logf("peak %d MiB", peak>>20); peak > limit {
		t.Error("that is too much")
	}
}
