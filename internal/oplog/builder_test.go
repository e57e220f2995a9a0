package oplog

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// That built events are the server's is tested against servers, in e2e. These are the entries that none of them writes.

const (
	uuid    = `{"$binary":{"base64":"3BB8HPoESTmnuWfVtn6pcQ==","subType":"04"}}`
	orders  = `"ns":"shop.orders","ui":` + uuid
	times   = `"ts":{"$timestamp":{"t":1799083022,"i":1}},"t":{"$numberLong":"1"},"v":{"$numberLong":"2"},"wall":{"$date":"2027-01-04T17:17:02Z"}`
	session = `"lsid":{"id":` + uuid + `},"txnNumber":{"$numberLong":"1"}`
	insert  = `"op":"i",` + orders + `,"o":{"_id":1,"a":2},"o2":{"_id":1}`
)

func entryOf(fields ...string) bsoncore.Document {
	return bsontest.Parse("{" + strings.Join(append(fields, times), ",") + "}")
}

func diffOf(diff string) string {
	return `"op":"u",` + orders + `,"o":{"$v":2,"diff":` + diff + `},"o2":{"_id":{"k":{"$numberLong":"7"},"s":"x"}}`
}

func applyOpsOf(further string, operations ...string) string {
	return `"op":"c","ns":"admin.$cmd","o":{"applyOps":[{` + strings.Join(operations, "},{") + `}]` + further + `}`
}

func shopBuilder(major int) *Builder {
	return NewBuilder(mongodb.Server{Major: major}, source.Spec{Scope: change.Namespace{Database: "shop"}})
}

var knownEntries = []struct {
	entry  bsoncore.Document
	events int
}{
	{entryOf(insert), 1},
	{entryOf(`"op":"i",` + orders + `,"o":{"_id":"no o2"}`), 1},
	{entryOf(`"op":"d",` + orders + `,"o":{"_id":` + uuid + `}`), 1},
	{entryOf(`"op":"u",` + orders + `,"o":{"_id":1.0,"a":2},"o2":{"_id":1.0}`), 1},
	{entryOf(diffOf(`{"d":{"x":false},"u":{"a.b":[1,[2]]},"i":{"c":1},"sl":{"a":true,"l":3,"u1":5,"s2":{"u":{"0":1}}}}`)), 1},
	{entryOf(applyOpsOf("", insert, insert+`,"fromMigrate":true`, diffOf(`{}`), `"op":"i","ns":"other.orders","new":1`), session), 2},
	{entryOf(insert, `"fromMigrate":true`), 0},
	{entryOf(`"op":"n","ns":"","o":{"msg":"periodic noop"}`), 0},
	{entryOf(`"op":"c","ns":"other.$cmd","o":{"drop":"orders"}`), 0},
	{entryOf(`"op":"i","ns":"shop.system.buckets.x","o":{"_id":1}`), 0},
}

var unknownEntries = map[string]bsoncore.Document{
	"a new field":                entryOf(insert, `"new":1`),
	"a new operation":            entryOf(`"op":"x",` + orders + `,"o":{"_id":1}`),
	"a new version":              entryOf(insert, `"v":{"$numberLong":"3"}`),
	"a new kind of batch":        entryOf(applyOpsOf("", insert), `"multiOpType":2`),
	"a new field in a batch":     entryOf(applyOpsOf("", insert, insert+`,"new":1`)),
	"a new version of diff":      entryOf(`"op":"u",` + orders + `,"o":{"$v":3,"diff":{}},"o2":{"_id":1}`),
	"a new section of a diff":    entryOf(diffOf(`{"b":{"a":{"o":1}}}`)),
	"sections out of order":      entryOf(diffOf(`{"i":{"a":1},"u":{"b":1}}`)),
	"a new change to an array":   entryOf(diffOf(`{"sa":{"a":true,"d1":1}}`)),
	"an update of the old kind":  entryOf(`"op":"u",` + orders + `,"o":{"$set":{"a":1}},"o2":{"_id":1}`),
	"a replacement with $v":      entryOf(`"op":"u",` + orders + `,"o":{"_id":1,"$v":2},"o2":{"_id":1}`),
	"no UUID":                    entryOf(`"op":"d","ns":"shop.orders","o":{"_id":1}`),
	"a decimal _id":              entryOf(`"op":"d",` + orders + `,"o":{"_id":{"$numberDecimal":"1"}}`),
	"a no-op that is an event":   entryOf(`"op":"n",` + orders + `,"o":{},"o2":{"shardCollection":"shop.orders"}`),
	"DDL":                        entryOf(`"op":"c","ns":"shop.$cmd","o":{"drop":"orders"}`),
	"DDL in a transaction":       entryOf(applyOpsOf("", insert, `"op":"c","ns":"shop.$cmd","o":{"create":"x"}`), session),
	"a view":                     entryOf(`"op":"i","ns":"shop.system.views","o":{"_id":"shop.v"}`),
	"a prepared transaction":     entryOf(applyOpsOf(`,"prepare":true`, insert), session),
	"its commit":                 entryOf(`"op":"c","ns":"admin.$cmd","o":{"commitTransaction":1}`, session),
	"a transaction's last entry": entryOf(applyOpsOf("", insert), session, `"prevOpTime":{"ts":{"$timestamp":{"t":1,"i":1}},"t":{"$numberLong":"1"}}`),
	"a huge description":         entryOf(diffOf(fmt.Sprintf(`{"s%s":{"u":{%s"z":1}}}`, strings.Repeat("n", 100_000), strings.Repeat(`"a":1,`, 50)))),
}

