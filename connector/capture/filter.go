package capture

import (
	"bytes"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// filter stands between complete document events and the emitter, and applies FILTER and SKIP_UNCHANGED.
//
// A looked-up document can be newer than its event. A topic still ends up with the matching
// documents, because the last write to one of the filter's fields is never passed over.
type filter struct {
	matches *matches
	emitter *emitter

	relabelled change.Event // the last event that was given another operation
}

// matching returns those of some documents that FILTER lets through.
func (f *filter) matching(ctx context.Context, c *collection, documents []bsoncore.Document) (left []bsoncore.Document, err error) {
	if c.Profile.Filter == "" {
		return documents, nil
	}
	for _, document := range documents {
		matches, err := f.matches.match(ctx, c, document)
		if err != nil {
			return nil, err
		}
		if matches {
			left = append(left, document)
		}
	}
	return left, nil
}

// emit adds the records of an event, of what stands for it, or none.
func (f *filter) emit(ctx context.Context, c *collection, event *change.Event) error {
	if event.Key == nil {
		return f.emitter.emit(ctx, c, event)
	}
	if c.Profile.Filter == "" {
		return f.emitIfChanged(ctx, c, event)
	}
	matchesNow, err := f.matches.match(ctx, c, event.Document)
	if err != nil {
		return err
	}
	matched, err := f.matches.match(ctx, c, event.Before)
	if err != nil {
		return err
	}
	wasOutside := event.Op == change.Insert || event.Before != nil && !matched
	switch {
	case matchesNow && wasOutside: // a delta and a pre-image would show a document that did not match
		return f.emitAs(ctx, c, event, change.Insert, "updateDescription", "fullDocumentBeforeChange")
	case matchesNow && c.mayChangeMatch(event):
		return f.emitter.emit(ctx, c, event)
	case matchesNow:
		return f.emitIfChanged(ctx, c, event)
	case wasOutside || !c.mayChangeMatch(event):
		return nil
	case event.Op == change.Update && event.Document == nil && c.Profile.Before == plan.BeforeOff && !c.traits.Moves:
		// A delete or a drop follows, and no pre-image can rule it out.
		return nil
	}
	return f.emitAs(ctx, c, event, change.Delete, "updateDescription", "fullDocument")
}

func (f *filter) emitIfChanged(ctx context.Context, c *collection, event *change.Event) error {
	if bool(c.Profile.SkipUnchanged) && c.encoder.ChangesNothing(&f.emitter.writer.output, event) {
		return nil
	}
	return f.emitter.emit(ctx, c, event)
}

func (f *filter) emitAs(ctx context.Context, c *collection, event *change.Event, op change.Op, without ...string) error {
	if event.Op == op {
		return f.emitter.emit(ctx, c, event)
	}
	if err := f.relabelled.Parse(change.AppendRelabelled(f.relabelled.Raw[:0], event.Raw, op, without...)); err != nil {
		return err
	}
	f.relabelled.Position = event.Position
	return f.emitter.emit(ctx, c, &f.relabelled)
}

// mayChangeMatch reports whether a write may have changed a field that decides whether, or where, its document is published.
func (c *collection) mayChangeMatch(event *change.Event) bool {
	if event.Delta == nil || c.decidingFields == nil {
		return true
	}
	for path := range change.ChangedPaths(event.Delta) {
		if top, _, _ := bytes.Cut(path, []byte{'.'}); slices.Contains(c.decidingFields, string(top)) {
			return true
		}
	}
	return false
}
