package apply

import (
	"errors"
	"fmt"
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
)

// outcomeOf returns the error, if any, of one delta on one stored document.
func outcomeOf(c *collection, position change.Position, stored, delta string) error {
	document := bsontest.Parse(stored)
	r := &record{op: change.Update, position: position, collection: c, id: document.Lookup("_id"), delta: bsontest.Parse(delta)}
	part := newPlan([]*record{r}, writeOptions{}).parts[0]
	part.documents[0].stored = document
	_, err := part.writes()
	return err
}

const (
	oldToken = "820000001400000001" + "2B02" + "2C0100" + "29" + "6E" + "04" // as MongoDB 6.0 writes it
	newToken = "820000001400000001" + "2B04" + "2C0100" + "29" + "6E" + "04"
)

func TestADottedNameOfAnOldServerIsNeverWrittenToTheNestedPath(t *testing.T) {
	const stored = `{"_id":1,"a":{"b":1,"c":1},"a.b":2,"l":[{"x":{"y":{"z":1}},"x.y":{"z":1}}],"a.bc":3}`
	for path, ambiguous := range map[string]bool{"a.b": true, "l.0.x.y.z": true, "a.c": false, "a.bcd": false, "l.0.x": false} {
		for _, format := range []string{`{"updatedFields":{%q:9}}`, `{"updatedFields":{},"removedFields":[%q]}`} {
			delta := fmt.Sprintf(format, path)
			if err := outcomeOf(&collection{}, oldToken, stored, delta); errors.Is(err, errMismatch) != ambiguous {
				t.Errorf("%s: %v", delta, err)
			}
			if err := outcomeOf(&collection{}, newToken, stored, delta); err != nil {
				t.Errorf("%s of a server that would have said so: %v", delta, err)
			}
		}
	}
}

func TestOnlyALaterSnapshotExcusesAnAmbiguousDelta(t *testing.T) {
	const stored = `{"_id":1,"a":{"b":1},"a.b":2}`
	const delta = `{"updatedFields":{"a.b":1},"removedFields":["a.b"],"disambiguatedPaths":{"a.b":["a.b"]}}`
	if err := outcomeOf(&collection{Snapshot: snapshotState{Began: at(10)}}, newToken, stored, delta); !errors.Is(err, errMismatch) {
		t.Errorf("during a snapshot, which may have passed the document: %v", err)
	}
	if err := outcomeOf(&collection{Snapshot: snapshotState{Began: at(30)}}, newToken, stored, delta); err != nil {
		t.Errorf("before a snapshot: %v", err)
	}
}
