package readers

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/caarlos0/env/v11"
	"github.com/google/go-cmp/cmp"
	"github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
)

var orders = change.Namespace{Database: "shop", Collection: "orders"}

// bridge stands for the event loop: it stores each version before a record uses it, and numbers its ids after it.
type bridge struct {
	t        failer
	settings format.Settings
	encoder  *format.Encoder
	stored   json.RawMessage
	version  int
	texts    map[int]string // of the values, by version
	keyText  string
}

const keyID = 1000

// settingsOf names a registry, to which no encoder sends a request.
func settingsOf(t failer, variables ...string) format.Settings {
	settings, err := env.ParseAsWithOptions[format.Settings](env.Options{Environment: env.ToMap(append(variables, "SCHEMA_REGISTRY_URL=http://127.0.0.1"))})
	check(t, errors.Join(err, settings.Validate()))
	return settings
}

func newBridge(t failer, variables ...string) *bridge {
	b := &bridge{t: t, settings: settingsOf(t, variables...), texts: map[int]string{}}
	b.restart()
	return b
}

func (b *bridge) restart() {
	var err error
	b.encoder, err = format.New(b.settings, format.Collection{Namespace: orders, Schema: b.stored})
	check(b.t, err)
	b.accept()
}

func (b *bridge) accept() {
	pending := b.encoder.Pending()
	if pending == nil {
		return
	}
	b.stored = pending.Stored
	b.version = pending.Number
	if pending.Value != nil {
		if earlier, seen := b.texts[b.version]; seen && earlier != pending.Value.Text {
			b.t.Fatalf("version %d was\n%s\nand is now\n%s", b.version, earlier, pending.Value.Text)
		}
		b.texts[b.version] = pending.Value.Text
	}
	if pending.Key != nil {
		b.keyText = pending.Key.Text
	}
	b.encoder.Accept(uint32(b.version), keyID)
}

func snapshotOf(t failer, document bsoncore.Document) *change.Event {
	event := &change.Event{}
	check(t, event.Parse(change.AppendRow(nil, change.Snapshot, orders, change.AppendKey(nil, document, nil), document)))
	event.Position = []byte("826B38780A000000012B04")
	return event
}

// publish needs at most one new version for a document.
func (b *bridge) publish(document bsoncore.Document) format.Record {
	records, err := b.encoder.Encode(new(format.Output), snapshotOf(b.t, document))
	if errors.Is(err, format.ErrSchemaPending) {
		b.accept()
		records, err = b.encoder.Encode(new(format.Output), snapshotOf(b.t, document))
	}
	check(b.t, err)
	return records[0]
}

func TestEveryDocumentIsRebuiltFromItsRecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		encoding := rapid.SampledFrom(slices.Sorted(maps.Keys(decoders))).Draw(t, "encoding")
		shape := strings.Fields(rapid.SampledFrom([]string{
			"FORMAT=document", "FORMAT=document FLATTEN=_", "FORMAT=document METADATA_FIELDS=op,time,position,deleted", "FORMAT=event", "FORMAT=event FLATTEN=__",
		}).Draw(t, "settings"))
		shape = append(shape, "AVRO_SCHEMA=infer")
		b := newBridge(t, append(shape, "ENCODING="+encoding, "KEY_ENCODING="+encoding)...)
		guide := newBridge(t, append(shape, "ENCODING=avro")...) // its schema says which field each column holds
		all := rapid.SliceOfN(documents, 1, 12).Draw(t, "documents")
		sample, restart := all[:rapid.IntRange(0, len(all)).Draw(t, "sampled")], rapid.IntRange(0, len(all)).Draw(t, "restart")
		for _, each := range []*bridge{b, guide} {
			each.encoder.Learn(sample)
			each.accept()
		}

		var records []format.Record
		var versions []int
		for i, document := range all {
			if i == restart {
				b.restart()
			}
			record := b.publish(document)
			guide.publish(document)
			if i < len(sample) && b.version != 1 {
				t.Fatalf("a document of the sample needs version %d", b.version)
			}
			row := decoders[encoding](t, b.texts[b.version])(record.Value)
			schema := parseAvro(t, guide.texts[b.version])
			if shape[0] == "FORMAT=event" {
				row, schema = row["fullDocument"].(map[string]any), held(schema.Fields()[6].Type()).(*avro.RecordSchema)
			}
			expectValues(t, document, record, schema, row)
			if key := decoders[encoding](t, b.keyText)(record.Key); len(key) != 1 || key["_id"] != row["_id"] {
				t.Fatalf("the key %v is not the row's _id %v", key, row["_id"])
			}
			records = append(records, record)
			versions = append(versions, b.version)
		}

		// A document may now go into a column that came after it, and so need another version.
		for i, document := range all {
			if again := b.publish(document); !bytes.Equal(again.Key, records[i].Key) {
				t.Fatalf("published again, document %d has the key %q for %q", i, again.Key, records[i].Key)
			}
			expectSameAt(t, b, versions[i], document, records[i])
		}
		expectCompatible(t, guide.texts)
		if encoding == "protobuf" {
			expectSameByEverySchema(t, b.texts, versions[0], records[0])
		}
	})
}

