package source

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format"
)

// Page asks for the next documents of a range of the _id index.
type Page struct {
	Namespace      change.Namespace
	Info           Info
	After, Through bsoncore.Document // each {_id: …}, or nil for an open end
	Only           []bsoncore.Value  // when set, no other ids
	At             bson.Timestamp
	Limit          int
}

// Rows is a page's documents, in _id order.
type Rows struct {
	Documents []bsoncore.Document
	Last      bool // the range holds no more
}

// Read returns at least one document of a page unless its range is at an end,
// and no more than fit in one reply. Documents that share an _id, as those on
// two shards can, are never split over two pages.
func (r Reader) Read(ctx context.Context, page Page) (Rows, error) {
	more := oneReply
	if r.Server.Sharded {
		page.Limit++
		more = func(read []bsoncore.Document) bool { return len(withoutLastID(read)) == 0 }
	}
	for ; ; page.Limit *= 2 {
		documents, done, err := r.query(ctx, page.Namespace.Database, r.pageCommand(page), more)
		switch code(err) {
		case codeSnapshotTooOld, codeSnapshotPending, codeStaleChunkHistory:
			return Rows{}, ErrNoSnapshot
		}
		if err != nil {
			return Rows{}, fmt.Errorf("copy %s: %w", page.Namespace, explain(err, "find", page.Namespace))
		}
		if last := done && len(documents) < page.Limit; last || !r.Server.Sharded {
			return Rows{documents, last}, nil
		}
		if whole := withoutLastID(documents); len(whole) > 0 {
			return Rows{Documents: whole}, nil
		}
	}
}

func withoutLastID(documents []bsoncore.Document) []bsoncore.Document {
	identity := func() string { return string(format.AppendIdentity(nil, ID(documents[len(documents)-1]))) }
	for last := identity(); len(documents) > 0 && identity() == last; {
		documents = documents[:len(documents)-1]
	}
	return documents
}

func (r Reader) pageCommand(page Page) bson.D {
	// A plain $gt sees only values of its operand's type. In $expr it sees all, and still uses the index.
	conditions := []bson.M{{}}
	for operator, bound := range map[string]bsoncore.Document{"$gt": page.After, "$lte": page.Through} {
		if bound != nil {
			conditions = append(conditions, bson.M{"$expr": bson.M{operator: bson.A{"$_id", bson.M{"$literal": rawValue(ID(bound))}}}})
		}
	}
	if page.Only != nil {
		conditions = append(conditions, idIn(page.Only))
	}
	concern := bson.M{"level": "snapshot", "atClusterTime": page.At}
	if page.Info.Capped() && r.Server.Major < 8 { // these servers keep no snapshots of capped collections
		concern = bson.M{"level": "majority", "afterClusterTime": page.At}
	}
	stages := mongo.Pipeline{stage("$match", bson.M{"$and": conditions}), stage("$sort", bson.M{"_id": 1}), stage("$limit", page.Limit)}
	return append(aggregate(page.Namespace.Collection, stages, page.Limit+1), bson.E{Key: "readConcern", Value: concern})
}

// Survey estimates how many documents a collection has, and picks the ids,
// each as {_id: …}, that cut it into at most that many ranges of like size.
func (r Reader) Survey(ctx context.Context, namespace change.Namespace, ranges int) (count int64, cuts []bsoncore.Document, err error) {
	const samplesPerRange, worthCutting = 16, 10_000
	counted, err := ask[struct{ N int64 }](ctx, r.Client, namespace.Database,
		bson.D{{Key: "count", Value: namespace.Collection}, {Key: "comment", Value: r.comment}})
	if err != nil {
		return 0, nil, fmt.Errorf("count %s: %w", namespace, explain(err, "find", namespace))
	}
	if counted.N < worthCutting {
		return counted.N, nil, nil
	}
	size := ranges * samplesPerRange
	stages := mongo.Pipeline{stage("$sample", bson.M{"size": size}), stage("$project", bson.M{"_id": 1}), stage("$sort", bson.M{"_id": 1})}
	sample, _, err := r.query(ctx, namespace.Database, aggregate(namespace.Collection, stages, size+1), allReplies)
	if err != nil && !Rejected(err) { // sampling can fail by chance, and one range is as right as several
		return 0, nil, fmt.Errorf("sample %s: %w", namespace, err)
	}
	for i := samplesPerRange; i < len(sample); i += samplesPerRange {
		cuts = append(cuts, IDDocument(ID(sample[i])))
	}
	return counted.N, cuts, nil
}
