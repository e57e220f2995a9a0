package apply

import (
	"math"
	"slices"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/sink"
)

// A barrier is where a collection's keys move to other partitions. No partition
// goes past its end offset before all have reached theirs, so that each key's
// records are still applied in order.
type barrier struct {
	Source     change.Namespace `json:"source"`
	Position   change.Position  `json:"position"`
	Partitions int              `json:"partitions"` // that keys were spread over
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

// After a crash the bridge repeats events from the barrier's position, now in other
// partitions. Whether one of those is a replay depends on what its key's old
// partition had, and not on what its new one had.

// oldPartitions is the highest position applied from each partition before keys moved.
type oldPartitions []string

func (o oldPartitions) had(r *record) bool {
	return string(r.position) <= o[sink.Partition(r.key, len(o))]
}

// overshoot returns what the partitions have had, or nil if none has had anything that may be repeated.
func (b barrier) overshoot(partitions []progress) oldPartitions {
	old := make(oldPartitions, b.Partitions)
	for i, p := range partitions[:min(len(partitions), len(old))] {
		if at := b.beyond(i, p); at >= 0 {
			old[i] = p.Applied[at].Position
		}
	}
	if !slices.ContainsFunc(old, func(position string) bool { return position != "" }) {
		return nil
	}
	return old
}

// beyond returns the index of a position above the barrier's that a partition at the barrier has had, or -1.
func (b barrier) beyond(partition int, p progress) int {
	if partition >= len(b.EndOffsets) || p.Offset != b.EndOffsets[partition] {
		return -1
	}
	return slices.IndexFunc(p.Applied, func(last lastApplied) bool {
		return last.namespace() == b.Source && last.Position > string(b.Position)
	})
}

// pass returns a partition's progress beyond the barrier, and whether that is another.
func (b barrier) pass(partition int, p progress) (progress, bool) {
	at := b.beyond(partition, p)
	if at < 0 {
		return p, false
	}
	p.Applied = slices.Clone(p.Applied)
	p.Applied[at].Position = string(b.Position)
	return p, true
}
