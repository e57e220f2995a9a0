//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/e2e/harness"
	"tailrace/internal/extjson/bsontest"
)

// snapshotFill inserts the documents that build returns for 0 to count-1.
func snapshotFill(s scene, name string, count int, build func(i int) bson.M) *mongo.Collection {
	s.T.Helper()
	documents := make([]bson.M, count)
	for i := range documents {
		documents[i] = build(i)
	}
	_, err := s.DB.Collection(name).InsertMany(s.T.Context(), documents)
	harness.Must(s.T, err)
	return s.DB.Collection(name)
}

func snapshotNumbered(from int) func(int) bson.M {
	return func(i int) bson.M { return bson.M{"_id": from + i, "n": i} }
}

func snapshotRename(s scene, from, to string) {
	s.T.Helper()
	s.doIn("admin", `{"renameCollection":%q,"to":%q,"dropTarget":true}`, s.NS(from), s.NS(to))
}

func snapshotRows(records []harness.Record) []harness.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r harness.Record) bool { return r.Op() != "snapshot" })
}

func snapshotWantRows(t testing.TB, records []harness.Record, want int) {
	t.Helper()
	if got := len(snapshotRows(records)); got != want {
		t.Fatalf("the topic has %d snapshot rows, want %d", got, want)
	}
}

// snapshotCommand runs the binary, and requires an exit status and texts in its output.
func snapshotCommand(s scene, settings []string, args string, code int, texts ...string) harness.Result {
	s.T.Helper()
	result := s.Launch(settings, strings.Fields(args)...).Wait()
	s.exits(result, code, texts...)
	return result
}

func TestSnapshotPagesFromAnIDOfEveryType(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	ids := []any{bson.MinKey{}, bson.MaxKey{}, false, "", "$_id", bson.D{}, bson.CodeWithScope{Code: "1", Scope: bson.D{}}}
	for _, class := range bsontest.IDClasses() {
		ids = append(ids, bson.RawValue{Type: bson.Type(class[0].Type), Value: class[0].Data})
	}
	orders := snapshotFill(s, "orders", len(ids), func(i int) bson.M { return bson.M{"_id": ids[i], "n": i} })

	s.Run("FORMAT=document", "ENCODING=bson", "SNAPSHOT_RATE=19") // which makes pages of one row
	snapshotWantRows(t, s.CheckFolded(s.NS("orders"), orders, harness.Once), len(ids))
}

func TestInterruptedSnapshotContinuesWhereItStopped(t *testing.T) {
	t.Parallel()
	const count = 12_000 // enough to be cut into ranges
	s := newScene(t)
	s.Set("FORMAT=document")
	orders := snapshotFill(s, "orders", count, func(i int) bson.M {
		ids := []any{i, fmt.Sprint(i), bson.NewObjectID(), bson.DateTime(i), bson.M{"x": i}, bson.Binary{Data: fmt.Append(nil, i)}}
		return bson.M{"_id": ids[i%len(ids)]}
	})
	reader := s.Reader(s.NS("orders"))
	bridge := s.Run("SNAPSHOT_RATE=2000")
	reader.Await(count / 3)
	bridge.Stop()
	stopped := len(reader.Read())
	if stopped == count {
		t.Fatal("the copy ended before it was interrupted")
	}

	bridge = s.Run("SNAPSHOT_RATE=1000")
	reader.Await(stopped + 500)
	bridge.Kill()
	killed := reader.Read()
	if distinct := len(harness.Latest(killed)); distinct != len(killed) {
		t.Fatalf("after a clean stop, %d rows are of %d documents", len(killed), distinct)
	}

	s.Run()
	if rows := len(s.CheckFolded(s.NS("orders"), orders, harness.Once)); rows-count > len(killed)-stopped {
		t.Fatalf("%d rows were repeated, and the killed run had published only %d", rows-count, len(killed)-stopped)
	}
}

