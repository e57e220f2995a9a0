package format

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/format/confluent"
)

// converted encodes an event, and gives the schemas that it asks for the ids 1, 2 and so on.
func converted(e *Encoder, out *Output, event *change.Event) (records []Record, asked []*confluent.MissingIDError, err error) {
	err = confluent.WithIDs(func() (err error) {
		records, err = e.Encode(out, event)
		return err
	}, func(missing *confluent.MissingIDError) error {
		asked = append(asked, missing)
		missing.Resolve(uint32(len(asked)))
		return nil
	})
	return records, asked, err
}

func converting(t *testing.T, converter string, variables ...string) *Encoder {
	return newEncoder(t, append([]string{"FORMAT=debezium", "SCHEMA_REGISTRY_URL=http://127.0.0.1:1", "KEY_CONVERTER=" + converter, "VALUE_CONVERTER=" + converter}, variables...)...)
}

// The registry gives another id to any other spelling, and the id is part of each key.
func TestSchemasAreSpeltAsConfluentsConvertersSpellThem(t *testing.T) {
	for _, c := range []struct {
		converter, key, keyBytes string
		inValue                  []string
	}{
		{"avro", `{"type":"record","name":"Key","namespace":"app.shop.orders","fields":[{"name":"id","type":"string"}],"connect.name":"app.shop.orders.Key"}`, "\x021", []string{
			`{"name":"after","type":["null",{"type":"string","connect.version":1,"connect.name":"io.debezium.data.Json"}],"default":null}`,
			`{"name":"removedFields","type":["null",{"type":"array","items":"string"}],"default":null}`,
			`"items":{"type":"record","name":"truncatedarray","fields":[{"name":"field","type":"string"},{"name":"size","type":"int"}],`,
			`incremental"},"connect.default":"false","connect.name":"io.debezium.data.Enum"},"null"],"default":"false"}`}},
		{"protobuf", "syntax = \"proto3\";\npackage app.shop.orders;\n\nmessage Key {\n  string id = 1;\n}\n", "\x00\x0a\x011", []string{
			"  int64 ts_ms = 6;\n  block transaction = 7;\n\n  message updatedescription {\n    repeated string removedFields = 1;\n",
			"    int64 wallTime = 14;\n  }\n  message block {\n    string id = 1;\n"}},
		{"json-schema-registry", `{"type":"object","title":"app.shop.orders.Key","properties":{"id":{"type":"string","connect.index":0}}}`, `{"id":"1"}`, []string{
			`Envelope","properties":{"op":{"connect.index":4,"oneOf":[{"type":"null"},{"type":"string"}]},"before":{`,
			`"ts_ms":{"type":"integer","connect.index":3,"connect.type":"int64"}`,
			`{"type":"string","title":"io.debezium.data.Enum","default":"false","connect.version":1,"connect.parameters":{"allowed":"true,`,
			`"properties":{"data_collection_order":{"type":"integer","connect.index":2,"connect.type":"int64"},"id":{"type":"string","connect.index":0},"total_order":`}},
	} {
		records, asked, err := converted(converting(t, c.converter), new(Output), write(t, "delete", ""))
		if err != nil || len(asked) != 2 || len(records) != 2 {
			t.Fatalf("%s: %d records and %d schemas: %v", c.converter, len(records), len(asked), err)
		}
		if asked[0].Schema.Text != c.key || string(records[1].Key) != "\x00\x00\x00\x00\x01"+c.keyBytes || records[1].Value != nil {
			t.Errorf("%s: the tombstone is %q %q, and its key's schema %s", c.converter, records[1].Key, records[1].Value, asked[0].Schema.Text)
		}
		for _, part := range c.inValue {
			if !strings.Contains(asked[1].Schema.Text, part) {
				t.Errorf("%s lacks\n%s", asked[1].Schema.Text, part)
			}
		}
	}
}

