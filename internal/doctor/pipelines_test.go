package doctor

import (
	"fmt"
	"strings"
	"testing"

	"tailrace/connector/plan"
)

func TestMatchOnAFieldThatNoEventHasIsAWarning(t *testing.T) {
	for pipeline, want := range map[string]string{
		`{"$match":{"tenant":"acme"}}`: "fullDocument.tenant",
		`{"$match":{"$or":[{"operationType":"delete"},{"$and":[{"ns.collection":"a"}]}]}}`: "tests ns.collection,",
		`{"$match":{"updateDescription.paid":true}}`:                                       "tests updateDescription.paid,",
		`{"$match":{"$expr":{"$eq":["$tenant","acme"]}}}`:                                  "tests tenant,",
		`{"$match":{"fullDocumentBeforeChange.paid":true}}`:                                "TAILRACE_BEFORE",
		`[{"$match":{"kind":1}},{"$set":{"kind":1}}]`:                                      "tests kind,",

		`{"$match":{"fullDocument.tenant":{"$in":["$a"]},"ns.db":"a","updateDescription.updatedFields.paid":true,"$comment":"x"}}`: "",
		`{"$match":{"$expr":{"$eq":["$$NOW",{"$literal":"$tenant"}]}}}`:                                                            "",
		`[{"$set":{"kind.name":"$ns.coll"}},{"$match":{"kind":{"$exists":true},"kind.name":"a"}}]`:                                 "",
		`[{"$replaceWith":{"$mergeObjects":["$fullDocument","$$ROOT"]}},{"$match":{"tenant":"acme"}}]`:                             "",
	} {
		var profile plan.Profile
		profile.Before = plan.BeforeOff
		if err := profile.Pipeline.UnmarshalText([]byte(pipeline)); err != nil {
			t.Fatal(err)
		}
		e := checker{settings: plan.Settings{Profiles: []plan.Profile{profile}}}
		got := e.checkPipelines(t.Context(), inventory{})
		if len(got) != 1 || (got[0].Level == Warning) != (want != "") || !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%s: %v", pipeline, got)
		}
	}
}