func TestEntryOutsideTheListIsLeftToTheChangeStream(t *testing.T) {
	builder := shopBuilder(8)
	for name, entry := range unknownEntries {
		if events, _, known := builder.Append(nil, entry); known || len(events) > 0 {
			t.Errorf("%s gives %v", name, events)
		}
	}
	for _, known := range knownEntries {
		if events, _, ok := builder.Append(nil, known.entry); !ok || len(events) != known.events {
			t.Errorf("%s gives %v, %t", known.entry, events, ok)
		}
	}
}

func TestKindOfEventThatHasNotBeenComparedIsNotBuilt(t *testing.T) {
	builder := shopBuilder(8)
	events, _, _ := builder.Append(nil, entryOf(insert))
	builder.allowed = kindOf(events[0])
	for text, want := range map[string]bool{insert: true, diffOf(`{}`): false, applyOpsOf("", insert) + "," + session: false} {
		if _, _, known := builder.Append(nil, entryOf(text)); known != want {
			t.Errorf("%s is built: %t", text, known)
		}
	}
}

func TestBuilderAllocatesNothingForAnEvent(t *testing.T) {
	builder, events := shopBuilder(8), make([]bsoncore.Document, 0, 10)
	// The average is rounded down, which leaves out the blocks that many events share.
	if count := testing.AllocsPerRun(1000, func() {
		for _, known := range knownEntries {
			builder.Append(events, known.entry)
		}
	}); count > 0 {
		t.Errorf("%v allocations", count)
	}
}

// FuzzEntry requires that no entry crashes the builder, or makes it give an
// event that the event loop cannot read or change one that it has given.
func FuzzEntry(f *testing.F) {
	for _, known := range knownEntries {
		f.Add([]byte(known.entry))
	}
	for _, entry := range unknownEntries {
		f.Add([]byte(entry[:min(len(entry), 1000)]))
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		for _, major := range []int{6, 8} {
			builder := shopBuilder(major)
			earlier, _, _ := builder.Append(nil, knownEntries[0].entry)
			kept := bytes.Clone(earlier[0])
			events, time, known := builder.Append(nil, entry)
			if !known && len(events) > 0 || !bytes.Equal(earlier[0], kept) {
				t.Fatalf("an entry that is known: %t has given %d events, after %x", known, len(events), earlier[0])
			}
			last := builder.token.highWaterMark(time)
			for _, raw := range events {
				var event change.Event
				err := event.Parse(raw)
				position := change.Position(event.Position)
				if err != nil || !event.Op.OnDocument() || event.Key == nil || position <= last || position.Time() != time || change.UUID(event.Position) == nil {
					t.Fatalf("%x follows %s: %v", raw, last, err)
				}
				last = position
			}
		}
	})
}

func BenchmarkBuilder(b *testing.B) {
	order := `"op":"i",` + orders + `,"o":` + bsontest.OrderEvent().Lookup("fullDocument").Document().String() + `,"o2":{"_id":{"$oid":"596e275826f08b2730779e1f"}}`
	for name, entry := range map[string]bsoncore.Document{
		"insert": entryOf(session, order, `"stmtId":0`),
		"update": entryOf(diffOf(`{"u":{"status":"shipped","revision":2}}`)),
	} {
		b.Run(name, func(b *testing.B) {
			builder, events := shopBuilder(8), make([]bsoncore.Document, 0, 1)
			for b.Loop() {
				if _, _, known := builder.Append(events, entry); !known {
					b.Fatal("the entry is unknown")
				}
			}
		})
	}
}
