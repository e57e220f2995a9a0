package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/goldentest"
)

const (
	unwrapStep = `{"type":"ExtractNewDocumentState"}`
	secretRow  = `"fullDocument":{"_id":1,"card":"4111-secret","n":2.5,"at":{"$date":"2023-11-14T22:13:20Z"},"home":{"city":"Oslo"},"kind":"not a 4111 topic"}`
)

// transformed returns an encoder of Debezium's records, without its headers, for some transforms.
func transformed(t testing.TB, steps string, variables ...string) *Encoder {
	return newEncoder(t, append([]string{"FORMAT=debezium", "DEBEZIUM_HEADERS=false", "TRANSFORMS=[" + steps + "]"}, variables...)...)
}

func shown(records []Record, err error) string {
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, record := range records {
		lines = append(lines, fmt.Sprintf("%s %s %s %s", record.Topic, record.Key, record.Value, record.Headers))
	}
	return strings.Join(lines, "\n")
}

func TestChainGivesItsRecords(t *testing.T) {
	const onlyDeletes = `"predicate":"RecordIsTombstone"`
	insert, remove := write(t, "insert", secretRow), write(t, "delete", "")
	for _, c := range []struct {
		event       *change.Event
		steps, want string
	}{
		{insert, unwrapStep + `,{"type":"ValueToKey","fields":["n"]},{"type":"ExtractField.Key","field":"n"},{"type":"ReplaceField$Value","include":"home"},{"type":"flatten$value"},`,
			` 2.5 {"home.city":"Oslo"} []`},
		{insert, unwrapStep + `,{"type":"TimestampConverter$Value","field":"at","target.type":"string","format":"yyyy-MM-dd"},{"type":"HeaderFrom$Value","fields":"at","headers":"day","operation":"move"},` +
			`{"type":"Cast$Value","spec":"n:int8"},{"type":"ReplaceField$Value","exclude":"card,home,kind"}`, ` {"id":1} {"_id":1,"n":2} [{day 2023-11-14}]`},
		{write(t, "update", `"updateDescription":{"updatedFields":{"a.b":1}}`), `{"type":"ExtractNewDocumentState","flatten.struct":true}`, ` {"id":1} {"a_b":1,"_id":1} []`},
		{remove, `{"type":"ExtractField$Value","field":"op"},{"type":"RegexRouter","regex":".*","replacement":"gone",` + onlyDeletes + `}`, " {\"id\":\"1\"} \"d\" []\ngone {\"id\":\"1\"}  []"},
		{remove, `{"type":"Filter",` + onlyDeletes + `,"negate":true}`, ` {"id":"1"}  []`},
		{remove, unwrapStep + `,{"type":"HoistField$Value","field":"row"},{"type":"InsertField$Value","static.field":"a","static.value":1}`, ` {"id":1} {"a":"1","row":null} []`},
	} {
		if got := shown(transformed(t, c.steps).Encode(new(Output), c.event)); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.steps, got, c.want)
		}
	}
}

func TestFailingTransformNamesTheCauseAndNoValue(t *testing.T) {
	for steps, want := range map[string]string{
		`{"type":"Cast$Value","spec":"card:int32"}`:                                              `transform 2 (Cast$Value) fails: the field "card": the string is not a number of type int32`,
		`{"type":"TimestampConverter$Value","field":"card","target.type":"unix","format":"y/M"}`: `the field "card": the string does not match the format`,
		`{"type":"ValueToKey","fields":"other"}`:                                                 `there is no field "other"`,
		`{"type":"MaskField$Value","fields":"home"}`:                                             "a value of type struct cannot be masked",
		`{"type":"ReplaceField$Value","renames":"card:n"}`:                                       `two fields would be named "n"`,
		`{"type":"InsertField$Value","timestamp.field":"sent!"}`:                                 `the field "sent" is required`,
		`{"type":"ExtractField$Value","field":"card"},{"type":"Flatten$Value"}`:                  "it needs a struct, and this is a string",
	} {
		if got := shown(transformed(t, unwrapStep+","+steps).Encode(new(Output), write(t, "insert", secretRow))); !strings.Contains(got, want) || strings.Contains(got, "4111") {
			t.Errorf("%s gives %s, want %s", steps, got, want)
		}
	}
	router := transformed(t, `{"type":"MongoEventRouter","route.by.field":"kind","collection.field.event.key":"n","collection.field.event.payload":"home"}`)
	if got := shown(router.Encode(new(Output), write(t, "insert", secretRow))); !strings.Contains(got, "topic whose name") || strings.Contains(got, "4111") {
		t.Errorf("an illegal topic gives %s", got)
	}
}

