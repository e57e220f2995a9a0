package capture

import (
	"context"
	"fmt"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

// documents completes document events with what was looked up.
type documents struct {
	source    Source
	catalog   *catalog
	lookups   *lookups
	filter    *filter
	exactRows *exactRows
	reading   *supervise.Activity

	spliced []byte // the last event that was given its document
}

// publish completes a document event with what was looked up, and emits it.
func (d *documents) publish(ctx context.Context, c *collection, event *change.Event) error {
	if event.Key == nil {
		return d.filter.emit(ctx, c, event) // which parks the collection
	}
	if missing := c.missingImage(event); missing != "" {
		if err := d.catalog.describe(ctx, c); err != nil {
			return err
		}
		return c.explainMissingImage(event, missing)
	}
	var found []bsoncore.Document
	needed := c.needsDocument(event)
	if needed || c.mayDuplicateID(event) {
		var err error
		found, err = d.lookups.documents(c, event)
		if err != nil {
			return err
		}
	}
	if len(found) > 1 && c.keyedByID(event) {
		return duplicateID(c, event.ID())
	}
	switch {
	case !needed && event.Document != nil && c.seemsRekeyed(event):
		return d.relocate(ctx, c, event, []bsoncore.Document{event.Document})
	case !needed:
	case event.Op == change.Delete && c.traits.Moves: // a document that lives on may have another topic or key
		if err := d.filter.emit(ctx, c, event); err != nil {
			return err
		}
		_, err := d.republish(ctx, c, event, found)
		return err
	case event.Op == change.Delete:
		// Where there is no document, or the pipeline hides it, the delete stands.
		if shown, err := d.republish(ctx, c, event, found); shown || err != nil {
			return err
		}
	case c.mayHideDottedName(event):
		// A document that is gone is added as null, since an earlier event's may have been ahead of this delta.
		if document := c.pick(event, found); document == nil || hasDottedName(document) {
			return d.emitWith(ctx, c, event, document)
		}
	case event.Document == nil && !c.looksUp, c.seemsRekeyed(event) && c.pick(event, found) == nil:
		return d.relocate(ctx, c, event, found)
	case event.Document == nil:
		return d.emitWith(ctx, c, event, c.pick(event, found))
	}
	if err := d.filter.emit(ctx, c, event); err != nil {
		return err
	}
	return d.exactRows.follow(ctx, c, event)
}

// emitWith emits an event with a document, or with null in its place.
func (d *documents) emitWith(ctx context.Context, c *collection, event *change.Event, document bsoncore.Document) error {
	d.spliced = change.AppendWithDocument(d.spliced[:0], event.Raw, document)
	position := event.Position // the splice is overwritten before the tracker is done with the position
	if err := event.Parse(d.spliced); err != nil {
		return err
	}
	event.Position = position
	return d.filter.emit(ctx, c, event)
}

// pick returns the one of the documents with an event's _id that its record should carry, or nil.
func (c *collection) pick(event *change.Event, found []bsoncore.Document) bsoncore.Document {
	for _, document := range found {
		if !event.Sharded() || c.keyedByID(event) || format.HasKey(document, event.Key) {
			return document
		}
	}
	if len(found) == 1 && (c.traits.OwnKey || c.traits.Moves || c.Profile.Filter != "" && !c.traits.Folds) { // its shard key has changed, and no other record will carry it
		return found[0]
	}
	return nil
}

// seemsRekeyed reports whether a write's document lacks the key of its record,
// as after a change of shard key inside one shard.
func (c *collection) seemsRekeyed(event *change.Event) bool {
	return c.traits.Folds && c.Profile.Format.Key == format.KeyDocumentKey && event.Sharded() &&
		(event.Op == change.Update || event.Op == change.Replace) && (event.Document == nil || !format.HasKey(event.Document, event.Key))
}

// relocate publishes documents whose shard key is no longer that of their
// event, after a tombstone if the record's key holds it. One that no longer
// passes FILTER or the pipeline gets only the tombstone.
func (d *documents) relocate(ctx context.Context, c *collection, event *change.Event, documents []bsoncore.Document) error {
	if !c.keyedByID(event) {
		if err := d.tombstone(ctx, c, *event); err != nil {
			return err
		}
	}
	shown, err := d.republish(ctx, c, event, documents)
	if err != nil || shown || len(documents) == 0 || !c.keyedByID(event) || c.Profile.Filter == "" && !c.Profile.Pipeline.Filter().OnDocuments {
		return err
	}
	return d.tombstone(ctx, c, *event)
}

func (d *documents) tombstone(ctx context.Context, c *collection, event change.Event) error {
	event.Op = change.Delete
	event.Document = nil
	event.Delta = nil
	return d.filter.emit(ctx, c, &event)
}

// republish emits documents, as they are now, in the place of an event, and
// reports whether FILTER and the pipeline let any through.
func (d *documents) republish(ctx context.Context, c *collection, event *change.Event, documents []bsoncore.Document) (shown bool, err error) {
	documents, err = d.filter.matching(ctx, c, documents)
	if len(documents) == 0 {
		return false, err
	}
	shape := source.Shape{Namespace: c.Namespace, ShardKey: change.FieldNames(event.Key), Pipeline: c.Profile.Pipeline, Op: change.Replace}
	var rows source.Rows
	err = d.reading.Retry(ctx, func(ctx context.Context) (err error) {
		rows, err = d.source.Rows(ctx, shape, documents)
		if source.Unreadable(err) {
			return backoff.Permanent(parkFor(checkpoint.Unreadable, err))
		}
		return err
	})
	if err != nil {
		return false, err
	}
	err = rows.Each(func(i int, row *change.Event) error {
		row.Position = positionAfter(event, i)
		shown = true
		return d.filter.emit(ctx, c, row)
	})
	return shown, err
}

func duplicateID(c *collection, id bsoncore.Value) error {
	remedy := "delete one and restart"
	if !c.traits.OwnKey {
		remedy += fmt.Sprintf(", or set TAILRACE_KEY=document-key, restart and run `tailrace snapshot %s`", c.Namespace.ShellWord())
	}
	return parkFor(checkpoint.DuplicateID, fmt.Errorf("two documents in %s have the _id %.200s, and would share a key: %s", c.Namespace, format.AppendIdentity(nil, id), remedy))
}