func TestSnapshotOfUnusualCollectionsReadsEachDocumentOnce(t *testing.T) {
	t.Parallel()
	const count, caseless, clustered = 400, `,"collation":{"locale":"en","strength":2}`, `,"clusteredIndex":{"key":{"_id":1},"unique":true}`
	number := func(i int) any { return i }
	text := func(i int) any { return fmt.Sprintf("%c%d", "aBcD"[i%4], i) }
	compound := func(i int) any { return bson.D{{Key: "tenant", Value: text(i % 7)}, {Key: "n", Value: i}} }
	mixed := func(i int) any { return []any{i, text(i), compound(i), bson.NewObjectID(), bson.DateTime(i)}[i%5] }
	kinds := map[string]struct {
		options string
		id      func(int) any
	}{
		"caseless": {caseless, text}, "compound": {"", compound}, "caselessmixed": {caseless, mixed},
		"capped":    {`,"capped":true,"size":1000000`, mixed},
		"clustered": {clustered, number}, "clusteredmixed": {clustered, mixed}, "clusteredcaseless": {clustered + caseless, mixed},
		"clusteredtext": {clustered + caseless, text}, "clusteredcompound": {clustered, compound},
	}
	s := newScene(t)
	s.Watch("*")
	for name, kind := range kinds {
		if strings.Contains(kind.options, clustered) && s.major() < 6 {
			delete(kinds, name)
			continue
		}
		s.do(`{"create":%q%s}`, name, kind.options)
		snapshotFill(s, name, count, func(i int) bson.M { return bson.M{"_id": kind.id(i)} })
	}
	s.do(`{"create":"system.profile","capped":true,"size":20000000}`)
	s.do(`{"profile":2}`)

	s.Run("FORMAT=document", "ENCODING=bson", "SNAPSHOT_RATE=500") // eight pages each
	for name := range kinds {
		snapshotWantRows(t, s.CheckFolded(s.NS(name), s.DB.Collection(name), harness.Once), count)
		if pages, examined := snapshotWork(s, s.DB, name); pages < 8 || examined > count+pages {
			t.Errorf("%s: the server examined %d entries for %d documents in %d pages", name, examined, count, pages)
		}
	}
}

// snapshotWork adds up what the profiler saw of a collection's queries.
func snapshotWork(s scene, profiled *mongo.Database, name string) (queries, examined int) {
	cursor, err := profiled.Collection("system.profile").Find(s.T.Context(), bson.M{"ns": s.NS(name), "appName": bson.Regex{Pattern: "^tailrace"}})
	harness.Must(s.T, err)
	var entries []struct {
		Keys      int `bson:"keysExamined"`
		Documents int `bson:"docsExamined"`
	}
	harness.Must(s.T, cursor.All(s.T.Context(), &entries))
	for _, entry := range entries {
		examined += max(entry.Keys, entry.Documents)
	}
	return len(entries), examined
}

func TestRowsStandAtTheirPlaceAmongWrites(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			orders := s.Writer("orders")
			orders.Insert(400)
			stop := orders.Background()
			bridge := s.Run("DELIVERY="+delivery, "SNAPSHOT_RATE=300")
			bridge.AwaitLog(`"copied"`)
			// In the second copy each row follows known versions, which the validator holds it to.
			snapshotCommand(s, nil, "snapshot --wait "+s.NS("orders"), 0)
			stop()

			records := s.Check(orders, harness.Rules{NoReplays: true, Copied: true})
			if rows := len(snapshotRows(records)); rows < 600 || rows == len(records) {
				t.Fatalf("%d of %d records are rows, want two copies and some events", rows, len(records))
			}
		})
	}
}

func TestPipelineHoldsForRowsAndLookups(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// A stream's pipeline minds case whatever the collection's collation.
	s.do(`{"create":"orders","collation":{"locale":"en","strength":2}}`)
	snapshotFill(s, "orders", 90, func(i int) bson.M {
		return bson.M{"_id": i, "tenant": []string{"a", "A", "b"}[i%3], "secret": "hush"}
	})
	bridge := s.Run("FULL_DOCUMENT=lookup", `PIPELINE=[{"$match":{"fullDocument.tenant":"a"}},{"$unset":"fullDocument.secret"}]`)
	bridge.AwaitLog(`"copied"`)
	s.do(`{"update":"orders","updates":[{"q":{},"u":{"$set":{"seen":true}},"multi":true}]}`)

	records := s.Reader(s.NS("orders")).Await(60)
	snapshotWantRows(t, records, 30)
	for _, record := range records {
		if record.Field("fullDocument", "tenant").StringValue() != "a" || strings.Contains(string(record.Value), "hush") ||
			record.Field("operationType").StringValue() != record.Op() {
			t.Fatalf("%v: %s", record, record.Value)
		}
	}
}

