package source

import (
	"iter"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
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
