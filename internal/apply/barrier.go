package apply

import (
	"math"
	"slices"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// A barrier is where a collection's keys move to other partitions. No partition
// goes past its end offset before all have reached theirs, so that each key's
// records are still applied in order.
type barrier struct {
	Source     change.Namespace `json:"source"`
	Position   change.Position  `json:"position"`
	EndOffsets []int64          `json:"endOffsets"`
}

// limit returns the offset at which a partition must wait.
func (s topicState) limit(partition int) int64 {
	switch {
	case len(s.Barriers) == 0:
		return math.MaxInt64
	case partition >= len(s.Barriers[0].EndOffsets): // it was added later still
		return 0
	}
	return s.Barriers[0].EndOffsets[partition]
}

// spans returns the offsets that must be applied before the barrier is passed.
func (b barrier) spans() (spans []broker.Span) {
	for _, end := range b.EndOffsets {
		spans = append(spans, broker.Span{End: end})
	}
	return spans
}

// holdsBack reports whether a partition has yet to reach the barrier. Offsets
// that the topic does not have are those of one that was deleted.
func (b barrier) holdsBack(spans []broker.Span, partitions []progress) (behind bool) {
	for i, end := range b.EndOffsets {
		if i >= len(spans) || end > spans[i].End {
			return false
		}
		behind = behind || partitions[i].Offset < end
	}
	return behind
}

// pass returns a partition's progress beyond the barrier, and whether that is another.
// After a crash the bridge repeats events from the barrier's position, now in other
// partitions, so one that lies below what a partition has had may still be new.
func (b barrier) pass(partition int, p progress) (progress, bool) {
	at := slices.IndexFunc(p.Applied, func(last lastApplied) bool {
		return last.namespace() == b.Source && last.Position > string(b.Position)
	})
	if at < 0 || partition >= len(b.EndOffsets) || p.Offset != b.EndOffsets[partition] {
		return p, false
	}
	p.Applied = slices.Clone(p.Applied)
	p.Applied[at].Position = string(b.Position)
	return p, true
}
