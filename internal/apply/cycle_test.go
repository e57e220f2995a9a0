package apply

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"tailrace/internal/change"
)

func TestOnlyTheNewestSyncOfACycleIsRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		// Sync i reads collection i, and writes the next.
		order := random.Perm(2 + random.IntN(4))
		count := len(order)
		sync := func(i int) change.Sync {
			return change.Sync{UUID: fmt.Sprint(i % count), Since: time.Unix(int64(1+order[i%count]), 0)}
		}
		for i := range count {
			c := collection{}
			for back := 1; back <= count; back++ { // in the end it hears of itself
				c.Upstream = append(c.Upstream, sync(i+count-back))
			}
			cycle := c.cycle(sync(i + 1).UUID)
			if got := closes(cycle, sync(i).Since); got != (order[i] == count-1) {
				t.Fatalf("of syncs that began in the order %v, refusing %d is %t", order, i, got)
			}
			if !closes(cycle, time.Time{}) {
				t.Fatal("a sync that is yet to begin may close a cycle")
			}
			if closes(c.cycle("another"), time.Time{}) || closes(c.cycle(""), time.Time{}) {
				t.Fatal("a chain is refused")
			}
		}
	}
}
