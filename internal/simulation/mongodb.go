package simulation

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// mongoClient is one worker's connector.Source. It runs no pipelines.
type mongoClient struct {
	process *process
	oplog   *oplog
	comment string
}

func (m mongoClient) call(ctx context.Context, name string, act func() error) error {
	return m.process.call(ctx, m.comment+name, &m.oplog.downUntil, act)
}

func (m mongoClient) read(ctx context.Context, name string, act func()) error {
	return m.call(ctx, name, func() error { act(); return nil })
}

func (mongoClient) Server() mongodb.Server                                   { return mongodb.Server{Major: 8} }
func (mongoClient) Inspect(context.Context) error                            { return nil }
func (mongoClient) MayWatch(context.Context, change.Namespace) (bool, error) { return true, nil }
func (mongoClient) CheckPipeline(context.Context, source.Spec) error         { return nil }
func (mongoClient) OplogStart(context.Context) (bson.Timestamp, error)       { return bson.Timestamp{}, nil }

func (mongoClient) Applied(context.Context) ([]change.Applied, error) { return nil, nil }

func (mongoClient) SkipsDeletes(context.Context, source.Pipeline, change.Namespace) (bool, error) {
	return false, nil
}

func (mongoClient) Indexes(context.Context, change.Namespace) ([]bsoncore.Document, error) {
	return nil, nil
}

func (mongoClient) Rows(ctx context.Context, shape source.Shape, documents []bsoncore.Document) (source.Rows, error) {
	return source.Reader{}.Rows(ctx, shape, documents) // without a pipeline that asks no server
}

func (m mongoClient) Now(ctx context.Context) (now bson.Timestamp, err error) {
	err = m.read(ctx, "now", func() { now = m.oplog.last().time })
	return now, err
}

func (m mongoClient) Catalog(ctx context.Context, selector change.Selector) (map[change.Namespace]source.Info, error) {
	listed := map[change.Namespace]source.Info{}
	return listed, m.read(ctx, "catalog", func() {
		for namespace, c := range m.oplog.last().after {
			if selector.Match(namespace) {
				listed[namespace] = source.Info{Kind: "collection", UUID: c.uuid, Options: m.oplog.options}
			}
		}
	})
}

func (m mongoClient) Describe(ctx context.Context, namespace change.Namespace) (source.Info, error) {
	listed, err := m.Catalog(ctx, change.Selector{Include: change.Patterns{change.Pattern(namespace)}})
	return listed[namespace], err
}

func (m mongoClient) Saw(ctx context.Context, namespace change.Namespace, position change.Position) (saw bool, err error) {
	err = m.call(ctx, "saw", func() error {
		if position.Time().Before(m.oplog.oldest) {
			return source.ErrHistoryLost
		}
		saw = slices.ContainsFunc(m.oplog.entries, func(e entry) bool { return e.time == position.Time() && e.namespace == namespace })
		return nil
	})
	return saw, err
}

func (m mongoClient) Find(ctx context.Context, lookup source.Lookup) (found []bsoncore.Document, complete bool, err error) {
	err = m.read(ctx, "find "+lookup.Namespace.Collection, func() {
		c := m.oplog.last().after[lookup.Namespace]
		for _, id := range slices.Sorted(maps.Keys(c.documents)) {
			asked := slices.ContainsFunc(lookup.IDs, func(value bsoncore.Value) bool { return value.Int32() == id })
			if asked && (lookup.UUID == nil || c.uuid == string(lookup.UUID)) {
				found = append(found, c.documents[id].bson())
			}
		}
	})
	return found, true, err
}

func (m mongoClient) Count(ctx context.Context, namespace change.Namespace) (count int64, err error) {
	err = m.read(ctx, "count", func() { count = int64(len(m.oplog.last().after[namespace].documents)) })
	return count, err
}

// view returns a collection as of a cluster time. Like MongoDB before 7.0, half
// of the seeds cannot read one that has since been dropped or renamed.
func (m mongoClient) view(namespace change.Namespace, at bson.Timestamp) (collection, error) {
	then := m.oplog.at(at)[namespace]
	if m.process.world.seed%2 == 0 && then.uuid != m.oplog.last().after[namespace].uuid {
		return then, source.ErrNoSnapshot
	}
	return then, nil
}

