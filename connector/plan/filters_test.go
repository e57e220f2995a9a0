package plan_test

import (
	"slices"
	"strings"
	"testing"

	"tailrace/checkpoint"
)

func TestWhatAnIncludeListLeftOutNeedsConfirmation(t *testing.T) {
	for _, test := range []struct{ before, after, confirmation string }{
		{"FIELDS_INCLUDE=a,b.c", "FIELDS_INCLUDE=b.c,_id,a,", ""},
		{"FIELDS_INCLUDE=a,b", "FIELDS_INCLUDE=b.c", ""},
		{"FIELDS_INCLUDE=a", "FIELDS_INCLUDE=a,b", "b"},
		{"FIELDS_INCLUDE=a", "FIELDS_INCLUDE=a,b FIELDS_MASK=b", ""},
		{"FIELDS_INCLUDE=b.c", "FIELDS_INCLUDE=b", "b"},
		{"FIELDS_INCLUDE=a", "", "*"},
		{"FIELDS_INCLUDE=a", "FIELDS_UNMASK=b", "*"},
		{"FIELDS_INCLUDE=a", "RULE_R_MATCH=db.x RULE_R_FIELDS_INCLUDE=a", "*"},
		{"FIELDS_INCLUDE=a,b FIELDS_MASK=b", "FIELDS_UNMASK=*", "b"},
		{"FIELDS_EXCLUDE=b", "FIELDS_INCLUDE=a", ""},
		{"FIELDS_EXCLUDE=b", "FIELDS_INCLUDE=a,b.c", "b.c"},
		{"FIELDS_EXCLUDE=b.c", "FIELDS_INCLUDE=b", "b.c"},
	} {
		state := checkpoint.NewState()
		if err := runWith(t, &state, "WATCH=db.* "+test.before, nil); err != nil {
			t.Fatal(err)
		}
		err := runWith(t, &state, "WATCH=db.* "+test.after, nil)
		if (err != nil) != (test.confirmation != "") || err != nil && !strings.HasSuffix(err.Error(), "FIELDS_UNMASK="+test.confirmation) {
			t.Errorf("%+v: %v", test, err)
		}
		if err := runWith(t, &state, "WATCH=db.* "+test.after+" FIELDS_UNMASK=*,"+test.confirmation, nil); err != nil {
			t.Errorf("%+v, confirmed: %v", test, err)
		}
	}
}

func TestFiltersThatCannotHoldAreRefused(t *testing.T) {
	const reshaping = ` PIPELINE={"$set":{"copy":"$fullDocument.b"}}`
	for variables, want := range map[string]string{
		`FILTER={a:1}`:                             "TAILRACE_FILTER: not a query",
		`FILTER={"a":1},{"b":1}`:                   "TAILRACE_FILTER: not a query",
		`FILTER=[{"a":1}]`:                         "TAILRACE_FILTER: not a query",
		`FILTER={"$or":[{"fullDocument.a":1}]}`:    "start at the document: a",
		`FILTER={"$expr":{"$lt":["$at","$$NOW"]}}`: "with $$NOW",
		`FILTER={"a":1} FULL_DOCUMENT=off`:         "TAILRACE_FILTER needs documents",
		`FILTER={"a":1}` + reshaping:               "TAILRACE_FILTER: it cannot follow",
		`SKIP_UNCHANGED=true` + reshaping:          "TAILRACE_SKIP_UNCHANGED",
		`FIELDS_INCLUDE=a` + reshaping:             "TAILRACE_FIELDS_INCLUDE",
		`FIELDS_INCLUDE=a KEY_FIELD=b`:             "add it to TAILRACE_FIELDS_INCLUDE",
		`FIELDS_INCLUDE=a.*`:                       "TAILRACE_FIELDS_INCLUDE",
		`SNAPSHOT_FILTER={"a":1} SNAPSHOT=never`:   "TAILRACE_SNAPSHOT_FILTER: it has no effect",
	} {
		if _, err := settingsOf(strings.Fields("WATCH=a.b " + variables)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", variables, err)
		}
	}
}

func TestFilterKnowsTheFieldsThatItReads(t *testing.T) {
	for filter, want := range map[string][]string{
		`{"b.c":1,"a":{"$elemMatch":{"x":1}}},`:                           {"a", "b"},
		`{"$nor":[{"a":1},{"$expr":{"$eq":["$b.c",{"$literal":"$d"}]}}]}`: {"a", "b"},
		`{"a":1,"$expr":{"$gt":[{"$bsonSize":"$$ROOT"},9]}}`:              nil,
		`{"a":1,"$jsonSchema":{"required":["b"]}}`:                        nil,
		`{"a":1,"$expr":{"$getField":"b.c"}}`:                             nil,
	} {
		if got := validSettings(t, "WATCH=a.b FILTER="+filter).Profiles[0].Filter.Fields(); !slices.Equal(got, want) {
			t.Errorf("%s reads %q", filter, got)
		}
	}
}

func TestRecordDigestFollowsFiltersAndIncludeLists(t *testing.T) {
	digest := func(variables string) string {
		return validSettings(t, "WATCH=a.b "+variables).Profiles[0].RecordDigest()
	}
	for variables, differs := range map[string]bool{
		`FILTER={"a":1}`: true, "FIELDS_INCLUDE=a": true, "FILTER={}": false, "SKIP_UNCHANGED=true": false, `SNAPSHOT_FILTER={"a":1}`: false,
	} {
		if (digest(variables) != digest("")) != differs {
			t.Errorf("with %s the digest should differ: %t", variables, differs)
		}
	}
}
