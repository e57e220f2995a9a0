package apply

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"

	"tailrace/internal/apply/canonical"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// A recordFilter tells which of a partition's records are to be applied. It does no I/O.
type recordFilter struct {
	view      *topicView
	partition int
	skip      RecordIDs
	log       *slog.Logger
	highest   map[change.Namespace]change.Position // a record that is not above it is a replay
}

func newRecordFilter(view *topicView, partition int, from progress, skip RecordIDs, log *slog.Logger) *recordFilter {
	f := &recordFilter{view: view, partition: partition, skip: skip, log: log, highest: map[change.Namespace]change.Position{}}
	for _, last := range from.Applied {
		f.highest[last.namespace()] = change.Position(last.Position)
	}
	return f
}

// fill puts records into a batch, up to the first that ends the session. It returns the bytes that it looked at.
func (f *recordFilter) fill(b *batch, fetched []broker.Record) (size int) {
	var decoder decoder
	records := make([]record, len(fetched))
	for i := range fetched {
		r := &records[i]
		r.topic = f.view.topic.name
		r.partition = f.partition
		size += len(fetched[i].Value)
		wanted, err := f.take(&decoder, r, &fetched[i])
		if err != nil {
			b.next = r.offset
			b.stop = err
			break
		}
		if wanted {
			b.records = append(b.records, r)
		}
	}
	return size
}

func (f *recordFilter) take(decoder *decoder, r *record, from *broker.Record) (wanted bool, err error) {
	err = decoder.label(r, from)
	if slices.Contains(f.skip, r.recordID) {
		f.log.Warn("passing over a record, as TAILRACE_APPLY_SKIP says", "partition", r.partition, "offset", r.offset)
		return false, nil
	}
	c := f.view.collections[r.namespace]
	if err != nil || r.deadLetter || r.position <= f.highest[r.namespace] || c != nil && f.discards(c, r) {
		return false, err
	}
	err = cmp.Or(r.checkWarning(f.view.audited), decoder.decode(r))
	if err == nil && c != nil && r.op == change.Snapshot && c.Snapshot.Encoding == string(format.Plain) { // its dates pass for strings
		err = r.parkError(badRecord, fmt.Errorf("the collection was copied in the plain encoding, so %w", canonical.ErrLostTypes), useTypedEncoding)
	}
	switch {
	case err != nil && c != nil && c.Archive && r.position < c.Snapshot.Began: // it has no cutoff to get a snapshot past this
		f.log.Warn("passing over a record that a later snapshot stands in for", "cause", err.Error())
		return false, nil
	case err != nil:
		return false, err
	case r.folds && f.view.topic.configHidden && !f.view.state.Compacted:
		return false, errCompacted
	case c == nil || !r.op.OnDocument() || f.view.kinds[c] != plainKind || !c.Owned && r.op != change.Delete:
		return false, needsDDL{r}
	}
	r.collection = c
	f.highest[r.namespace] = r.position
	return c.Owned, nil
}

// discards reports whether a record has no bearing on the target.
func (f *recordFilter) discards(c *collection, r *record) bool {
	switch kind := f.view.kinds[c]; {
	case r.position <= c.Cutoff, c.Archive && !r.op.OnDocument(), kind == encryptedKind:
		return true
	case kind != plainKind: // only a later record says that a collection has taken the name
		return r.position <= c.LastAudit
	}
	return r.op.OnDocument() && slices.ContainsFunc(c.Moved, func(old oldPartitions) bool { return old.had(r) })
}
