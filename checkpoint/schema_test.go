package checkpoint

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// schemaAfter returns a schema that has been given some columns, one in each version.
func schemaAfter(columns ...string) (schema Schema) {
	for i := range columns {
		stored, _ := json.Marshal(columns[:i+1])
		schema = schema.With(i+1, stored, columns[i:i+1])
	}
	return schema
}

func TestImportNeverTakesColumnsAway(t *testing.T) {
	stored := Schemas{"older": schemaAfter("a", "b"), "newer": schemaAfter("a"), "other": schemaAfter("a", "b"),
		"joined": {SameAs: "older"}, "own": schemaAfter("a"), "absent": schemaAfter("a")}
	exported := Schemas{"older": schemaAfter("a"), "newer": schemaAfter("a", "b"), "other": schemaAfter("a", "c", "d"),
		"joined": schemaAfter("x"), "own": {SameAs: "newer"}, "new": schemaAfter("a"), "newly joined": {SameAs: "new"}}
	want := Schemas{"newer": exported["newer"], "new": exported["new"], "newly joined": exported["newly joined"]}
	if difference := cmp.Diff(want, stored.importing(exported)); difference != "" {
		t.Error(difference)
	}
}

// The text stands for topics in the field, and never changes.
func TestStoredSchemaOpensWhole(t *testing.T) {
	state := NewState()
	for key, value := range map[string]string{
		"schema/orders":  `{"version":1,"record":{"columns":["a"],"subject":"shop.Order","versions":[{"number":1,"digest":"0eb5b8d6f81b","added":["a"]}]}}`,
		"schema/copy":    `{"version":1,"record":{"sameAs":"orders"}}`,
		"collection/a.b": `{"version":1,"record":{"schemaIds":{"topic":"orders","version":1,"digest":"ab","key":2,"values":{"1":3}}}}`,
	} {
		if err := state.apply(key, []byte(value)); err != nil {
			t.Fatal(err)
		}
	}
	want := schemaAfter("a")
	want.Subject = "shop.Order"
	if home, schema := state.Schemas.Of("copy"); home != "orders" || state.Schemas.withSubject("shop.Order") != home || !cmp.Equal(want, schema) {
		t.Error(home, cmp.Diff(want, schema))
	}
	for _, record := range state.Collections {
		if difference := cmp.Diff(SchemaIDs{"orders", 1, "ab", 2, map[int]uint32{1: 3}}, record.AfterReset().SchemaIDs); difference != "" {
			t.Error(difference)
		}
	}
}
