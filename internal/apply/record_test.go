package apply

import (
	"errors"
	"strings"
	"testing"

	"tailrace/internal/broker"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format"
)

func read(op string, key, value []byte, further ...broker.Header) (*record, error) {
	var d decoder
	r := &record{collection: &collection{}}
	err := d.label(r, &broker.Record{Key: key, Value: value, Headers: append(further, broker.Header{Key: format.HeaderOp, Value: []byte(op)},
		broker.Header{Key: format.HeaderNamespace, Value: []byte("a.b")}, broker.Header{Key: format.HeaderPosition, Value: []byte("820000000100000001AA")})})
	if err == nil {
		err = d.decode(r)
	}
	return r, err
}

func TestADocumentIsNeverTakenForAnEvent(t *testing.T) {
	stored := bsontest.Parse(`{"_id":{"_data":"82"},"operationType":"insert","documentKey":{"_id":1},"fullDocument":{"_id":1}}`)
	r, err := read("insert", []byte(`{"_id":{"_data":"82"}}`), stored)
	if err != nil || string(r.document) != string(stored) {
		t.Errorf("%s, %v", r.document, err)
	}
}

func TestARecordThatCannotBeExactIsRefused(t *testing.T) {
	const sharded = `{"operationType":"delete","documentKey":{"k":"a","_id":"b"}}`
	for _, bad := range []struct{ op, key, value, want string }{
		{"snapshot", `{"_id":{"$oid":"596e275826f08b2730779e1f"}}`, `{"operationType":"snapshot","documentKey":{"_id":"596e275826f08b2730779e1f"}}`, "lost its BSON types"},
		{"delete", `{"k":"a","_id":"b"}`, sharded, "holds the shard key"},
		{"delete", `7`, ``, "not an _id"},
		{"insert", `x`, `{"_id":"x"}`, "neither a change event"},
		{"update", `{"_id":"x"}`, `{"operationType":"update","documentKey":{"_id":"x"}}`, "nor a delta"},
		{"other", `{"_id":"x"}`, `{"_id":"x"}`, "not written by Tailrace"},
	} {
		var value []byte
		if bad.value != "" {
			value = []byte(bad.value)
		}
		_, err := read(bad.op, []byte(bad.key), value)
		if stop, ok := errors.AsType[*parkError](err); !ok || !strings.Contains(stop.message, bad.want) {
			t.Errorf("%v: %v", bad, err)
		}
	}
	if _, err := read("insert", []byte(`{"_id":"x"}`), []byte(`{"_id":"x"}`), broker.Header{Key: format.HeaderOversize}); err == nil {
		t.Error("a reference passes for its document")
	}
}

// Whatever a topic holds is a fault or a plan, and never a crash.
func FuzzRecord(f *testing.F) {
	const update = `{"operationType":"update","documentKey":{"k":"a","_id":"x"},"updateDescription":{"updatedFields":{"a.b":null,"l.3":"x","c":true},` +
		`"removedFields":["d"],"truncatedArrays":[{"field":"l","newSize":{"$numberInt":"1"}}],"disambiguatedPaths":{"a.b":["a.b"]}}}`
	f.Add("update", []byte(`{"_id":"x"}`), []byte(update))
	f.Add("update", []byte(`{"_id":"x"}`), []byte(bsontest.Parse(update)))
	f.Add("rename", []byte(`{"ns":"a.b"}`), []byte(`{"operationType":"rename","to":{"db":"a","coll":"b"}}`))
	f.Add("delete", []byte(`{"_id":1.5}`), []byte(nil))
	stored := bsontest.Parse(`{"_id":"x","k":"a","a":{"b":1},"l":[1,{"m":2}],"d":1}`)
	f.Fuzz(func(t *testing.T, op string, key, value []byte) {
		r, err := read(op, key, value)
		if err != nil || !r.op.OnDocument() {
			return
		}
		part := newPlan([]*record{r}, writeOptions{}).parts[0]
		part.documents[0].stored = stored
		w, err := part.writes()
		if err == nil && len(w.deletes)+len(w.updates)+len(w.inserts) == 0 {
			t.Fatal("the record makes no write")
		}
	})
}
