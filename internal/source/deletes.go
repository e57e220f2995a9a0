package source

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// SkipsDeletes reports whether a pipeline's conditions on the operation keep a
// collection's deletes out. The server judges: it is shown one made-up event of each operation.
func (r Reader) SkipsDeletes(ctx context.Context, pipeline Pipeline, namespace change.Namespace) (bool, error) {
	conditions := pipeline.Filter().Events
	if conditions == "" {
		return false, nil
	}
	key := bsoncore.NewDocumentBuilder().AppendNull("_id").Build()
	var events []bsoncore.Document
	for i, op := range []change.Op{change.Insert, change.Update, change.Replace, change.Delete} {
		events = append(events, numbered(change.AppendRow(nil, op, namespace, key, key), i))
	}
	passed, err := r.Through(ctx, conditions, namespace, events)
	if mongodb.Rejected(err) || mongodb.Unauthorized(err) { // they need more than a made-up event has, or the stream will fail too
		return false, nil
	}
	isDelete := func(event bsoncore.Document) bool {
		op, _ := event.Lookup("operationType").StringValueOK()
		return change.Op(op) == change.Delete
	}
	// If nothing passes, the conditions are about something else, such as the _id.
	return len(passed) > 0 && !slices.ContainsFunc(passed, isDelete), err
}
