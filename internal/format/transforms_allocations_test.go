//go:build !race

package format

import (
	"strings"
	"testing"

	"tailrace/internal/extjson/bsontest"
)

// The race detector's build allocates by itself here, so make test runs this without it.
func TestKnownShapeAllocatesNothing(t *testing.T) {
	event := view(t, bsontest.OrderEvent())
	for _, settings := range typedPaths {
		e, out := newEncoder(t, strings.Fields(settings)...), new(Output)
		encode := func() {
			if records, err := e.Encode(out, event); len(records) != 1 {
				t.Fatal(settings, err)
			}
		}
		encode()
		if allocations := testing.AllocsPerRun(50, encode); allocations != 0 {
			t.Errorf("%s: %v allocations", settings, allocations)
		}
	}
}
