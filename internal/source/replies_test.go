package source

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRepliesOfAnyNumberOfStreamsStayWithinTheirBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget := &sharedBytes{free: sharedReplyBytes}
		streams := slices.Repeat([]ReplySizes{{budget: budget, eventBytes: 1 << 10}}, rapid.IntRange(1, 50).Draw(t, "streams"))
		held := make([]int, len(streams)) // events with each receiver
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(streams)-1), 1, 300).Draw(t, "turns") {
			count := int(streams[i].Next())
			total := count
			for _, events := range held {
				total += events
			}
			if bound := sharedReplyBytes + (len(streams)+1)*leastReplyBytes; total<<10 > bound {
				t.Fatalf("%d KiB are held", total)
			}
			if rapid.IntRange(0, 9).Draw(t, "load") == 0 {
				count = 0
			}
			streams[i].Received(count, count<<10)
			streams[i].Delivered()
			held[i] = count
		}
		for i := range streams {
			streams[i].Release()
		}
		if budget.free != sharedReplyBytes || budget.loans != 0 {
			t.Fatalf("%d bytes are free, with %d loans", budget.free, budget.loans)
		}
	})
}

func TestOneBusyStreamGetsTheLargestReplies(t *testing.T) {
	sizes := ReplySizes{budget: &sharedBytes{free: sharedReplyBytes}}
	for reply := range 10 {
		count := sizes.Next()
		if reply >= 2 && count<<10 != mostReplyBytes {
			t.Fatalf("reply %d has %d events", reply, count)
		}
		sizes.Received(int(count), int(count)<<10)
		sizes.Delivered()
	}
}
