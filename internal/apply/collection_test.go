package apply

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
)

func at(second uint32) change.Position { return change.At(bson.Timestamp{T: second}) }

func TestAnAuditEntryEmptiesTheTargetOnlyWhenItMust(t *testing.T) {
	event := func(kind string, second uint32) entry {
		return entry{Audit: change.Audit{Type: kind, Position: at(second)}, event: bsontest.Parse(`{}`)}
	}
	unbroken := event("copy", 20)
	unbroken.event = bsontest.Parse(`{"unbroken":true}`)
	for name, c := range map[string]struct {
		entries []entry
		floor   uint32
	}{
		"a drop":                        {[]entry{event("drop", 20)}, 20},
		"a replayed drop":               {[]entry{event("drop", 5)}, 10},
		"a replayed copy":               {[]entry{event("copy", 10)}, 10},
		"a copy by the bridge's choice": {[]entry{event("copy", 20)}, 20},
		"a copy that follows no gap":    {[]entry{unbroken}, 10},
		"the copy after that":           {[]entry{unbroken, event("copy", 30)}, 30},
		"a second create":               {[]entry{event("create", 20)}, 10},
	} {
		got := collection{Source: change.Namespace{Database: "a", Collection: "b"}, Cutoff: at(10), Exists: true, Owned: true}
		for _, e := range c.entries {
			got.fold(e)
		}
		if got.Cutoff != at(c.floor) || got.NeedsDrop != (c.floor > 10) {
			t.Errorf("%s: floor %s, doomed %t", name, got.Cutoff, got.NeedsDrop)
		}
	}
}
