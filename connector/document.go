package connector

import (
	"context"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

// publishDocument completes a document event with what was looked up, and emits it.
func (s *session) publishDocument(ctx context.Context, c *collection, event *change.Event) error {
	if event.Key == nil {
		return s.emit(ctx, c, event) // which parks the collection
	}
	if missing := c.missingImage(event); missing != "" {
		return s.explainMissing(ctx, c, event, missing)
	}
	var found []bsoncore.Document
	needed := c.needsDocument(event)
	if needed || c.mayHaveTwin(event) {
		if found = s.lookups.documents(c, event); len(found) > 1 && c.keyedByID(event) {
			return duplicateID(c, event.ID())
		}
	}
	switch {
	case !needed && event.Document != nil && c.seemsRekeyed(event):
		return s.relocate(ctx, c, event, []bsoncore.Document{event.Document})
	case !needed:
	case event.Op == change.Delete:
		// Where there is no document, or the pipeline hides it, the delete stands.
		if shown, err := s.republish(ctx, c, event, found); shown || err != nil {
			return err
		}
	case event.Document == nil && !c.looksUp, c.seemsRekeyed(event) && c.pick(event, found) == nil:
		return s.relocate(ctx, c, event, found)
	case event.Document == nil:
		s.lookups.spliced = change.AppendWithDocument(s.lookups.spliced[:0], event.Raw, c.pick(event, found))
		position := event.Position // the splice is overwritten before the session is done with the position
		if err := event.Parse(s.lookups.spliced); err != nil {
			return err
		}
		event.Position = position
	}
	return s.emit(ctx, c, event)
}

// pick returns the one of the documents with an event's _id that its record should carry, or nil.
func (c *collection) pick(event *change.Event, found []bsoncore.Document) bsoncore.Document {
	for _, document := range found {
		if !event.Sharded() || c.keyedByID(event) || format.HasKey(document, event.Key) {
			return document
		}
	}
	if len(found) == 1 && c.traits.OwnKey { // its shard key has changed, and no other record will carry it
		return found[0]
	}
	return nil
}

// seemsRekeyed reports whether a write's document lacks the key of its record,
// as after a change of shard key inside one shard.
func (c *collection) seemsRekeyed(event *change.Event) bool {
	return c.traits.Folds && c.profile.Format.Key == format.KeyDocumentKey && event.Sharded() &&
		(event.Op == change.Update || event.Op == change.Replace) && (event.Document == nil || !format.HasKey(event.Document, event.Key))
}

// relocate publishes documents whose shard key is no longer that of their
// event, after a tombstone if the record's key holds it.
func (s *session) relocate(ctx context.Context, c *collection, event *change.Event, documents []bsoncore.Document) error {
	if !c.keyedByID(event) {
		gone := *event
		gone.Op, gone.Document, gone.Delta = change.Delete, nil, nil
		if err := s.emit(ctx, c, &gone); err != nil {
			return err
		}
	}
	_, err := s.republish(ctx, c, event, documents)
	return err
}

// republish emits documents, as they are now, in the place of an event, and
// reports whether the pipeline let any through.
func (s *session) republish(ctx context.Context, c *collection, event *change.Event, documents []bsoncore.Document) (shown bool, err error) {
	if len(documents) == 0 {
		return false, nil
	}
	shape := source.Shape{Namespace: c.namespace, ShardKey: change.FieldNames(event.Key), Pipeline: c.profile.Pipeline, Op: change.Replace}
	var rows source.Rows
	err = s.monitor.reading.retry(ctx, func(ctx context.Context) (err error) {
		if rows, err = s.reader.Rows(ctx, shape, documents); source.Unreadable(err) {
			return backoff.Permanent(parkFor(checkpoint.Unreadable, err))
		}
		return err
	})
	if err != nil {
		return false, err
	}
	err = rows.Each(func(i int, row *change.Event) error {
		row.Position, shown = fmt.Appendf(slices.Clone(event.Position), "%04X", i), true
		return s.emit(ctx, c, row)
	})
	return shown, err
}

func duplicateID(c *collection, id bsoncore.Value) error {
	remedy := "delete one and restart"
	if !c.traits.OwnKey {
		remedy += fmt.Sprintf(", or set TAILRACE_KEY=document-key, restart and run `tailrace snapshot %s`", c.namespace)
	}
	return parkFor(checkpoint.DuplicateID, fmt.Errorf("two documents in %s have the _id %.200s, and would share a key: %s", c.namespace, format.AppendIdentity(nil, id), remedy))
}
