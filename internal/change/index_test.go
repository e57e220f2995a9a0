package change

import (
	"testing"

	"pgregory.net/rapid"
)

func TestIndexAnswersAsItsListDoes(t *testing.T) {
	part := rapid.StringMatching(`[ab*]{1,2}`)
	patterns := rapid.Custom(func(t *rapid.T) Pattern { return Pattern{part.Draw(t, "database"), part.Draw(t, "collection")} })
	rapid.Check(t, func(t *rapid.T) {
		list, p := Patterns(rapid.SliceOfN(patterns, 0, 8).Draw(t, "list")), patterns.Draw(t, "pattern")
		index, yielded := NewIndex(list), make([]bool, len(list))
		for place := range index.Overlapping(p) {
			yielded[place] = !yielded[place]
		}
		for place, other := range list {
			if yielded[place] != other.Overlaps(p) {
				t.Fatalf("%s is yielded once: %t", other, yielded[place])
			}
		}
		if index.Overlaps(p) != list.Overlaps(p) || index.Covers(p) != list.Covers(p) {
			t.Fatalf("the index overlaps: %t, and covers: %t", index.Overlaps(p), index.Covers(p))
		}
	})
}
