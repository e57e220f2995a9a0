package format_test

import (
	"errors"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/fields"
)

var nameAndCity = fields.Settings{Include: []string{"name", "address.city", "items.sku"}}

func includingEncoder(t *testing.T, rules fields.Settings, collection format.Collection) *format.Encoder {
	t.Helper()
	encoder, err := format.New(format.Settings{Format: format.Event, Encoding: format.Relaxed, Key: format.KeyID, Fields: rules}, collection)
	if err != nil {
		t.Fatal(err)
	}
	return encoder
}

// writeWith returns an event that has some fields beside its operation and key.
func writeWith(t *testing.T, op change.Op, members string) *change.Event {
	t.Helper()
	var raw bson.Raw
	event := &change.Event{}
	err := bson.UnmarshalExtJSON([]byte(`{"operationType":"`+string(op)+`","documentKey":{"_id":1},`+members+`}`), false, &raw)
	if err = errors.Join(err, event.Parse([]byte(raw))); err != nil {
		t.Fatal(err)
	}
	return event
}

func TestIncludeListLeavesOnlyItsPaths(t *testing.T) {
	const document = `{"_id":1,"name":{"a":1},"ssn":"x","address":{"city":"c","street":"x"},"items":[{"sku":"s","price":"x"},"x"],"address.city":"x"}`
	const published = `{"_id":1,"name":{"a":1},"address":{"city":"c"},"items":[{"sku":"s"},null]}`
	for members, want := range map[string]string{
		`"fullDocument":` + document:             `"fullDocument":` + published,
		`"fullDocumentBeforeChange":` + document: `"fullDocumentBeforeChange":` + published,
		`"updateDescription":{"updatedFields":{"ssn":"x","address":"x","items.1.price":"x","items.2":{"sku":"s","price":"x"}},"removedFields":["x","name"]}`: `"updateDescription":{"updatedFields":{"address":null,"items.2":{"sku":"s"}},"removedFields":["name"]}`,
	} {
		records, err := includingEncoder(t, nameAndCity, format.Collection{}).Encode(new(format.Output), writeWith(t, change.Update, members))
		if err != nil || !strings.HasSuffix(string(records[0].Value), `{"_id":1},`+want+"}") {
			t.Errorf("got %s, %v; want %s", records[0].Value, err, want)
		}
	}
}

func TestIncludeListMustHoldTheShardKey(t *testing.T) {
	for key, refused := range map[string]bool{"_id": false, "address.city": false, "name.a": false, "address": true, "names": true} {
		_, err := format.New(format.Settings{Fields: nameAndCity}, format.Collection{ShardKey: []string{key}})
		if (err != nil) != refused {
			t.Errorf("the shard key %s: %v", key, err)
		}
	}
}

func TestRenamedCollectionWithholdsWhatAnIncludeListLeftOut(t *testing.T) {
	encoder := includingEncoder(t, fields.Settings{}, format.Collection{Withheld: nameAndCity.Hidden()})
	for document, withheld := range map[string]bool{`{"_id":1,"address":{"city":"c"}}`: false, `{"ssn":1}`: true, `{"address":"x"}`: true} {
		_, err := encoder.Encode(new(format.Output), writeWith(t, change.Insert, `"fullDocument":`+document))
		if _, found := errors.AsType[*format.WithheldError](err); found != withheld {
			t.Errorf("%s: %v", document, err)
		}
	}
}

func TestOnlyAWriteToAPublishedFieldIsAChange(t *testing.T) {
	encoder := includingEncoder(t, nameAndCity, format.Collection{})
	for delta, unchanged := range map[string]bool{
		`"updatedFields":{"ssn":1,"address.street":1},"removedFields":["a"],"truncatedArrays":[{"field":"b","newSize":1}]`: true,
		`"updatedFields":{"ssn":1,"items.0.sku":1}`:         false,
		`"removedFields":["address"]`:                       false,
		`"truncatedArrays":[{"field":"items","newSize":1}]`: false,
	} {
		if encoder.ChangesNothing(new(format.Output), writeWith(t, change.Update, `"updateDescription":{`+delta+`}`)) != unchanged {
			t.Errorf("%s should be no change: %t", delta, unchanged)
		}
	}
	for before, unchanged := range map[string]bool{`{"name":1,"ssn":2}`: true, `{"name":2,"ssn":1}`: false, "null": false} {
		if encoder.ChangesNothing(new(format.Output), writeWith(t, change.Replace, `"fullDocument":{"name":1,"ssn":1},"fullDocumentBeforeChange":`+before)) != unchanged {
			t.Errorf("replacing %s should be no change: %t", before, unchanged)
		}
	}
}
