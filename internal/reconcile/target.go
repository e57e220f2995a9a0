package reconcile

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

const (
	pageRows     = 1000
	maxSuspects  = 100_000
	recheckPause = 250 * time.Millisecond
)

// TargetVerifier compares a collection with its counterpart on the target, byte for
// byte, and writes nothing. A document that differs may only be in flight, so
// it is compared again for as long as such documents keep being cleared.
type TargetVerifier struct {
	Source, Target  *mongodb.Client // both inspected
	Namespace       change.Namespace
	TargetNamespace change.Namespace
	// Timeout is how long differences must stand to count.
	Timeout time.Duration

	done, total atomic.Int64
	suspects    []bsoncore.Value
	report      Report
}

// Progress returns how many documents have been read, of about how many.
func (v *TargetVerifier) Progress() (done, total int64) {
	return v.done.Load(), max(v.total.Load(), v.done.Load())
}

// Verify returns a report without a topic.
func (v *TargetVerifier) Verify(ctx context.Context) (*Report, error) {
	from := v.Source.Driver().Database(v.Namespace.Database).Collection(v.Namespace.Collection)
	to := v.Target.Driver().Database(v.TargetNamespace.Database).Collection(v.TargetNamespace.Collection)
	v.report = *newReport(v.Namespace, "")
	if err := v.prepare(ctx, from, to); err != nil {
		return nil, err
	}
	err := v.scan(ctx, from, to, bson.D{}, func(document, other bsoncore.Document) {
		v.report.Documents++
		if !bytes.Equal(document, other) {
			v.suspect(document, other)
		}
	})
	if err != nil {
		return nil, err
	}
	err = v.scan(ctx, to, from, bson.D{{Key: "_id", Value: 1}}, func(id, other bsoncore.Document) {
		if other == nil {
			v.suspect(nil, id)
		}
	})
	if err == nil {
		err = v.recheck(ctx, from, to)
	}
	v.report.Equal = v.report.Differences() == 0
	return &v.report, err
}

// prepare refuses a comparison that could only be equal.
func (v *TargetVerifier) prepare(ctx context.Context, sides ...*mongo.Collection) error {
	var kinds string
	for i, client := range []*mongodb.Client{v.Source, v.Target} {
		info, err := source.NewReader(client, "tailrace verify").Describe(ctx, change.Namespace{Database: sides[i].Database().Name(), Collection: sides[i].Name()})
		if err != nil {
			return err
		}
		count, err := sides[i].EstimatedDocumentCount(ctx)
		if err != nil {
			return err
		}
		kinds += info.Kind
		v.total.Add(count)
	}
	if kinds == "" {
		return fmt.Errorf("neither the source nor the target has a collection %s", v.Namespace)
	}
	if same, _ := mongodb.SameCluster(ctx, v.Source, v.Target); same && v.TargetNamespace == v.Namespace {
		return fmt.Errorf("%s would be compared with itself: TAILRACE_APPLY_URI and TAILRACE_MONGO_URI name one cluster", v.Namespace)
	}
	return nil
}

// scan shows each document of one side with that of the other side, or nil.
func (v *TargetVerifier) scan(ctx context.Context, side, other *mongo.Collection, fields bson.D, visit func(document, other bsoncore.Document)) error {
	cursor, err := side.Find(ctx, bson.D{}, options.Find().SetProjection(fields).SetBatchSize(pageRows))
	if err != nil {
		return err
	}
	defer func() { _ = cursor.Close(ctx) }()
	var page []bsoncore.Document
	var ids []bsoncore.Value
	for cursor.Next(ctx) {
		document := bsoncore.Document(cursor.Current)
		page = append(page, document)
		ids = append(ids, source.ID(document))
		if cursor.RemainingBatchLength() > 0 {
			continue
		}
		found, err := lookUp(ctx, other, ids, fields)
		if err != nil {
			return err
		}
		for i, document := range page {
			visit(document, found[i])
		}
		v.done.Add(int64(len(page)))
		page, ids = nil, nil
	}
	return cursor.Err()
}

// lookUp returns the document of each id, or nil.
func lookUp(ctx context.Context, side *mongo.Collection, ids []bsoncore.Value, fields bson.D) ([]bsoncore.Document, error) {
	cursor, err := side.Find(ctx, bson.Raw(source.IDIn(ids)), options.Find().SetProjection(fields).SetBatchSize(int32(len(ids)+1)))
	if err != nil {
		return nil, err
	}
	defer func() { _ = cursor.Close(ctx) }()
	byID := map[string]bsoncore.Document{}
	for cursor.Next(ctx) {
		document := bsoncore.Document(cursor.Current)
		byID[string(format.AppendIdentity(nil, source.ID(document)))] = document
	}
	found := make([]bsoncore.Document, len(ids))
	for i, id := range ids {
		found[i] = byID[string(format.AppendIdentity(nil, id))]
	}
	return found, cursor.Err()
}

// suspect notes a difference to look at again or, once there are too many, counts it.
func (v *TargetVerifier) suspect(ours, theirs bsoncore.Document) {
	if len(v.suspects) >= maxSuspects {
		v.count(ours, theirs)
		return
	}
	if ours == nil {
		ours = theirs
	}
	id := source.ID(ours)
	id.Data = bytes.Clone(id.Data) // it would keep its whole reply alive
	v.suspects = append(v.suspects, id)
}

func (v *TargetVerifier) count(ours, theirs bsoncore.Document) {
	kind := &v.report.Stale
	if theirs == nil {
		kind = &v.report.Missing
	} else if ours == nil {
		kind = &v.report.Extra
		ours = theirs
	}
	kind.Count++
	if len(kind.First) < firstKeys {
		kind.First = append(kind.First, string(format.AppendKey(nil, source.ID(ours))))
	}
}

// recheck clears each suspect that it finds equal, and counts the rest.
func (v *TargetVerifier) recheck(ctx context.Context, from, to *mongo.Collection) error {
	const perLookup = 100
	for cleared, last := time.Now(), false; len(v.suspects) > 0 && !last; {
		supervise.Sleep(ctx, recheckPause)
		last = time.Since(cleared) > v.Timeout
		var left []bsoncore.Value
		for ids := range slices.Chunk(v.suspects, perLookup) {
			ours, err := lookUp(ctx, from, ids, bson.D{})
			if err != nil {
				return err
			}
			theirs, err := lookUp(ctx, to, ids, bson.D{})
			if err != nil {
				return err
			}
			for i, id := range ids {
				if bytes.Equal(ours[i], theirs[i]) {
					cleared = time.Now()
					continue
				}
				left = append(left, id)
				if last {
					v.count(ours[i], theirs[i])
				}
			}
		}
		v.suspects = left
	}
	return nil
}
