package source

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// SampleSize is how many documents a schema is inferred from.
const SampleSize = 1000

// Sample picks some of a collection's documents at random, and returns what a
// filter and the shape's pipeline leave of them, in _id order. It reads one
// reply, so large documents make a smaller sample.
func (r Reader) Sample(ctx context.Context, shape Shape, filter Query, size int) (sample []bsoncore.Document, err error) {
	documents, err := r.sampleDocuments(ctx, View{Namespace: shape.Namespace, query: filter}, size)
	if err != nil {
		return nil, fmt.Errorf("sample %s: %w", shape.Namespace, explain(err, "find", shape.Namespace))
	}
	shape.Op = change.Snapshot
	rows, err := r.Rows(ctx, shape, documents)
	if err != nil {
		return nil, err
	}
	err = rows.Each(func(_ int, event *change.Event) error {
		if event.Document != nil {
			sample = append(sample, slices.Clone(event.Document))
		}
		return nil
	})
	return sample, err
}

// sampleDocuments picks ids first, since $sample sorts a small collection in the server's memory.
func (r Reader) sampleDocuments(ctx context.Context, view View, size int) ([]bsoncore.Document, error) {
	pick := aggregate(view.Namespace.Collection, mongo.Pipeline{stage("$sample", bson.M{"size": size}), stage("$project", byID)}, size+1)
	picked, _, err := r.query(ctx, view.Namespace.Database, pick, oneReply)
	selection := bson.M{}
	switch {
	case mongodb.Rejected(err): // $sample can fail by chance, and the first documents will do
	case err != nil || len(picked) == 0:
		return nil, err
	default:
		ids := make([]bsoncore.Value, len(picked))
		for i, document := range picked {
			ids[i] = ID(document)
		}
		selection = idIn(ids)
	}
	find := view.selection(selection, bson.E{Key: "sort", Value: byID}, bson.E{Key: "limit", Value: size})
	documents, _, err := r.query(ctx, view.Namespace.Database, find, oneReply)
	return documents, err
}
