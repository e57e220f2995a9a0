package source

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/mongodb"
)

var byID = bson.M{"_id": 1}

// Range is a stretch of the _id index.
type Range struct {
	After, Through bsoncore.Document // each {_id: …}, or nil for an open end

	limit   int  // the documents of its next page; 0 while their size is unknown
	inOrder bool // the server may read it by no other index
}

// readPage returns the first documents of a range, in _id order: at least one
// unless the range is at an end, and no more than fit in one reply. With only,
// it passes over all other ids.
func (r Reader) readPage(ctx context.Context, view View, span Range, only []bsoncore.Value, options ...bson.E) (documents []bsoncore.Document, last bool, err error) {
	command := r.selectRange(view, span, only, append(options, bson.E{Key: "limit", Value: span.limit})...)
	documents, done, err := r.readView(ctx, view, command, oneReply)
	if err != nil || done && len(documents) < span.limit {
		return documents, true, err
	}
	last = bytes.Equal(IDDocument(ID(documents[len(documents)-1])), span.Through)
	if r.Server.Sharded {
		documents, err = r.withDuplicateIDs(ctx, view, documents)
	}
	return documents, last, err
}

// selectRange returns the command that finds a range's documents in _id order.
func (r Reader) selectRange(view View, span Range, only []bsoncore.Value, options ...bson.E) bson.D {
	conditions := span.conditions()
	if only != nil {
		conditions = append(conditions, idIn(only))
	}
	options = append(options, bson.E{Key: "sort", Value: byID})
	needsStart := span.After != nil && r.scansPastBounds(view)
	if needsStart {
		options = append(options, bson.E{Key: "min", Value: bson.Raw(span.After)})
	}
	if needsStart || span.inOrder {
		options = append(options, bson.E{Key: "hint", Value: byID})
	}
	return view.selection(bson.M{"$and": conditions}, options...)
}

// scansPastBounds reports whether $expr may fail to narrow a scan, as it does in
// a clustered collection on 6.0. A page is then told where to begin, and there is
// one range, because nothing tells a scan to end just after an id.
func (r Reader) scansPastBounds(view View) bool {
	return r.Server.Major < 8 && !view.Info.Options.Lookup("clusteredIndex").IsZero()
}

func (span Range) conditions() []bson.M {
	if span.After != nil && span.Through != nil && ofOneKind(ID(span.After), ID(span.Through)) {
		return []bson.M{{"_id": bson.M{"$gt": rawValue(ID(span.After)), "$lte": rawValue(ID(span.Through))}}}
	}
	// A plain $gt sees only values of its operand's type. In $expr it sees all and
	// still uses the index, but the server then also tests every document.
	conditions := []bson.M{{}}
	for operator, bound := range map[string]bsoncore.Document{"$gt": span.After, "$lte": span.Through} {
		if bound != nil {
			conditions = append(conditions, bson.M{"$expr": bson.M{operator: bson.A{"$_id", bson.M{"$literal": rawValue(ID(bound))}}}})
		}
	}
	return conditions
}

// ofOneKind reports whether a plain comparison sees every value that sorts between two.
func ofOneKind(a, b bsoncore.Value) bool {
	switch a.Type {
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		return b.Type == bsoncore.TypeInt32 || b.Type == bsoncore.TypeInt64
	case bsoncore.TypeObjectID, bsoncore.TypeString, bsoncore.TypeBinary, bsoncore.TypeDateTime, bsoncore.TypeEmbeddedDocument:
		return b.Type == a.Type
	default:
		return false
	}
}

// withDuplicateIDs completes a page with the documents of other shards whose _id
// equals its last, since the next page begins after all of them. The server must
// say which they are: under a collation they can be spelled otherwise.
func (r Reader) withDuplicateIDs(ctx context.Context, view View, page []bsoncore.Document) ([]bsoncore.Document, error) {
	equal := idIn([]bsoncore.Value{ID(page[len(page)-1])})
	ids, _, err := r.readView(ctx, view, view.selection(equal, bson.E{Key: "projection", Value: byID}), allReplies)
	if err != nil || len(ids) < 2 {
		return page, err
	}
	duplicates, _, err := r.readView(ctx, view, view.selection(equal), allReplies)
	page = slices.DeleteFunc(page, func(document bsoncore.Document) bool {
		return slices.ContainsFunc(duplicates, func(duplicate bsoncore.Document) bool { return SameID(document, duplicate) })
	})
	return append(page, duplicates...), err
}

// SameID reports whether two documents' ids make the same key.
func SameID(a, b bsoncore.Document) bool {
	var these, those [64]byte
	first, _, _ := extjson.Identity.AppendValue(these[:0], ID(a))
	second, _, _ := extjson.Identity.AppendValue(those[:0], ID(b))
	return bytes.Equal(first, second)
}

// Count estimates how many documents a collection has.
func (r Reader) Count(ctx context.Context, namespace change.Namespace) (int64, error) {
	counted, err := mongodb.Ask[struct{ N int64 }](ctx, r.Client, namespace.Database,
		bson.D{{Key: "count", Value: namespace.Collection}, {Key: "comment", Value: r.comment}})
	if err != nil {
		return 0, fmt.Errorf("count %s: %w", namespace, explain(err, "find", namespace))
	}
	return counted.N, nil
}

// Cut returns ranges of like size that hold every document of a view, of which
// there are about count. They end at its greatest id, so that a scan need not
// outrun the inserts that follow.
func (r Reader) Cut(ctx context.Context, view View, count int64) (ranges []Range, err error) {
	const mostRanges, samplesPerRange, worthCutting = 4, 16, 10_000
	var greatest []bsoncore.Document
	err = r.inView(ctx, view, func(view View) (err error) {
		greatest, _, err = r.readView(ctx, view, view.selection(bson.M{}, bson.E{Key: "sort", Value: bson.M{"_id": -1}},
			bson.E{Key: "limit", Value: 1}, bson.E{Key: "projection", Value: byID}), allReplies)
		return err
	})
	if err != nil || len(greatest) == 0 {
		return nil, err
	}
	var sample []bsoncore.Document
	if count >= worthCutting && !r.scansPastBounds(view) {
		size := mostRanges * samplesPerRange
		stages := mongo.Pipeline{stage("$sample", bson.M{"size": size}), stage("$project", byID), stage("$sort", byID)}
		sample, _, err = r.query(ctx, view.Namespace.Database, aggregate(view.Namespace.Collection, stages, size+1), allReplies)
		if err != nil && !mongodb.Rejected(err) { // sampling can fail by chance, and one range is as right as several
			return nil, fmt.Errorf("sample %s: %w", view.Namespace, err)
		}
	}
	var after bsoncore.Document
	for i := samplesPerRange; i < len(sample); i += samplesPerRange {
		cut := IDDocument(ID(sample[i]))
		ranges = append(ranges, Range{After: after, Through: cut})
		after = cut
	}
	return append(ranges, Range{After: after, Through: IDDocument(ID(greatest[0]))}), nil
}
