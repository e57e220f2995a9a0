package delta

import (
	"bytes"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson/bsontest"
)

// TestDeltasEndInTheSameBytesAsOnTheServer, in e2e, has the deltas that fit.
func TestADeltaThatDoesNotFitIsRefused(t *testing.T) {
	document := bsontest.Parse(`{"_id":1,"n":5,"l":[1],"a":{"b":1},"a.b":2}`)
	for delta, want := range map[string]string{
		`{"updatedFields":{"n.x":1}}`:                                                              "lacks",
		`{"updatedFields":{"gone.x":1}}`:                                                           "lacks",
		`{"updatedFields":{"l.x":1}}`:                                                              "has an array",
		`{"updatedFields":{"l.999999999":1}}`:                                                      "has an array",
		`{"removedFields":["n"]}`:                                                                  "not a whole",
		`{"updatedFields":{},"truncatedArrays":[{"field":"l","newSize":2}]}`:                       "more items",
		`{"updatedFields":{},"truncatedArrays":[{"field":"a","newSize":0}]}`:                       "lacks",
		`{"updatedFields":{"a.b":3},"removedFields":["a.b"],"disambiguatedPaths":{"a.b":["a.b"]}}`: "several fields",
	} {
		if _, err := Apply(document, bsontest.Parse(delta)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", delta, err, want)
		}
	}
}

func TestOperatorsRefuseADeltaThatTheyWouldChange(t *testing.T) {
	for _, fields := range []string{`"z":1,"a":1`, `"a.b":1`, `"$a":1`, `"10":1,"9":1`, `"":1`, `"t":{"$timestamp":{"t":0,"i":0}}`} {
		if _, ok := AppendOperators(nil, bsontest.Parse(`{"updatedFields":{`+fields+`}}`)); ok {
			t.Error(fields)
		}
	}
	got, _ := AppendOperators(nil, bsontest.Parse(`{"updatedFields":{"a":1,"z":2},"removedFields":["m"],"truncatedArrays":[]}`))
	if !bytes.Equal(got, bsontest.Parse(`{"$set":{"a":1,"z":2},"$unset":{"m":null}}`)) {
		t.Error(bsoncore.Document(got))
	}
}
