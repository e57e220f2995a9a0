package capture_test

import (
	"cmp"
	"flag"
	"fmt"
	"testing"
	"testing/synctest"

	"tailrace/internal/simulation"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first simulated history")
	histories = flag.Uint64("histories", usualHistories, "how many histories to simulate")
)

func TestPromisesHoldInEverySimulatedHistory(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to repeat it: go test ./connector/capture -run SimulatedHistory -seed %d -histories 1", seed)
				}
			})
			synctest.Test(t, func(t *testing.T) { simulation.RunHistory(t, seed) })
		})
	}
}

func TestASeedRepeatsItsHistory(t *testing.T) {
	for seed := range *histories / 40 {
		var first string
		for range 2 {
			synctest.Test(t, func(t *testing.T) {
				s := simulation.RunHistory(t, seed)
				outcome := s.Dump("db.event1") + s.Dump("db.doc1") + s.Dump("test.audit")
				first = cmp.Or(first, outcome)
				if outcome != first {
					t.Errorf("the first run gave\n%s\nand the second\n%s", first, outcome)
				}
			})
		}
	}
}