func TestConverterOptionsDecideSchemasAndSubjects(t *testing.T) {
	const (
		unwrap = "DEBEZIUM_TRANSFORM=unwrap"
		infer  = "FORMAT=mongo-kafka MONGO_KAFKA_PUBLISH=document MONGO_KAFKA_VALUE_SCHEMA=infer"
	)
	for _, c := range []struct{ converter, variables, options, fields, want string }{
		{"avro", "", "subject.name.strategy=record", "", "\napp.shop.orders.Envelope "},
		{"avro", "DEBEZIUM_PREFIX=1a-b DEBEZIUM_SCHEMA_NAMES=avro", "", "", `"namespace":"_1a_b.shop.orders"`},
		{"avro", "DEBEZIUM_PREFIX=a-b DEBEZIUM_SCHEMA_NAMES=avro_unicode", "", "", `"connect.name":"a_u002db.shop.orders.Key"`},
		{"avro", "DEBEZIUM_PREFIX=a-b", "scrub.invalid.names=true", "", `"name":"Envelope","namespace":"a_b.shop.orders"`},
		{"avro", unwrap, "scrub.invalid.names=true", `,"1 ä*":1`, `{"name":"x1__C3_A4_","type":["null","int"],"default":null}`},
		{"avro", unwrap, "", `,"a-b":1`, `"a-b" is not a legal name`},
		{"avro", unwrap, "scrub.invalid.names=true", `,"a-b":1,"a_b":2`, `would have the name "a_b"`},
		{"avro", unwrap, "", `,"a":[1,"x"]`, "has no Connect schema"},
		{"avro", unwrap, "", `,"a":{},"b":{}`, `"fields":[]}],"default":null},{"name":"b","type":["null","io.confluent.connect.avro.ConnectDefault"]`},
		{"avro", unwrap, "connect.meta.data=false", `,"at":{"$date":"2023-11-14T22:13:20Z"}`, `["null",{"type":"long","logicalType":"timestamp-millis"}]`},
		{"avro", infer, "", `,"d":{"$numberDecimal":"1.50"}`, `{"type":"bytes","scale":2,"precision":64,"connect.version":1,"connect.parameters":{"scale":"2"},` +
			`"connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"}`},
		{"avro", infer, "", `,"a":{"b":{"x":1}},"a_b":{"y":1}`, `would have the name "a_b"`},
		{"avro", "FORMAT=mongo-kafka", "subject.name.strategy=topic-record", "", "needs a required struct with a name"},
		{"protobuf", infer, "", `,"home":{"zip":1}`, "message default {\n  int32 _id = 1;\n  homeMessage home = 2;\n\n  message homeMessage {\n    int32 zip = 1;\n  }\n}\n"},
		{"protobuf", infer, "scrub.invalid.names=true,optional.for.nullables=true", "", "optional int32 x_id = 1;"},
		{"protobuf", infer, "wrapper.for.nullables=true", "", "\nimport \"google/protobuf/wrappers.proto\";\n\nmessage default {\n  google.protobuf.Int32Value _id = 1;"},
		{"protobuf", infer, "", `,"a":[[1]]`, "an array of arrays"},
		{"protobuf", infer, "", `,"a":[1,null]`, `the array "a" holds null`},
		{"json-schema-registry", infer, "object.additional.properties=false", "", `"title":"default","additionalProperties":false,"properties":`},
		{"json-schema-registry", infer, "decimal.format=numeric", `,"d":{"$numberDecimal":"1.50"}`,
			`{"type":"number","title":"org.apache.kafka.connect.data.Decimal","connect.version":1,"connect.type":"bytes","connect.parameters":{"scale":"2"}}`},
	} {
		encoder := converting(t, c.converter, append(strings.Fields(c.variables), "VALUE_CONVERTER_OPTIONS="+c.options)...)
		_, asked, err := converted(encoder, new(Output), write(t, "insert", `"fullDocument":{"_id":1`+c.fields+`}`))
		got := fmt.Sprint(err)
		for _, schema := range asked {
			got += "\n" + schema.Subject + " " + schema.Schema.Text
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s %s %s %s gives %s\nwant %s", c.converter, c.variables, c.options, c.fields, got, c.want)
		}
	}
}

func TestKnownSchemaIsNotAskedForAgainAndAllocatesNothing(t *testing.T) {
	for _, converter := range []string{"avro", "protobuf", "json-schema-registry"} {
		for _, transform := range []string{"none", "unwrap"} {
			encoder, event, out := converting(t, converter, "DEBEZIUM_TRANSFORM="+transform), write(t, "insert", secretRow), new(Output)
			_, _, err := converted(encoder, out, event)
			if allocations := testing.AllocsPerRun(20, func() { _, err = encoder.Encode(out, event) }); err != nil || allocations > 0 {
				t.Errorf("%s with the transform %s: %v allocations, %v", converter, transform, allocations, err)
			}
		}
	}
}

func TestHeartbeatsAndTransactionsWaitForTheirIDs(t *testing.T) {
	settings := converting(t, "avro").settings
	settings.Untransformed.TransactionTopic = "app.transaction"
	transactions, out := settings.Transactions(), new(Output)
	heartbeat := func() error {
		_, _, err := settings.Heartbeat(out, "app", "")
		return err
	}
	var subjects []string
	resolve := func(missing *confluent.MissingIDError) error {
		subjects = append(subjects, missing.Subject)
		missing.Resolve(7)
		return nil
	}
	err := errors.Join(confluent.WithIDs(heartbeat, resolve), confluent.WithIDs(transactions.Ready, resolve))
	end, _ := transactions.End("t", WriteTime(write(t, "delete", "")), []change.Count{{Events: 1}})
	const want = "__debezium-heartbeat.app-key __debezium-heartbeat.app-value app.transaction-key app.transaction-value"
	if err != nil || strings.Join(subjects, " ") != want || string(end.Key) != "\x00\x00\x00\x00\x07\x02t" {
		t.Errorf("the subjects are %s, and END's key is %q: %v", subjects, end.Key, err)
	}
}
