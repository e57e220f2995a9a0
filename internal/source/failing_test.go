package source

import (
	"math/bits"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestFirstFailingEventIsFoundInLogarithmicTries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		events := rapid.IntRange(1, 1<<20).Draw(t, "events")
		failing := rapid.SliceOfN(rapid.IntRange(0, events-1), 0, 3).Draw(t, "failing")
		next, tries := 0, 0
		_, found, err := firstFailing(func(count int) (run, bool, error) {
			tries++
			count = min(count, events-next)
			failed := slices.ContainsFunc(failing, func(event int) bool { return event < next+count })
			if !failed {
				next += count
			}
			return run{count: count}, failed, nil
		})
		if err != nil || found != (len(failing) > 0) || found && next != slices.Min(failing) {
			t.Fatalf("stopped at %d; found is %t, %v", next, found, err)
		}
		if most := bits.Len(uint(events))*5/4 + 4; tries > most {
			t.Fatalf("%d tries, for at most %d", tries, most)
		}
	})
}