func TestTransformsSeeOnlyWhatTheMasksLeave(t *testing.T) {
	e := transformed(t, unwrapStep+`,{"type":"ValueToKey","fields":"card"},{"type":"HeaderFrom$Value","fields":"card","headers":"card","operation":"copy"}`,
		"FIELDS_MASK=card", "FIELDS_EXCLUDE=kind")
	if got := shown(e.Encode(new(Output), write(t, "insert", secretRow))); strings.Count(got, "card") != 3 || strings.Contains(got, "4111") {
		t.Error(got)
	}
}

func TestDeadLetterLacksWhatATransformHides(t *testing.T) {
	for step, hides := range map[string]bool{
		`{"type":"MaskField$Value","fields":"card"}`: true, `{"type":"ReplaceField$Value","include":"n"}`: true, `{"type":"ReplaceField$Value","renames":"n:m"}`: false,
	} {
		why := Failure{Transforms: mustSettings(t, "FORMAT=debezium", "TRANSFORMS=["+unwrapStep+","+step+"]").Transforms}
		record, err := transformed(t, unwrapStep+","+step).DeadLetter(new(Output), write(t, "insert", secretRow), why, true)
		if err != nil || bytes.Contains(record.Value, []byte("4111")) == hides || bsoncore.Document(record.Value).Lookup("documentKey").Type == 0 {
			t.Errorf("%s: %s, %v", step, bsoncore.Document(record.Value), err)
		}
	}
}

func TestHeartbeatGoesThroughTheTransforms(t *testing.T) {
	for steps, want := range map[string]string{
		`{"type":"ExtractField$Key","field":"serverName"},{"type":"RegexRouter","regex":"__(.*)","replacement":"$1"}`: `debezium-heartbeat.app "app"`,
		`{"type":"Filter","predicate":{"type":"TopicNameMatches","pattern":"__.*"}}`:                                  " ",
		`{"type":"ExtractField$Key","field":"id"}`:                                                                    " ",
	} {
		beat, due, _ := mustSettings(t, "FORMAT=debezium", "TRANSFORMS=["+steps+"]").Heartbeat(new(Output), "app", token)
		if got := beat.Topic + " " + string(beat.Key); got != want || due != (want != " ") {
			t.Errorf("%s gives %s, %t", steps, got, due)
		}
	}
}

func TestTransformThatFailsOnATransactionsRecordIsAnError(t *testing.T) {
	settings := mustSettings(t, "FORMAT=debezium", `TRANSFORMS=[{"type":"ExtractField$Value","field":"after"}]`)
	settings.Untransformed.TransactionTopic = "app.transaction"
	if err := settings.Transactions().Ready(); err == nil || !strings.Contains(err.Error(), "app.transaction") {
		t.Errorf("the transaction's records would be left out, with the error %v", err)
	}
	if _, _, err := settings.Heartbeat(new(Output), "app", token); err == nil {
		t.Error("the heartbeat is left out without an error")
	}
}

func TestDataModelGivesTheSameBytesAsTheDirectFormats(t *testing.T) {
	folder := goldentest.Folder(t)
	for _, settings := range []string{"FORMAT=debezium", "FORMAT=debezium KEY_CONVERTER=string VALUE_CONVERTER=json-schemas", "FORMAT=mongo-kafka VALUE_CONVERTER=json-schemas KEY_CONVERTER=bytes"} {
		direct := newEncoder(t, strings.Fields(settings)...)
		indirect := newEncoder(t, append(strings.Fields(settings), `TRANSFORMS={"type":"DropHeaders","headers":"none"}`)...)
		for _, raw := range goldentest.ReadLines[goldentest.Record](t, folder, "mongo-kafka-bson", "records.jsonl") {
			comparable := func(e *Encoder) string {
				out := Output{Transaction: TransactionPlace{ID: strings.Repeat("t", *raw.Step%2), Index: 2, InCollection: 1}}
				return goldentest.NewRecord("", nil, []byte(shown(e.Encode(&out, view(t, raw.ValueBSON))))).Comparable()
			}
			if got, want := comparable(indirect), comparable(direct); got != want {
				t.Fatalf("%s\n got %s\nwant %s", settings, got, want)
			}
		}
	}
}