// expectValues allows the raw header only where Extended JSON needs it too.
func expectValues(t failer, document bsoncore.Document, record format.Record, schema *avro.RecordSchema, row map[string]any) {
	if slices.ContainsFunc(record.Headers, func(h format.Header) bool { return h.Key == format.HeaderRaw && bytes.Contains(h.Value, document) }) {
		if _, exact, _ := extjson.Relaxed.AppendDocument(nil, document); !exact {
			return
		}
	}
	want := values(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: document})
	if difference := cmp.Diff(want, rebuild(t, schema, row)); difference != "" {
		t.Fatalf("%s became %v:\n%s", document, row, difference)
	}
}

// expectSameAt does what verify does.
func expectSameAt(t failer, b *bridge, version int, document bsoncore.Document, record format.Record) {
	at, err := b.encoder.At(version)
	check(t, err)
	var out format.Output
	event := snapshotOf(t, document)
	event.Position = []byte("827000000000000001")
	again, err := at.Encode(&out, event)
	check(t, err)
	if got, want := at.Comparable(&out, again[0].Value, again[0].Headers), at.Comparable(&out, record.Value, record.Headers); !bytes.Equal(got, want) || len(got) == 0 {
		t.Fatalf("under version %d %s is\n%q, and was\n%q", version, document, got, want)
	}
}

func expectCompatible(t failer, texts map[int]string) {
	var schemas []*avro.RecordSchema
	for _, text := range texts {
		schemas = append(schemas, parseAvro(t, text))
		expectDistinctNames(t, schemas[len(schemas)-1])
	}
	for _, reader := range schemas {
		for _, writer := range schemas {
			check(t, avro.NewSchemaCompatibility().Compatible(reader, writer))
		}
	}
}

func expectDistinctNames(t failer, schema avro.Schema) {
	switch s := held(schema).(type) {
	case *avro.ArraySchema:
		expectDistinctNames(t, s.Items())
	case *avro.RecordSchema:
		names := map[string]bool{}
		for _, field := range s.Fields() {
			names[strings.ToLower(fmt.Sprintf("%.63s", field.Name()))] = true
			expectDistinctNames(t, field.Type())
		}
		if len(names) != len(s.Fields()) || len(names) == 0 {
			t.Fatalf("an SQL engine would refuse the columns of %s", s)
		}
	}
}

// expectSameByEverySchema reads a record as a consumer does whose code was generated from a later version.
func expectSameByEverySchema(t failer, texts map[int]string, version int, record format.Record) {
	want := fmt.Sprint(protobufDecoder(t, texts[version])(record.Value))
	for later := version + 1; texts[later] != ""; later++ {
		if got := fmt.Sprint(protobufDecoder(t, texts[later])(record.Value)); got != want {
			t.Fatalf("version %d reads %s, and version %d wrote %s", later, got, version, want)
		}
	}
}
