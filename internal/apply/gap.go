package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

// A gapState dates the discovery of a gap, so that a later snapshot can be told from an earlier one.
type gapState struct {
	Starts map[int]int64 `json:"starts"` // of the partitions that have one
	Audit  int64         `json:"audit"`  // the audit topic's end at the time
}

// checkGaps finds the partitions whose log no longer holds the stored offset.
// It lets them pass only if every collection starts afresh after what is lost.
func (s setup) checkGaps(ctx context.Context) error {
	starts := map[int]int64{}
	for i, p := range s.partitions {
		switch {
		case s.topic.holds(i, p):
		case slices.Contains(s.settings.Skip, recordID{s.topic.name, i, p.Offset}):
			s.log.Warn("passing over a gap, as TAILRACE_APPLY_SKIP says", "partition", i, "from", p.Offset, "to", s.topic.spans[i].Start)
		default:
			starts[i] = s.topic.spans[i].Start
		}
	}
	if len(starts) == 0 {
		s.state.Gap = nil
		return nil
	}
	if s.state.Gap == nil || !maps.Equal(s.state.Gap.Starts, starts) {
		s.state.Gap = &gapState{starts, s.state.Audit}
	}
	bound, err := firstRetained(ctx, s.clients.kafka, s.topic.name, starts)
	if err != nil {
		return err
	}
	first := slices.Min(slices.Collect(maps.Keys(starts)))
	at := recordID{s.topic.name, first, s.partitions[first].Offset}
	if len(s.state.Collections) == 0 {
		return gapError(at, s.topic.spans[first], "NAMESPACE")
	}
	for _, c := range s.state.Collections {
		staysDropped := !c.Exists && c.Cutoff != "" && s.audited && !s.state.AuditLost
		if c.kind() == plainKind && !staysDropped && !c.survivesGap(bound, s.state.Gap.Audit) {
			return gapError(at, s.topic.spans[first], c.Source.ShellWord())
		}
	}
	for _, c := range s.state.Collections {
		c.truncate(c.Snapshot.Began)
	}
	return nil
}

// firstRetained returns a position above every lost record's.
func firstRetained(ctx context.Context, kafka *broker.Client, topic string, starts map[int]int64) (bound change.Position, err error) {
	const unknown = "FF"
	for partition, start := range starts {
		records, _, err := kafka.Fetch(ctx, topic, partition, start, 1, 0)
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

func gapError(at recordID, span broker.Span, collection string) *parkError {
	cause := "Kafka's retention has deleted records that were not applied"
	if at.offset >= span.Start {
		cause = "the topic has been truncated or created again"
	}
	return &parkError{reason: gap, message: fmt.Sprintf("topic %s, partition %d, offset %d: the log runs from %d to %d, so %s; "+
		"`tailrace snapshot %s` at the source has the collection copied again; TAILRACE_APPLY_SKIP=%s accepts the loss",
		at.topic, at.partition, at.offset, span.Start, span.End, cause, collection, at)}
}
