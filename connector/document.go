package connector

import (
	"bytes"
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
	case needed && event.Op == change.Delete && len(found) > 0:
		return s.republish(ctx, c, event, found)
	case needed && event.Op == change.Update:
		s.lookups.spliced = change.AppendWithDocument(s.lookups.spliced[:0], event.Raw, c.pick(event, found))
		position := event.Position // the splice is overwritten before the session is done with the position
		if err := event.Parse(s.lookups.spliced); err != nil {
			return err
		}
		event.Position = position
	}
	if c.traits.Folds && c.profile.Format.Key == format.KeyDocumentKey && event.Sharded() && event.Op != change.Delete {
		if rekeyed, err := s.rekey(ctx, c, event, found); rekeyed || err != nil {
			return err
		}
	}
	return s.emit(ctx, c, event)
}

// pick returns the one of the documents with an event's _id that its record should carry, or nil.
func (c *collection) pick(event *change.Event, found []bsoncore.Document) bsoncore.Document {
	for _, document := range found {
		if !event.Sharded() || c.keyedByID(event) || hasKey(document, event.Key) {
			return document
		}
	}
	return nil
}

func hasKey(document, key bsoncore.Document) bool {
	identity := func(key bsoncore.Document) []byte {
		return format.AppendIdentity(nil, bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: key})
	}
	return bytes.Equal(identity(change.AppendKey(nil, document, change.FieldNames(key))), identity(key))
}

// rekey deals with a change of shard key inside one shard, whose event has the
// old key: that key is tombstoned and the document published under its new one.
func (s *session) rekey(ctx context.Context, c *collection, event *change.Event, found []bsoncore.Document) (bool, error) {
	if c.profile.Pipeline.ReadsDocument() || event.Document != nil && hasKey(event.Document, event.Key) {
		return false, nil
	}
	if event.Document != nil {
		found = []bsoncore.Document{event.Document}
	}
	gone := *event
	gone.Op, gone.Document, gone.Delta = change.Delete, nil, nil
	if err := s.emit(ctx, c, &gone); err != nil {
		return true, err
	}
	return true, s.republish(ctx, c, event, found)
}

// republish emits documents, as they are now, in the place of an event.
func (s *session) republish(ctx context.Context, c *collection, event *change.Event, documents []bsoncore.Document) error {
	shape := source.Shape{Namespace: c.namespace, ShardKey: change.FieldNames(event.Key), Pipeline: c.profile.Pipeline, Op: change.Replace}
	return s.monitor.reading.retry(ctx, func(ctx context.Context) error {
		var failure error
		err := s.reader.EachEvent(ctx, shape, documents, func(i int, row *change.Event) error {
			row.Position = fmt.Appendf(slices.Clone(event.Position), "%04X", i)
			failure = s.emit(ctx, c, row)
			return failure
		})
		switch {
		case failure != nil:
			return backoff.Permanent(failure)
		case source.Rejected(err):
			return backoff.Permanent(parkFor(checkpoint.Unreadable, source.PipelineError(err)))
		}
		return err
	})
}

func duplicateID(c *collection, id bsoncore.Value) error {
	return parkFor(checkpoint.DuplicateID, fmt.Errorf("two documents in %s have the _id %.200s, and would share a key: "+
		"set TAILRACE_KEY=document-key, or delete one, and restart", c.namespace, format.AppendIdentity(nil, id)))
}

// missingImage returns the setting that requires an image which the event lacks, or "".
func (c *collection) missingImage(event *change.Event) string {
	switch {
	case c.profile.FullDocument == DocumentRequired && event.Op == change.Update && event.Document == nil:
		return "FULL_DOCUMENT"
	case c.profile.Before == BeforeRequired && event.Op != change.Insert && event.Before == nil:
		return "BEFORE"
	}
	return ""
}

// explainMissing tells images that are off from those that have expired, which the server does not.
func (s *session) explainMissing(ctx context.Context, c *collection, event *change.Event, variable string) error {
	if err := s.describe(ctx, c); err != nil {
		return err
	}
	enable := fmt.Sprintf("db.getSiblingDB(%q).runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", c.namespace.Database, c.namespace.Collection)
	const keepLonger = `db.adminCommand({setClusterParameter: {changeStreamOptions: {preAndPostImages: {expireAfterSeconds: "off"}}}})`
	cause := "images are off for the collection; turn them on with " + enable
	if c.info.HasImages() {
		cause = "images are on, so this one has expired or is older than that setting; keep them as long as the oplog with " + keepLonger
	} else if c.info.Options == nil {
		cause = "either images are off, which " + enable + " mends, or they have expired, which " + keepLonger + " prevents"
	}
	return parkFor(checkpoint.MissingImage, fmt.Errorf("%s has no stored image, which TAILRACE_%s=required demands: %s; "+
		"this event can be published without one under TAILRACE_%[2]s=when-available", subject(c, event), variable, cause))
}
