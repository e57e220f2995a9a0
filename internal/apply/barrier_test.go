package apply

import (
	"testing"

	"tailrace/internal/broker"
)

func TestABarrierHoldsUntilEveryPartitionHasReachedIt(t *testing.T) {
	b := barrier{Source: orders, Position: at(10), EndOffsets: []int64{5, 7, 0}}
	spans := []broker.Span{{End: 9}, {End: 9}, {End: 9}, {End: 9}}
	if !b.holdsBack(spans, []progress{{Offset: 5}, {Offset: 6}, {}, {}}) || b.holdsBack(spans, []progress{{Offset: 5}, {Offset: 7}, {}, {}}) {
		t.Error("it does not hold until the last partition has come")
	}
	if b.holdsBack([]broker.Span{{End: 9}, {End: 2}, {}}, make([]progress, 3)) {
		t.Error("it waits for offsets of a topic that was deleted")
	}
	if state := (topicState{Barriers: []barrier{b}}); state.limit(1) != 7 || state.limit(3) != 0 {
		t.Errorf("the limits are %d and %d", state.limit(1), state.limit(3))
	}
}

func TestEventsRepeatedBehindABarrierAreNotTakenForReplays(t *testing.T) {
	b := barrier{Source: orders, Position: at(10), EndOffsets: []int64{5}}
	applied := []lastApplied{{Namespace: "shop.carts", Position: string(at(20))}, {Namespace: "shop.orders", Position: string(at(20))}}
	passed, changed := b.pass(0, progress{Offset: 5, Applied: applied})
	if !changed || passed.Applied[0].Position != string(at(20)) || passed.Applied[1].Position != string(at(10)) {
		t.Errorf("at the barrier: %+v", passed)
	}
	if _, changed := b.pass(0, progress{Offset: 6, Applied: applied}); changed {
		t.Error("a partition that is past it forgets what it has applied")
	}
}
