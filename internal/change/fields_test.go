package change_test

import (
	"testing"

	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
)

func TestFieldFindsWhatTheDriverDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		document := bsontest.Documents(2).Draw(t, "document")
		cut := rapid.IntRange(0, len(document)).Draw(t, "cut")
		for _, name := range append(change.FieldNames(document), "absent") {
			want := document.Lookup(name)
			if got := change.Field(document, name); !got.Equal(want) {
				t.Fatalf("%q is %s, want %s", name, got, want)
			}
			if got := change.Field(document[:cut], name); got.Type != 0 && !got.Equal(want) {
				t.Fatalf("in the first %d bytes %q is %s, want %s or nothing", cut, name, got, want)
			}
		}
	})
}
