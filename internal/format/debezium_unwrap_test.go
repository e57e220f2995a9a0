package format

import (
	"strings"
	"testing"

	"tailrace/internal/change"
)

func TestShortSettingsEqualTheirTransforms(t *testing.T) {
	const outboxRow = `"fullDocument":{"_id":1,"aggregatetype":"order","aggregateid":{"a":1},"type":"T","payload":{"b":[1.5]}}`
	for short, step := range map[string]string{
		"DEBEZIUM_TRANSFORM=unwrap DEBEZIUM_DELETES=rewrite-with-tombstone DEBEZIUM_DELETES_WITH_ID=true DEBEZIUM_ADD_FIELDS=op,source.db=db DEBEZIUM_ADD_HEADERS=op": `{"type":"ExtractNewDocumentState",` +
			`"delete.tombstone.handling.mode":"rewrite-with-tombstone","delete.tombstone.handling.mode.rewrite-with-id":true,"add.fields":"op:__op,db","add.fields.prefix":"","add.headers":"op"}`,
		"DEBEZIUM_TRANSFORM=unwrap DEBEZIUM_DELETES=drop":    `{"type":"ExtractNewDocumentState","delete.tombstone.handling.mode":"drop"}`,
		"DEBEZIUM_TRANSFORM=outbox OUTBOX_HEADERS=type=kind": `{"type":"MongoEventRouter","collection.fields.additional.placement":"type:header:kind"}`,
	} {
		const last = `{"type":"HoistField$Key","field":"key"}`
		schemas := []string{"KEY_CONVERTER=json-schemas", "VALUE_CONVERTER=json-schemas"}
		for _, event := range []*change.Event{write(t, "insert", outboxRow), write(t, "delete", "")} {
			got := shown(transformed(t, last, append(schemas, strings.Fields(short)...)...).Encode(new(Output), event))
			if want := shown(transformed(t, step+","+last, schemas...).Encode(new(Output), event)); got != want || event.Op == change.Insert && !strings.Contains(got, "payload") {
				t.Errorf("%s\n got %s\nwant %s", short, got, want)
			}
		}
	}
}
