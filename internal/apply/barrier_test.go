package apply

import (
	"fmt"
	"testing"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/sink"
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

func TestOnlyItsOldPartitionSaysWhetherARepeatedEventIsAReplay(t *testing.T) {
	b := barrier{Source: orders, Position: at(10), Partitions: 2, EndOffsets: []int64{5, 5, 0}}
	had := func(second uint32) progress {
		return progress{Offset: 5, Applied: []lastApplied{{Namespace: "shop.carts", Position: string(at(30))}, {Namespace: "shop.orders", Position: string(at(second))}}}
	}
	if old := b.overshoot([]progress{had(9), had(10), {}}); old != nil {
		t.Errorf("after a clean stop, events may be repeated up to %v", old)
	}
	old := b.overshoot([]progress{had(20), had(12), {}})
	for id := range 20 {
		r := &record{key: fmt.Appendf(nil, `{"_id":%d}`, id), position: at(15)}
		if old.had(r) != (sink.Partition(r.key, 2) == 0) {
			t.Errorf("for %s, a replay is %t", r.key, old.had(r))
		}
	}
	passed, changed := b.pass(0, had(20))
	if !changed || passed.Applied[0].Position != string(at(30)) || passed.Applied[1].Position != string(at(10)) {
		t.Errorf("at the barrier: %+v", passed)
	}
	passed.Offset++
	passed.Applied[1].Position = string(at(11))
	if _, changed := b.pass(0, passed); changed {
		t.Error("a partition that is past the barrier forgets what it has applied")
	}
}

func TestATopicIsNotCompleteBetweenAMoveOfKeysAndItsSnapshot(t *testing.T) {
	c := &collection{Source: orders, Exists: true, Owned: true}
	state := topicState{Collections: []*collection{c}}
	state.fold(entry{Audit: change.Audit{Type: change.AuditPartitions, Namespace: orders}, repartition: change.Repartition{Snapshot: true}}, nil)
	if c.complete() || state.Barriers != nil {
		t.Errorf("while tombstones empty the old partitions: %+v", c)
	}
	state.fold(audited("copy", 20, `{"unbroken":true}`), nil)
	state.fold(audited("copied", 21, `{}`), nil)
	if !c.complete() {
		t.Errorf("after the snapshot: %+v", c)
	}
}
