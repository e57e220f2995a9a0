package source

import (
	"bytes"
	"context"
	"iter"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// commandChunks yields as many documents at a time as one command takes.
func commandChunks(documents []bsoncore.Document) iter.Seq[[]bson.Raw] {
	const commandBytes = 4 << 20
	return func(yield func([]bson.Raw) bool) {
		for len(documents) > 0 {
			var chunk []bson.Raw
			for size := 0; len(documents) > 0 && (size == 0 || size+len(documents[0]) < commandBytes); documents = documents[1:] {
				chunk = append(chunk, bson.Raw(documents[0]))
				size += len(documents[0])
			}
			if !yield(chunk) {
				return
			}
		}
	}
}

// literalStages put some documents in the place of a collection's.
// $facet makes one document even of nothing; 5.0 has no $documents.
func literalStages(documents []bson.Raw) mongo.Pipeline {
	return mongo.Pipeline{
		stage("$limit", 1), stage("$count", "n"), stage("$facet", bson.M{"n": mongo.Pipeline{stage("$limit", 1)}}),
		stage("$replaceWith", bson.M{"event": bson.M{"$literal": documents}}), stage("$unwind", "$event"), stage("$replaceWith", "$event"),
	}
}

// noneLeft is the one result, through mongos, of stages that have run and have left nothing.
var noneLeft = bsoncore.NewDocumentBuilder().AppendBoolean("tailraceNoneLeft", true).Build()

// evaluate returns what some stages leave of some documents. options are further fields of the command.
func (r Reader) evaluate(ctx context.Context, namespace change.Namespace, documents []bson.Raw, stages mongo.Pipeline, options ...bson.E) ([]bsoncore.Document, error) {
	stages = append(literalStages(documents), stages...)
	if r.Server.Sharded {
		stages = append(stages, stage("$facet", bson.M{"left": mongo.Pipeline{stage("$match", bson.M{})}}),
			stage("$unwind", bson.M{"path": "$left", "preserveNullAndEmptyArrays": true}),
			stage("$replaceWith", bson.M{"$ifNull": bson.A{"$left", bson.M{"$literal": bson.Raw(noneLeft)}}}))
	}
	left, _, err := r.query(ctx, namespace.Database, append(aggregate(namespace.Collection, stages, len(documents)+1), options...), allReplies)
	if err == nil && len(left) == 0 && r.Server.Sharded {
		// For a database that does not exist, mongos answers without running a stage.
		// It runs them itself on a list of the user's own operations, which takes no privilege.
		stages = slices.Insert(stages, 0, stage("$currentOp", bson.M{"localOps": true}))
		left, _, err = r.query(ctx, "admin", append(aggregate(1, stages, len(documents)+1), options...), allReplies)
	}
	if len(left) == 1 && bytes.Equal(left[0], noneLeft) {
		left = nil
	}
	return left, explain(err, "find", namespace)
}
