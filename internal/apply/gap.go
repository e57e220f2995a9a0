package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tailrace/internal/change"
)

// A gapNote dates the discovery of a gap, so that a later copy can be told from an earlier one.
type gapNote struct {
	Starts map[int]int64 `json:"starts"` // of the partitions that have one
	Audit  int64         `json:"audit"`  // the audit topic's end at the time
}

// bridgeGaps finds the partitions whose log no longer holds the stored offset.
// It lets the lanes pass only if every collection starts afresh after what is lost.
func (s *session) bridgeGaps(ctx context.Context) error {
	starts := map[int]int64{}
	for i, l := range s.lanes {
		if !l.lost() {
			continue
		}
		if slices.Contains(s.settings.Skip, place{s.topic, i, l.Offset}) {
			s.log.Warn("passing over a gap, as TAILRACE_APPLY_SKIP says", "partition", i, "from", l.Offset, "to", s.spans[i].Start)
		} else {
			starts[i] = s.spans[i].Start
		}
	}
	if len(starts) == 0 {
		s.state.Gap = nil
		return nil
	}
	if s.state.Gap == nil || !maps.Equal(s.state.Gap.Starts, starts) {
		s.state.Gap = &gapNote{starts, s.state.Audit}
	}
	bound, err := s.firstRetained(ctx, starts)
	if err != nil {
		return err
	}
	stuck := slices.IndexFunc(s.state.Collections, func(c *collection) bool {
		staysDropped := !c.Exists && c.Floor != "" && s.audited() && !s.state.AuditLost
		return !staysDropped && !c.outlives(bound, s.state.Gap.Audit)
	})
	if stuck >= 0 || len(s.state.Collections) == 0 {
		return s.park(ctx, s.gapFault(slices.Min(slices.Collect(maps.Keys(starts))), stuck))
	}
	for _, c := range s.state.Collections {
		c.restart(c.Copy.Began)
	}
	return nil
}

// lost reports whether the lane's offset is not one of the present log.
func (l *lane) lost() bool {
	span := l.spans[l.partition]
	return l.Offset < span.Start || l.Offset > span.End || l.Log != "" && l.Log != l.logID
}

// firstRetained returns a position above every lost record's.
func (s *session) firstRetained(ctx context.Context, starts map[int]int64) (bound change.Position, err error) {
	const unknown = "FF"
	for partition, start := range starts {
		records, _, err := s.kafka.Fetch(ctx, s.topic, partition, start, 1, 0)
		if err != nil {
			return "", err
		}
		var first record
		if len(records) == 0 || new(decoder).label(&first, &records[0]) != nil {
			return unknown, nil
		}
		bound = max(bound, first.position)
	}
	return bound, nil
}

func (s *session) gapFault(partition, collection int) *fault {
	name, at, span := "NAMESPACE", place{s.topic, partition, s.lanes[partition].Offset}, s.spans[partition]
	if collection >= 0 {
		name = s.state.Collections[collection].Source.String()
	}
	cause := "Kafka's retention has deleted records that were not applied"
	if at.offset >= span.Start {
		cause = "the topic has been truncated or created again"
	}
	return &fault{reason: gap, message: fmt.Sprintf("topic %s, partition %d, offset %d: the log runs from %d to %d, so %s; "+
		"`tailrace snapshot %s` at the source has the collection copied again; TAILRACE_APPLY_SKIP=%s accepts the loss",
		s.topic, partition, at.offset, span.Start, span.End, cause, name, at)}
}
