package apply

import (
	"strings"
	"testing"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format"
)

func TestRowOfATypedTableIsRefusedWithItsRemedy(t *testing.T) {
	var event change.Event
	if err := event.Parse(bsontest.Parse(`{"_id":{"_data":"826B39CFF3000000022B0429296E1404"},"operationType":"insert",
		"ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":1},"fullDocument":{"_id":1,"size":2}}`)); err != nil {
		t.Fatal(err)
	}
	for _, shape := range []format.Format{format.Event, format.Document} {
		for _, encoding := range []format.Encoding{format.Avro, format.Protobuf, format.JSONSchema, format.Connect} {
			encoder, err := format.New(format.Settings{Format: shape, Encoding: encoding, Key: format.KeyID}, format.Collection{Namespace: event.Namespace(), DryRun: true})
			if err != nil {
				t.Fatal(err)
			}
			records, err := encoder.Encode(new(format.Output), &event)
			if err != nil {
				t.Fatal(err)
			}
			published := broker.Record{Key: records[0].Key, Value: records[0].Value}
			for _, header := range records[0].Headers {
				published.Headers = append(published.Headers, broker.Header(header))
			}
			var d decoder
			var r record
			if err := d.label(&r, &published); err != nil {
				t.Fatal(err)
			}
			if err := d.decode(&r); err == nil || !strings.Contains(err.Error(), "TAILRACE_ENCODING=bson or canonical") {
				t.Errorf("%s as %s: %v", shape, encoding, err)
			}
		}
	}
}
