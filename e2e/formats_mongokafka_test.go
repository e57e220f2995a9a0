//go:build e2e

package e2e

import (
	"bytes"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/harness"
	"tailrace/internal/change"
)

// MongoDB's connector publishes what a plain cursor with the server's own lookup
// returns. Ours asks for expanded events and looks documents up itself.
func TestMongoKafkaEventEqualsThatOfAPlainCursor(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	runCommands(s, `{"create":"orders"}`)
	s.Run("FORMAT=mongo-kafka", "VALUE_CONVERTER=bytes", "FULL_DOCUMENT=lookup", "TOPIC_PARTITIONS=1")
	cursor, err := s.DB.Collection("orders").Watch(t.Context(), mongo.Pipeline{}, options.ChangeStream().SetFullDocument(options.UpdateLookup))
	harness.Must(t, err)
	defer cursor.Close(t.Context())
	reader, seen := s.Reader(s.NS("orders")), 0
	compare := func(events int) {
		t.Helper()
		for _, record := range reader.Await(seen + events)[seen:] {
			if !cursor.Next(t.Context()) || !bytes.Equal(record.Value, inUsualOrder(t, cursor.Current)) {
				ours, _ := record.Document()
				t.Errorf("the cursor has %s (%v)\nand the record %s", cursor.Current, cursor.Err(), ours)
			}
			seen++
		}
	}
	inTransaction := func(command string) capturedWrite {
		return capturedWrite{DB: s.DB.Name(), Command: []byte(command), Txn: new(1)}
	}
	runCommands(s, `{"insert":"orders","documents":[{"_id":1,"o":{"0":1}}]}`, `{"update":"orders","updates":[{"q":{},"u":{"$set":{"o.0":2}}}]}`,
		`{"createIndexes":"orders","indexes":[{"key":{"n":1},"name":"n"}]}`)
	compare(2)
	replay(s, inTransaction(`{"insert":"orders","documents":[{"_id":2}]}`), inTransaction(`{"update":"orders","updates":[{"q":{"_id":2},"u":{"$set":{"n":1}}}]}`))
	compare(2)
	runCommands(s, `{"update":"orders","updates":[{"q":{"_id":1},"u":{"n":2}}]}`, `{"delete":"orders","deletes":[{"q":{"_id":1},"limit":1}]}`)
	replay(s, capturedWrite{DB: "admin", Command: []byte(`{"renameCollection":"` + s.NS("orders") + `","to":"` + s.NS("old") + `"}`)})
	compare(3)
}

// inUsualOrder puts a looked-up document before ns, as MongoDB 8.0 does. 8.3 puts it last.
func inUsualOrder(t *testing.T, raw []byte) []byte {
	var event change.Event
	if harness.Must(t, event.Parse(raw)); event.Op != change.Update {
		return raw
	}
	return change.AppendWithDocument(nil, raw, event.Document)
}
