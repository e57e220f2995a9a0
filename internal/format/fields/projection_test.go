package fields

import (
	"testing"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/rawbson"
)

func TestProjectionLeavesNoRemovedPathInADeltaOrAPreImage(t *testing.T) {
	removing, keeping := Projection{Removed: []string{"user.notes"}}, Projection{Kept: [][]string{{"user.name", "cards.kind", "tags"}}}
	for _, c := range []struct {
		projection Projection
		in, want   string
	}{
		{removing, `{"fullDocument":{"user":{"notes":"set again"}},"fullDocumentBeforeChange":{"user":[{"notes":1,"k":2}]}}`,
			`{"fullDocument":{"user":{"notes":"set again"}},"fullDocumentBeforeChange":{"user":[{"k":2}]}}`},
		{removing, `{"documentKey":{"user.notes":1,"_id":1},"updateDescription":{"updatedFields":{"user.notes.0":1,"user.k":2},"removedFields":["user.notes"]}}`,
			`{"documentKey":{"user.notes":1,"_id":1},"updateDescription":{"updatedFields":{"user.k":2},"removedFields":[]}}`},
		{keeping, `{"fullDocumentBeforeChange":{"_id":{"a":1},"k":1,"user":{"name":{"k":1},"k":2,"7":{"name":3}},"cards":[{"kind":1,"k":2},3],"tags.x":1}}`,
			`{"fullDocumentBeforeChange":{"_id":{"a":1},"user":{"name":{"k":1}},"cards":[{"kind":1},null]}}`},
		{keeping, `{"updateDescription":{"updatedFields":{"k":1,"0":{"tags":1},"user":"x","cards.0.kind":1,"cards.0.k":2,"cards.1":{"kind":1,"k":2},"tags.3.k":1},"removedFields":["k","user.name"]}}`,
			`{"updateDescription":{"updatedFields":{"user":null,"cards.0.kind":1,"cards.1":{"kind":1},"tags.3.k":1},"removedFields":["user.name"]}}`},
		{keeping, `{"updateDescription":{"updatedFields":{"user.7.name":1},"disambiguatedPaths":{"user.7.name":["user","7","name"]}}}`,
			`{"updateDescription":{"updatedFields":{},"disambiguatedPaths":{}}}`},
		{Projection{Kept: [][]string{nil}}, `{"fullDocumentBeforeChange":{"_id":1,"k":2}}`, `{"fullDocumentBeforeChange":{"_id":1}}`},
	} {
		var event change.Event
		if err := event.Parse(bsontest.Parse(c.in)); err != nil {
			t.Fatal(err)
		}
		filtered, err := c.projection.Filters()[0].Apply(nil, &event)
		if got, _, _ := extjson.Relaxed.AppendValue(nil, rawbson.Document(filtered)); err != nil || string(got) != c.want {
			t.Errorf("%s:\n got %s %v\nwant %s", c.in, got, err, c.want)
		}
	}
}