// The capture has no run with schemas. But the connector writes a string of the default
// schema with the writer that it uses for a whole event, so each is a part of a captured value.
func TestDefaultSchemaHoldsTheTextsOfTheCapture(t *testing.T) {
	folder := goldentest.Folder(t)
	var captured strings.Builder
	for _, record := range goldentest.ReadLines[goldentest.Record](t, folder, "mongo-kafka-default", "records.jsonl") {
		captured.WriteString(*record.Value)
	}
	e, compared := newEncoder(t, "FORMAT=mongo-kafka", "VALUE_CONVERTER=json", "MONGO_KAFKA_VALUE_SCHEMA=default"), 0
	for _, raw := range goldentest.ReadLines[goldentest.Record](t, folder, "mongo-kafka-bson", "records.jsonl") {
		records, err := e.Encode(new(Output), view(t, raw.ValueBSON))
		if err != nil {
			t.Fatal(err)
		}
		for _, record := range records {
			var texts struct {
				ID                                     string `json:"_id"`
				FullDocument, DocumentKey, ClusterTime string
			}
			if err := json.Unmarshal(record.Value, &texts); err != nil {
				t.Fatal(err)
			}
			for name, text := range map[string]string{"_id": texts.ID, "fullDocument": texts.FullDocument, "documentKey": texts.DocumentKey, "clusterTime": texts.ClusterTime} {
				compared += min(len(text), 1)
				if text != "" && !strings.Contains(captured.String(), `"`+name+`": `+text) {
					t.Errorf("the capture has no %s like %s", name, text)
				}
			}
		}
	}
	if compared < 50 {
		t.Errorf("only %d texts were compared", compared)
	}
}

func TestMongoKafkaSchemasGiveTheirRecords(t *testing.T) {
	const given = `{"type":"record","name":"a.B","fields":[{"name":"v.b","type":"float","default":1.1},{"name":"d","type":["null","string"]}]}`
	event := write(t, "insert", `"fullDocument":{"v":[{"b":null},{"a":1,"b":true}],"d":{"$numberDecimal":"-1.28"},"_id":1,"m":[1,"x"]}`)
	for settings, want := range map[string]string{
		"MONGO_KAFKA_VALUE_SCHEMA=infer VALUE_CONVERTER=json":                                                `{"_id":1,"d":"gA==","m":["1","x"],"v":[{"a":null,"b":null},{"a":1,"b":true}]}`,
		"MONGO_KAFKA_VALUE_SCHEMA=infer VALUE_CONVERTER=json VALUE_CONVERTER_OPTIONS=Decimal.Format=NUMERIC": `{"_id":1,"d":-1.28,"m":["1","x"],"v":[{"a":null,"b":null},{"a":1,"b":true}]}`,
		"MONGO_KAFKA_VALUE_SCHEMA=infer":                                                                     `Struct{_id=1,d=-1.28,m=[1, x],v=[Struct{}, Struct{a=1,b=true}]}`,
		"VALUE_CONVERTER=json-schemas MONGO_KAFKA_JSON=simplified MONGO_KAFKA_VALUE_SCHEMA=" + given: `{"schema":{"type":"struct","fields":[{"type":"float","optional":false,"default":1.1,"field":"v.b"},` +
			`{"type":"string","optional":true,"field":"d"}],"optional":false,"name":"a.B"},"payload":{"v.b":1.1,"d":"-1.28"}}`,
	} {
		records, err := newEncoder(t, append(strings.Fields(settings), "FORMAT=mongo-kafka", "MONGO_KAFKA_PUBLISH=document")...).Encode(new(Output), event)
		if err != nil || string(records[0].Value) != want {
			t.Errorf("%s\n got %s\nwant %s", settings, shown(records, err), want)
		}
	}
}

