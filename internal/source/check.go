package source

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
)

// MayWatch reports whether the user may open a cursor of a scope.
func (r Reader) MayWatch(ctx context.Context, scope change.Namespace) (bool, error) {
	err := r.tryOpen(ctx, Spec{Scope: scope})
	if mongodb.Unauthorized(err) {
		return false, nil
	}
	return err == nil, err
}

func (r Reader) tryOpen(ctx context.Context, spec Spec) error {
	cursor, err := r.open(ctx, spec, opening{})
	if err == nil {
		cursor.close()
	}
	return err
}

// CheckPipeline returns a *setting.Error if the server does not accept a
// stream's pipeline, or if that removes what a record is built from.
func (r Reader) CheckPipeline(ctx context.Context, spec Spec) error {
	if err := r.tryOpen(ctx, spec); mongodb.Rejected(err) {
		return setting.Invalid("PIPELINE", fmt.Errorf("MongoDB refuses it: %w", err))
	} else if err != nil {
		return err
	}

	reshaping := bsoncore.NewArrayBuilder()
	spec.Pipeline.each(func(name string, body bson.RawValue) {
		if name != "$match" && name != "$redact" {
			reshaping.AppendDocument(bsoncore.NewDocumentBuilder().AppendValue(name, bsoncore.Value{Type: bsoncore.Type(body.Type), Data: body.Value}).Build())
		}
	})
	namespace := change.Namespace{Database: spec.Scope.Database, Collection: spec.Scope.Collection}
	if namespace.Database == "" {
		namespace.Database = "tailrace"
	}
	if namespace.Collection == "" {
		namespace.Collection = "tailrace"
	}
	key := bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).Build()
	sample := numbered(change.AppendRow(nil, change.Insert, namespace, key, key), 0)
	left, err := r.Through(ctx, Pipeline(reshaping.Build()), namespace, []bsoncore.Document{sample})
	if mongodb.Rejected(err) { // an expression needs fields that the sample lacks; the stream checks each real event
		return nil
	} else if err != nil {
		return err
	}
	for _, name := range []string{"_id", "operationType", "ns", "documentKey"} {
		if !slices.ContainsFunc(left, func(event bsoncore.Document) bool {
			return bytes.Equal(event.Lookup(name).Data, sample.Lookup(name).Data)
		}) {
			return setting.Invalid("PIPELINE", fmt.Errorf("it removes or changes the event's %s; keep _id (the resume token), operationType, ns and documentKey (the record's key)", name))
		}
	}
	return nil
}

// Saw reports whether the oplog has a document event at a position's time, as
// that of the cluster which gave us the position must.
func (r Reader) Saw(ctx context.Context, namespace change.Namespace, position change.Position) (bool, error) {
	spec := Spec{Scope: namespace, tokensOnly: true}
	cursor, err := r.open(ctx, spec, opening{from: position, size: 1})
	if err != nil {
		return false, err
	}
	defer cursor.close()
	for {
		events, token, err := cursor.next(ctx, firstTimeout)
		switch {
		case mongodb.Code(err) == mongodb.CodeHistoryLost:
			return false, ErrHistoryLost
		case err != nil:
			return false, err
		case len(events) > 0:
			return tokenOf(events[0]).Time() == position.Time(), nil
		case token.Time().After(position.Time()):
			return false, nil
		}
	}
}