func (m mongoClient) Cut(ctx context.Context, view source.View, _ int64) (ranges []source.Range, err error) {
	err = m.call(ctx, "cut", func() error {
		c, err := m.view(view.Namespace, view.At)
		switch ids := slices.Sorted(maps.Keys(c.documents)); {
		case len(ids) > 2:
			middle := idDocument(ids[len(ids)/2-1])
			ranges = []source.Range{{Through: middle}, {After: middle, Through: idDocument(ids[len(ids)-1])}}
		case len(ids) > 0:
			ranges = []source.Range{{Through: idDocument(ids[len(ids)-1])}}
		}
		return err
	})
	return ranges, err
}

// Scan gives pages of two documents.
func (m mongoClient) Scan(ctx context.Context, scan *source.Scan, at bson.Timestamp, more func() bool, visit func([]source.Rows) error) error {
	for first := true; len(scan.Ranges) > 0 && (first || more()); first = false {
		var c collection
		err := m.call(ctx, "scan", func() (err error) {
			c, err = m.view(scan.Shape.Namespace, at)
			return err
		})
		if err != nil {
			return err
		}
		pages := make([]source.Rows, len(scan.Ranges))
		for i, span := range slices.Backward(scan.Ranges) {
			left := slices.DeleteFunc(documentsIn(c, span, scan.Only), func(d bsoncore.Document) bool { return !matches(scan.Query, d) })
			pages[i], _ = m.Rows(ctx, scan.Shape, left[:min(2, len(left))])
			pages[i].Last = len(left) <= 2
			if pages[i].Last {
				scan.Ranges = slices.Delete(scan.Ranges, i, i+1)
			} else {
				scan.Ranges[i].After = source.IDDocument(source.ID(left[1]))
			}
		}
		if err := visit(pages); err != nil {
			return err
		}
	}
	return nil
}

func documentsIn(c collection, span source.Range, only []bsoncore.Value) (documents []bsoncore.Document) {
	for _, id := range slices.Sorted(maps.Keys(c.documents)) {
		inside := (span.After == nil || id > source.ID(span.After).Int32()) && (span.Through == nil || id <= source.ID(span.Through).Int32())
		if inside && (only == nil || slices.ContainsFunc(only, func(value bsoncore.Value) bool { return value.Int32() == id })) {
			documents = append(documents, c.documents[id].bson())
		}
	}
	return documents
}

func (m mongoClient) Watch(ctx context.Context, spec source.Spec, after change.Position, observer source.Observer) <-chan source.Batch {
	batches := make(chan source.Batch)
	idle := time.Second
	if spec.Eager {
		idle = 100 * time.Millisecond
	}
	go func() {
		for opened := false; ; opened = true {
			var batch source.Batch
			var grown <-chan struct{}
			err := m.read(ctx, "getMore", func() {
				batch = m.nextBatch(spec, after)
				grown = m.oplog.grown
			})
			if err != nil {
				return
			}
			if !opened {
				observer.Opened(false)
			}
			if m.process.travel(ctx, m.comment+"batch", &m.oplog.downUntil) != nil { // Opened has woken the loop
				return
			}
			select {
			case batches <- batch:
			case <-ctx.Done():
			}
			after = batch.Position
			if batch.Err != nil {
				return
			}
			if len(batch.Events) == 0 {
				awaitData(ctx, grown, idle)
			}
		}
	}()
	return batches
}

func awaitData(ctx context.Context, grown <-chan struct{}, longest time.Duration) {
	select {
	case <-grown:
	case <-time.After(longest):
	case <-ctx.Done():
	}
}

// nextBatch returns up to four events, and so often ends inside a transaction.
func (m mongoClient) nextBatch(spec source.Spec, after change.Position) source.Batch {
	if after.Time().Before(m.oplog.oldest) {
		return source.Batch{Err: source.ErrHistoryLost}
	}
	batch := source.Batch{Position: after, Read: time.Now()}
	size := 1 + m.process.world.draw(m.comment, 4)
	for i, e := range m.oplog.entries {
		if e.token > after && !batch.Full && delivers(spec, e) {
			batch.Events = append(batch.Events, m.oplog.withImages(spec, i, e.event()))
			batch.Position = e.token
			batch.Full = len(batch.Events) == size
		}
	}
	batch.Settled = batch.Position.Settled()
	if len(batch.Events) == 0 {
		batch.Settled = m.oplog.last().time
		batch.Position = max(after, change.At(batch.Settled)+highWaterMark)
	}
	return batch
}

func delivers(spec source.Spec, e entry) bool {
	switch {
	case e.op == "":
		return false
	case spec.Scope.Collection != "":
		return e.namespace == spec.Scope || e.to == spec.Scope
	}
	return e.op == change.Rename || spec.Selector.Match(e.namespace) && !slices.Contains(spec.Without, e.namespace)
}
