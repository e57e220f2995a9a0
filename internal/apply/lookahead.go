package apply

import (
	"bytes"
	"context"
	"errors"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

var errFound = errors.New("found")

// findSnapshot stands in for the audit topic, where there is none to say that a
// snapshot is under way. It looks past a delta that does not fit for rows, or for
// what makes the delta void, and returns the offset before which a mismatch does no harm.
func findSnapshot(ctx context.Context, kafka *broker.Client, stuck *record) (before int64) {
	const enough = 50_000 // further rows are sought so far, to spare the next deltas a search
	spans, err := kafka.Spans(ctx, stuck.topic)
	if err != nil || stuck.partition >= len(spans) {
		return 0
	}
	var decoder decoder
	_ = kafka.Scan(ctx, stuck.topic, stuck.partition, stuck.offset+1, spans[stuck.partition].End, func(from *broker.Record) error {
		var r record
		switch {
		case before > 0 && from.Offset > stuck.offset+enough:
			return errFound
		case decoder.label(&r, from) != nil || r.namespace != stuck.namespace || r.position <= stuck.position:
		case r.op == change.Snapshot || !r.op.OnDocument():
			before = r.offset
		case r.op != change.Update && bytes.Equal(r.key, stuck.key):
			before = max(before, stuck.offset+1)
		}
		return nil
	})
	return before
}
