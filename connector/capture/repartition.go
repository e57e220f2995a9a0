package capture

import (
	"context"

	"tailrace/connector/progress"
	"tailrace/internal/change"
)

// announceRepartitions tells the audit topic where each collection's records end
// before it adopts more partitions, so that a consumer can keep a key's order as
// the key moves. It comes before the routes, whose checkpoint is the last trace of
// the old count.
func announceRepartitions(ctx context.Context, topics Topics, tracker *progress.Tracker, auditor *auditor, collections []*collection) error {
	for _, c := range collections {
		topic, wanted := c.Record().Topic, int(c.Profile.Partitions)
		used := c.Record().Partitions[topic]
		if used == 0 || used >= wanted {
			continue
		}
		found, err := topics.Lookup(ctx, topic)
		if err != nil {
			return err
		}
		if found[0].Partitions != wanted {
			continue
		}
		spans, err := topics.Spans(ctx, topic)
		if err != nil {
			return err
		}
		repartition := change.Repartition{Position: tracker.Position(c.Collection), Partitions: used, Snapshot: c.traits.Folds}
		for _, span := range spans {
			repartition.EndOffsets = append(repartition.EndOffsets, span.End)
		}
		if err := auditValue(auditor, c.Namespace, change.AuditPartitions, repartition); err != nil {
			return err
		}
	}
	return nil
}
