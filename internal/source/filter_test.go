package source

import (
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestFilterTellsConditionsOnTheDocumentFromThoseOnTheEvent(t *testing.T) {
	parse := func(text string) (pipeline Pipeline) {
		t.Helper()
		if err := pipeline.UnmarshalText([]byte("[" + text + "]")); err != nil {
			t.Fatal(err)
		}
		return pipeline
	}
	const computed = `{"$set":{"n":{"$size":"$updateDescription.removedFields"}}},{"$unset":"fullDocument.x"},{"$match":{"n":0}}`
	for _, test := range []struct {
		pipeline    string
		onDocuments bool
		fields      []string
		events      string
	}{
		{`{"$match":{"fullDocument.b.c":1,"fullDocument.a":2}},{"$unset":"fullDocument.x"}`, true, []string{"a", "b"}, ``},
		{`{"$match":{"operationType":"insert"}}`, false, nil, `{"$match":{"operationType":"insert"}}`},
		{`{"$match":{"fullDocumentBeforeChange.a":1}}`, false, nil, `{"$match":{"fullDocumentBeforeChange.a":1}}`},
		{`{"$match":{"tenant":1}}`, false, nil, `{"$match":{"tenant":1}}`},
		{`{"$unset":"fullDocument.x"}`, false, nil, ``},
		{`{"$match":{"operationType":"insert","fullDocument.a":1}},{"$set":{"b":1}}`, true, []string{"a"}, `{"$match":{"operationType":"insert"}}`},
		{`{"$match":{"$or":[{"operationType":"delete"},{"fullDocument.a":1}]}}`, true, []string{"a"}, `{"$match":{"$or":[{"operationType":"delete"},{}]}}`},
		{`{"$match":{"$nor":[{"operationType":"delete"},{"fullDocument.a":1}]}}`, true, []string{"a"}, `{"$match":{"$nor":[{"operationType":"delete"},{"$expr":false}]}}`},
		{`{"$match":{"$nor":[{"$nor":[{"fullDocument.a":1,"ns.coll":"c"}]}]}}`, true, []string{"a"}, `{"$match":{"$nor":[{"$nor":[{"ns.coll":"c"}]}]}}`},
		{`{"$match":{"fullDocument":{"$ne":null}}}`, true, nil, ``},
		{`{"$match":{"$expr":{"$gt":["$fullDocument.a","$fullDocument.b"]}}}`, true, nil, ``},
		{`{"$match":{"$expr":{"$ne":["$operationType","delete"]}}}`, false, nil, `{"$match":{"$expr":{"$ne":["$operationType","delete"]}}}`},
		{`{"$match":{"$jsonSchema":{"required":["fullDocument"]}}}`, true, nil, ``},
		{`{"$set":{"t":"$fullDocument.a"}},{"$match":{"t":1}}`, true, nil, ``},
		{`{"$set":{"t":"$fullDocument.a"}},{"$match":{"$expr":"$t"}}`, true, nil, ``},
		{`{"$set":{"fullDocument.b":"$fullDocument.a"}},{"$match":{"fullDocument.b":1}}`, true, nil, ``},
		{`{"$redact":{"$cond":["$$ROOT.fullDocument.a","$$KEEP","$$PRUNE"]}}`, true, nil, ``},
		{computed, false, nil, computed},
	} {
		got := parse(test.pipeline).Filter()
		if got.OnDocuments != test.onDocuments || !slices.Equal(got.Fields, test.fields) || got.Events != parse(test.events) {
			t.Errorf("%s: on documents %t, with fields %q and events %s", test.pipeline, got.OnDocuments, got.Fields, bson.RawArray(got.Events))
		}
	}
}
