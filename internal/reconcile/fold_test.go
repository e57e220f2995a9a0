package reconcile

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func keyOf(id int) []byte { return fmt.Appendf(nil, `{"_id":%d}`, id) }

func TestSlicesOfAFoldMakeUpTheWholeFold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const ids = 200
		writes := rapid.SliceOfN(rapid.IntRange(-ids, ids-1), 50, 600).Draw(t, "writes") // below 0, a removal of ^id
		f := newFold(rapid.Int64Range(0, 300*slotBytes).Draw(t, "budget"))
		want, got := map[int]int64{}, map[int]int64{}
		for more := true; more; more = f.nextSlice() {
			for offset, id := range writes {
				if id < 0 {
					f.remove(keyOf(^id))
					delete(want, ^id)
				} else {
					f.put(keyOf(id), int64(offset))
					want[id] = int64(offset)
				}
			}
			slice := map[int]int64{}
			for id := range ids {
				if number, found := f.get(keyOf(id)); found {
					if _, again := got[id]; again {
						t.Fatalf("%d is in two slices", id)
					}
					slice[id], got[id] = number, number
				}
			}
			if f.count != len(slice) || !slices.Equal(slices.Sorted(f.numbers), slices.Sorted(maps.Values(slice))) {
				t.Fatalf("it counts %d and lists %v, but finds %v", f.count, slices.Sorted(f.numbers), slice)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

// At 32 times the size, this is two million keys in the default BUFFER.
func TestFoldGrowsToItsBudgetBeforeItNeedsASecondPass(t *testing.T) {
	const keys, budget = 2_000_000 / 32, 64 << 20 / 32
	f := newFold(budget)
	for id := range keys {
		f.put(keyOf(id), int64(id))
	}
	for id := range keys {
		if number, found := f.get(keyOf(id)); !found || number != int64(id) {
			t.Fatalf("key %d has %d, found %t", id, number, found)
		}
	}
	for id := range 3 * keys {
		f.put(keyOf(id), 0)
	}
	if held := len(f.slots) * slotBytes; held > budget || !f.nextSlice() {
		t.Fatalf("it holds %d of %d bytes, and must need another slice for three times the keys", held, budget)
	}
}