var typedPaths = []string{
	`FORMAT=debezium KEY_CONVERTER=json-schemas VALUE_CONVERTER=json-schemas TRANSFORMS=` + unwrapStep,
	`FORMAT=debezium VALUE_CONVERTER=string TRANSFORMS={"type":"ExtractNewDocumentState","array.encoding":"document","field.name.adjustment.mode":"avro"}`,
	`FORMAT=debezium TRANSFORMS=[{"type":"ExtractNewDocumentState","flatten.struct":true,"add.fields":"op,lsid","add.headers":"db"},{"type":"ValueToKey","fields":"_id"},` +
		`{"type":"Cast$Value","spec":"v:string"},{"type":"MaskField$Value","fields":"w"},{"type":"RegexRouter","regex":"app.(.*)","replacement":"$1"}]`,
	`FORMAT=debezium TRANSFORMS=[` + unwrapStep + `,{"type":"HoistField$Value","field":"a"},{"type":"HeaderFrom$Value","fields":"a","headers":"a","operation":"move"}]`,
	"FORMAT=mongo-kafka VALUE_CONVERTER=json-schemas MONGO_KAFKA_VALUE_SCHEMA=infer VALUE_CONVERTER_OPTIONS=decimal.format=numeric",
	"FORMAT=mongo-kafka VALUE_CONVERTER=json MONGO_KAFKA_VALUE_SCHEMA=default",
}

// Schemas are remembered by a document's signature, so two that share one must need the same schema.
func TestRecordDoesNotDependOnEarlierOnes(t *testing.T) {
	for _, settings := range typedPaths {
		e, used := newEncoder(t, strings.Fields(settings)...), new(Output)
		rapid.Check(t, func(r *rapid.T) {
			event := row(t, bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendValue("v", bsontest.Values(3).Draw(r, "v")).AppendValue("w", bsontest.Values(1).Draw(r, "w")).Build())
			if got, want := shown(e.Encode(used, event)), shown(e.Encode(new(Output), event)); got != want {
				r.Fatalf("%s\n got %s\nwant %s", settings, got, want)
			}
		})
	}
}

func BenchmarkTransforms(b *testing.B) {
	event := view(b, bsontest.OrderEvent())
	for i, settings := range typedPaths {
		b.Run(fmt.Sprint(i), func(b *testing.B) {
			e, out := newEncoder(b, strings.Fields(settings)...), new(Output)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = e.Encode(out, event)
			}
		})
	}
}

// FuzzTransforms reads a chain and an Avro schema, and puts events through whatever it accepts.
func FuzzTransforms(f *testing.F) {
	for _, settings := range typedPaths {
		_, steps, _ := strings.Cut(settings, "TRANSFORMS=")
		f.Add(steps, `{"type":"record","name":"a","fields":[{"name":"fullDocument.n","type":["null",{"type":"map","values":"int"}]},{"name":"b","type":"long","default":1}]}`)
	}
	events := []*change.Event{write(f, "insert", secretRow), write(f, "delete", ""), write(f, "update", `"updateDescription":{"updatedFields":{"a":[]}}`)}
	f.Fuzz(func(t *testing.T, steps, schema string) {
		for _, variables := range [][]string{{"FORMAT=debezium"}, {"FORMAT=mongo-kafka", "MONGO_KAFKA_VALUE_SCHEMA=" + schema}} {
			variables = append(variables, "VALUE_CONVERTER=json-schemas", "TRANSFORMS="+steps)
			if _, err := parseSettings(variables...); err != nil {
				continue
			}
			for _, event := range events {
				records, _ := newEncoder(t, variables...).Encode(new(Output), event)
				for _, record := range records {
					if record.Value != nil && !json.Valid(record.Value) {
						t.Errorf("%s is not JSON", record.Value)
					}
				}
			}
		}
	})
}

func TestDeleteThatPassesIsPublishedThoughItsTombstoneFails(t *testing.T) {
	e, remove := transformed(t, `{"type":"ValueToKey","fields":"op"},{"type":"ExtractField$Value","field":"op"}`), write(t, "delete", "")
	if _, err := e.Encode(new(Output), remove); err == nil {
		t.Error("the tombstone passes")
	}
	if got := shown(e.Leave(new(Output), remove)); got != ` {"op":"d"} "d" []` {
		t.Error(got)
	}
}