func TestRestartMakesNoSecondSnapshot(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "empty")
	orders, empty := s.Writer("orders"), s.Writer("empty")
	orders.Insert(3)
	s.Run().Stop()
	s.Run().Kill()

	orders.Insert(1)
	empty.Insert(1)
	s.Run().Stop() // it is not ready before a copy has had a round
	s.Run()
	snapshotWantRows(t, s.Check(orders, harness.Rules{Copied: true}), 3)
	snapshotWantRows(t, s.Check(empty, harness.AtLeastOnce), 0)
}

func TestSnapshotOnlyKeepsToItsRateAndExits(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("SNAPSHOT=only", "FORMAT=document", "SNAPSHOT_RATE=200")
	orders := snapshotFill(s, "orders", 400, snapshotNumbered(0))
	began := time.Now()
	snapshotCommand(s, nil, "run", 0)
	// The first page and the last are not waited for.
	if took := time.Since(began); took < 1800*time.Millisecond {
		t.Errorf("400 documents at 200 a second took %s", took)
	}
	snapshotCommand(s, nil, "run", 0)
	snapshotWantRows(t, s.CheckFolded(s.NS("orders"), orders, harness.Once), 400)
	snapshotCommand(s, nil, "verify "+s.NS("orders"), 0, "400 documents")
}

func TestSnapshotIsMadeOnRequestWhereNoneIsByDefault(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	orders.Insert(20)
	bridge := s.Run("SNAPSHOT=never")
	orders.Insert(1)
	snapshotWantRows(t, s.Reader(orders.Topic).Await(1), 0)
	snapshotCommand(s, nil, "snapshot "+s.NS("other"), 1, "does not watch")
	bridge.Stop()

	snapshotCommand(s, nil, "snapshot "+s.NS("orders"), 0)
	s.Run("SNAPSHOT=never")
	snapshotWantRows(t, s.Reader(orders.Topic).Await(22), 21)
}

func TestCollectionThatJoinsLaterGetsASnapshot(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	for _, name := range []string{"orders", "logs_old", "staging"} {
		snapshotFill(s, name, 20, snapshotNumbered(0))
	}
	bridge := s.Run()
	s.CheckFolded(s.NS("orders"), s.DB.Collection("orders"), harness.Once)
	bridge.Stop()

	s.Watch("orders", "logs_*")
	s.Run()
	snapshotRename(s, "staging", "logs_new")
	for _, name := range []string{"logs_new", "logs_old", "orders"} {
		snapshotWantRows(t, s.CheckFolded(s.NS(name), s.DB.Collection(name), harness.Once), 20)
	}
}

func TestSnapshotEndsThoughInsertsOutrunIt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	orders := snapshotFill(s, "orders", 60, snapshotNumbered(0))
	bridge := s.Run("SNAPSHOT_RATE=30")
	snapshotFill(s, "orders", 500, snapshotNumbered(60))
	bridge.AwaitLog(`"copied"`)
	snapshotWantRows(t, s.CheckFolded(s.NS("orders"), orders, harness.Once), 60)
}

func TestRowThatCannotBePublishedParksTheSnapshotThere(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*") // so that it goes on running
	s.CreateTopic(s.NS("orders"), 3, "max.message.bytes=20000")
	snapshotFill(s, "orders", 30, func(i int) bson.M { return bson.M{"_id": i, "text": noise(map[int]int{20: 50_000}[i])} })
	bridge := s.Start()
	bridge.AwaitLog("parked", "document 20", "max.message.bytes")
	s.listed("parked")
	snapshotWantRows(t, s.Reader(s.NS("orders")).Read(), 20)

	snapshotCommand(s, nil, "checkpoints skip "+s.NS("orders"), 0)
	bridge.AwaitLog(`"copied"`)
	if records := s.Reader(s.NS("orders")).Await(29); len(records) != 29 || len(harness.Latest(records)) != 29 {
		t.Fatalf("want each of the other 29 once, got %v", records)
	}
}

func TestPipelineThatFailsOnARowIsNamedWithoutItsValues(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.put("orders", bson.M{"_id": 1, "card": "hush"})
	s.Set("FORMAT=document", `PIPELINE={"$set":{"fullDocument.card":{"$toInt":"$fullDocument.card"}}}`)
	bridge := s.Start()
	stopWhenParked(bridge, "TAILRACE_PIPELINE fails")
	verified := snapshotCommand(s, nil, "verify "+s.NS("orders"), 1, "TAILRACE_PIPELINE fails")
	if output := bridge.Log() + verified.Stdout + verified.Stderr; strings.Contains(output, "hush") {
		t.Fatal(output)
	}
}
