package format

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/caarlos0/env/v11"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/setting"
)

var orders = change.Namespace{Database: "shop", Collection: "orders"}

const token = "826B38780A000000012B04"

func parseSettings(variables ...string) (s Settings, err error) {
	if err := env.ParseWithOptions(&s, env.Options{Environment: env.ToMap(variables)}); err != nil {
		return s, err
	}
	return s, s.Validate()
}

func mustSettings(t testing.TB, variables ...string) Settings {
	t.Helper()
	s, err := parseSettings(variables...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func newEncoder(t testing.TB, variables ...string) *Encoder {
	t.Helper()
	e, err := New(mustSettings(t, variables...), Collection{Connector: "app", Namespace: orders, DryRun: true})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func view(t testing.TB, raw bsoncore.Document) *change.Event {
	t.Helper()
	var event change.Event
	if err := event.Parse(raw); err != nil {
		t.Fatal(err)
	}
	if event.Position == nil {
		event.Position = []byte(token)
	}
	return &event
}

// write returns an event on document 1 of orders, with further fields in Extended JSON.
func write(t testing.TB, op, fields string) *change.Event {
	return view(t, bsontest.Parse(`{"operationType":"`+op+`","ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":1}`+strings.TrimSuffix(","+fields, ",")+`}`))
}

func row(t testing.TB, document bsoncore.Document) *change.Event {
	key := bsoncore.NewDocumentBuilder().AppendValue("_id", document.Lookup("_id")).Build()
	return view(t, change.AppendRow(nil, change.Snapshot, orders, key, document))
}

// brief shows records as "topic key => value", one a line.
func brief(records []Record, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	var lines []string
	for _, r := range records {
		if r.Value == nil {
			r.Value = []byte("tombstone")
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s => %s", r.Topic, r.Key, r.Value)))
	}
	return strings.Join(lines, "\n")
}

func header(r Record, key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

func TestEachFormatGivesTheRightRecordForAnEvent(t *testing.T) {
	const (
		document = `"fullDocument":{"_id":1,"at":{"$date":"2023-11-14T22:13:20Z"}}`
		before   = `"fullDocumentBeforeChange":{"_id":1,"n":2}`
		unwrap   = "FORMAT=debezium DEBEZIUM_TRANSFORM=unwrap"
		message  = `"fullDocument":{"_id":1,"aggregatetype":"order","aggregateid":7,`
	)
	for _, c := range []struct{ settings, op, fields, want string }{
		{"", "delete", "", `{"_id":1} => {"operationType":"delete","ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":1}}`},
		{"FORMAT=key", "insert", document, `{"_id":1} => {"operationType":"insert"}`},
		{"FORMAT=key", "drop", "", `{"ns":"shop.orders"} => {"operationType":"drop"}`},
		{"FORMAT=key SKIP_OPERATIONS=Update,insert,", "insert", document, ``},
		{"FORMAT=document ENCODING=plain KEY=plain", "insert", document, `1 => {"_id":1,"at":"2023-11-14T22:13:20.000Z"}`},
		{"FORMAT=document ENCODING=canonical", "update", `"fullDocument":{"_id":1}`, `{"_id":1} => {"_id":{"$numberInt":"1"}}`},
		{"FORMAT=document", "update", `"fullDocument":null`, ``},
		{"FORMAT=document", "delete", before, `{"_id":1} => tombstone`},
		{"FORMAT=document", "drop", "", ``},
		{"FORMAT=document", "insert", "", "error: the event has no fullDocument, which this format needs: let TAILRACE_PIPELINE keep it"},

		{unwrap, "update", `"fullDocument":null,"updateDescription":{"updatedFields":{"n":1}}`, ``},
		{unwrap, "insert", `"fullDocument":{"_id":1,"a":[{"x":1},{"y":2}],"mixed":[1,"b"]}`, `{"id":1} => {"_id":1,"a":[{"x":1,"y":null},{"x":null,"y":2}],"mixed":[1,"b"]}`},
		{unwrap + " DEBEZIUM_DELETES=drop", "delete", "", ``},
		{unwrap + " DEBEZIUM_DELETES=delete-to-tombstone KEY_CONVERTER=string", "delete", "", `Struct{id=1} => tombstone`},
		{unwrap + " DEBEZIUM_DELETES=rewrite DEBEZIUM_DELETES_WITH_ID=true", "delete", "", `{"id":1} => {"__deleted":true,"_id":1}`},
		{unwrap + " DEBEZIUM_DELETES=rewrite-with-tombstone", "delete", before, `{"id":1} => {"_id":1,"n":2,"__deleted":true}` + "\n" + `{"id":1} => tombstone`},
		{"FORMAT=mongo-kafka MONGO_KAFKA_PUBLISH=document", "delete", "", ``},
		{"FORMAT=mongo-kafka MONGO_KAFKA_PUBLISH=document MONGO_KAFKA_TOKEN_KEY=true", "insert", `"_id":{"_data":"82"},"fullDocument":{}`, `{"_id": {"_data": "82"}} => {}`},

		{"FORMAT=outbox", "insert", message + `"payload":{"n":1}}`, `outbox.event.order 7 => {"n":1}`},
		{"FORMAT=outbox OUTBOX_TOPIC=all OUTBOX_KEY_FIELD=to.id", "insert", `"fullDocument":{"_id":1,"to":{"id":"k"},"payload":"as \"is\""}`, `all k => as "is"`},
		{"FORMAT=outbox", "insert", message + `"payload":null}`, `outbox.event.order 7 => tombstone`},
		{"FORMAT=outbox", "update", message + `"payload":{}}`, ``},
		{"FORMAT=outbox", "delete", "", ``},
	} {
		if got := brief(newEncoder(t, strings.Fields(c.settings)...).Encode(new(Output), write(t, c.op, c.fields))); got != c.want {
			t.Errorf("%s, %s:\n got %s\nwant %s", c.settings, c.op, got, c.want)
		}
	}
}

func TestUnroutableOutboxDocumentIsAnError(t *testing.T) {
	for fields, want := range map[string]string{
		`"aggregateid":7,"payload":1`:                             `"aggregatetype" is missing`,
		`"aggregatetype":"a secret","aggregateid":7,"payload":1`:  `"aggregatetype" does not give a legal topic name`,
		`"aggregatetype":"secret","payload":1`:                    `"aggregateid" is missing`,
		`"aggregatetype":"secret","aggregateid":null,"payload":1`: `"aggregateid" is null`,
		`"aggregatetype":"secret","aggregateid":7`:                `"payload" is missing`,
	} {
		got := brief(newEncoder(t, "FORMAT=outbox").Encode(new(Output), write(t, "insert", `"fullDocument":{"_id":1,`+fields+`}`)))
		if !strings.Contains(got, "document 1 ") || !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s: %s", fields, got)
		}
	}
}

func TestDropReachesEveryPartition(t *testing.T) {
	records, _ := newEncoder(t).Encode(new(Output), write(t, "drop", ""))
	if got := fmt.Sprintf("%s", records[0].Headers); records[0].Place != Everywhere || got != "[{tailrace.op drop} {tailrace.ns shop.orders} {tailrace.position "+token+"}]" {
		t.Errorf("place %d, headers %s", records[0].Place, got)
	}
}

func TestInvalidUTF8IsKeptAndLeaksNoMaskedField(t *testing.T) {
	document := bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendString("name", "a\xff").AppendString("email", "secret").Build()
	records, err := newEncoder(t, "FORMAT=document", "FIELDS_MASK=email").Encode(new(Output), row(t, document))
	if got := brief(records, err); got != "{\"_id\":1} => {\"_id\":1,\"name\":\"a\ufffd\",\"email\":\"***\"}" {
		t.Fatal(got)
	}
	raw := bson.Raw(header(records[0], HeaderRaw))
	if raw.Lookup("name").StringValue() != "a\xff" || bytes.Contains(raw, []byte("secret")) {
		t.Errorf("%s is %q", HeaderRaw, []byte(raw))
	}
}

func TestReferenceIsSmallAndNoTombstone(t *testing.T) {
	document := bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendString("a", strings.Repeat("\xff", 1000)).Build()
	for _, format := range []string{"event", "document", "cloudevents", "debezium", "mongo-kafka"} {
		e := newEncoder(t, "FORMAT="+format)
		whole, _ := e.Encode(new(Output), row(t, document))
		got, err := e.Reference(new(Output), row(t, document))
		want := string(whole[0].Key) + ` => {"operationType":"snapshot","ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":1}}`
		if brief(got, err) != want || header(got[0], HeaderRaw) != nil || string(header(got[0], HeaderOversize)) != fmt.Sprint(len(whole[0].Value)) {
			t.Errorf("%s: %s %.100s", format, brief(got, err), got[0].Headers)
		}
	}
}

func TestOutputReleasesALargeBuffer(t *testing.T) {
	e, out := newEncoder(t, "FORMAT=debezium"), new(Output)
	large := row(t, bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendString("a", strings.Repeat("x", 4*connectdata.KeptBytes)).Build())
	for _, event := range []*change.Event{large, write(t, "delete", ""), write(t, "delete", "")} {
		if _, err := e.Encode(out, event); err != nil {
			t.Fatal(err)
		}
	}
	if held := cap(out.bytes) + cap(out.inner); held > connectdata.KeptBytes {
		t.Errorf("%d bytes are still held", held)
	}
}

func TestBadSettingIsRefused(t *testing.T) {
	for settings, variable := range map[string]string{
		"FORMAT=debezium ENCODING=bson":                                          "ENCODING",
		"FORMAT=outbox ENCODING=avro":                                            "ENCODING",
		"FORMAT=mongo-kafka KEY=plain":                                           "KEY",
		"FORMAT=document SKIP_OPERATIONS=delete":                                 "SKIP_OPERATIONS",
		"FORMAT=debezium VALUE_CONVERTER=bytes":                                  "VALUE_CONVERTER",
		"FIELDS_MASK=_id.email":                                                  "FIELDS_MASK",
		"FIELDS_MASK=fullDocument.email":                                         "FIELDS_MASK",
		"FIELDS_EXCLUDE=cards.*.number":                                          "FIELDS_EXCLUDE",
		"FIELDS_EXCLUDE=cards[].number":                                          "FIELDS_EXCLUDE",
		"FIELDS_RENAME=a":                                                        "FIELDS_RENAME",
		"FIELDS_MASK=a MASK_KEY_FILE=/dev/null":                                  "MASK_KEY_FILE",
		"OUTBOX_TOPIC={type}":                                                    "OUTBOX_TOPIC",
		"OUTBOX_HEADERS=a=tailrace.op":                                           "OUTBOX_HEADERS",
		"HEARTBEAT_TOPIC=a/b":                                                    "HEARTBEAT_TOPIC",
		"ENCODING=avro":                                                          "SCHEMA_REGISTRY_URL",
		"ENCODING=avro SCHEMA_REGISTRY_URL=http://user:secret@127.0.0.1":         "SCHEMA_REGISTRY_URL",
		"ENCODING=avro SCHEMA_REGISTRY_URL=http://127.0.0.1 AVRO_SCHEMA=missing": "AVRO_SCHEMA",
	} {
		_, err := parseSettings(strings.Fields(settings)...)
		if !setting.IsError(err) || !strings.HasPrefix(err.Error(), setting.Prefix+variable+":") || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", settings, err)
		}
	}
}

var hotPaths = []string{
	"FORMAT=event", "ENCODING=canonical", "ENCODING=plain KEY=plain", "ENCODING=bson KEY=document-key", "FORMAT=document", "FORMAT=key",
	"FORMAT=cloudevents", "FORMAT=outbox OUTBOX_ROUTE_FIELD=status OUTBOX_KEY_FIELD=number OUTBOX_PAYLOAD_FIELD=address",
	"ENCODING=avro SCHEMA_REGISTRY_URL=http://127.0.0.1", "FIELDS_MASK=customer.email,lines.title FIELDS_EXCLUDE=note", "FIELDS_MASK=customer.email MASK_KEY=k",
	"FORMAT=debezium", "FORMAT=debezium DEBEZIUM_TRANSFORM=unwrap", "FORMAT=debezium VALUE_CONVERTER=json-schemas",
	"FORMAT=mongo-kafka", "FORMAT=mongo-kafka VALUE_CONVERTER=json",
	"ENCODING=avro AVRO_SCHEMA=infer " + anyRegistry, "FORMAT=document ENCODING=avro AVRO_SCHEMA=infer " + anyRegistry,
	"FORMAT=document ENCODING=protobuf KEY_ENCODING=protobuf " + anyRegistry, "FORMAT=document ENCODING=json-schema " + anyRegistry,
	"FORMAT=document ENCODING=connect", "FORMAT=document ENCODING=connect FLATTEN=_ METADATA_FIELDS=op,time,position,deleted",
}

func TestEncodingAnEventAllocatesNothing(t *testing.T) {
	event := view(t, bsontest.OrderEvent())
	for _, settings := range hotPaths {
		e, out := newEncoder(t, strings.Fields(settings)...), new(Output)
		if allocations := testing.AllocsPerRun(50, func() {
			if records, err := e.Encode(out, event); len(records) != 1 {
				t.Fatal(settings, err)
			}
		}); allocations != 0 {
			t.Errorf("%s: %v allocations", settings, allocations)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	event := view(b, bsontest.OrderEvent())
	for _, settings := range hotPaths {
		b.Run(settings, func(b *testing.B) {
			e, out := newEncoder(b, strings.Fields(settings)...), new(Output)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = e.Encode(out, event)
			}
		})
	}
}
