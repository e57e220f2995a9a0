package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

// exactRows keeps deltas right where a row is ahead of its place.
//
// A transaction that spans shards takes effect at a cluster time before that of
// its events, so a row that is read between the two already holds it. Applying
// one delta again changes nothing, but several need not fit the result of all.
// So while rows may be ahead, each further update of a document in a transaction
// is followed by a row as of the events' time. That row is exact, since no other
// transaction could touch the document before then.
type exactRows struct {
	source  Source
	tracker *progress.Tracker
	emitter *emitter
	reading *supervise.Activity

	time    bson.Timestamp
	updated map[documentKey]bool // at that time
	resumed bool                 // an earlier session may have published updates of that time
}

type documentKey struct {
	collection *collection
	key        string
}

// publishesDeltas reports whether consumers may have to apply an update to their own copy of its document.
func (c *collection) publishesDeltas() bool {
	return !c.Profile.FullDocument.LooksUp() && !c.traits.OnlyDocument && !c.traits.KeyOnly && !c.traits.Routed
}

// follow adds the row that an event needs, if any.
func (t *exactRows) follow(ctx context.Context, c *collection, event *change.Event) error {
	if event.Op != change.Update || event.Document != nil || !c.Task.MayBeAheadOf(event.Position) || !t.repeats(c, event) {
		return nil
	}
	var pages []source.Rows
	err := t.reading.Retry(ctx, func(ctx context.Context) error {
		scan := &source.Scan{Info: c.info, Ranges: []source.Range{{}}, Only: []bsoncore.Value{event.ID()},
			Shape: source.Shape{Namespace: c.Namespace, ShardKey: c.info.ShardKey, Pipeline: c.Profile.Pipeline, Op: change.Snapshot}}
		err := t.source.Scan(ctx, scan, event.Time(), func() bool { return false }, func(read []source.Rows) error {
			pages = read
			return nil
		})
		if errors.Is(err, source.ErrNoSnapshot) || source.Unreadable(err) {
			return backoff.Permanent(err)
		}
		return err
	})
	switch {
	case errors.Is(err, source.ErrNoSnapshot): // the stream has fallen too far behind, so only later rows can help
		c.Task.RequestSnapshot()
		return nil
	case source.Unreadable(err):
		return parkFor(checkpoint.Unreadable, err)
	case err != nil:
		return err
	}
	return pages[0].Each(func(i int, row *change.Event) error {
		row.Position = positionAfter(event, i)
		return t.emitter.emit(ctx, c, row)
	})
}

// repeats reports whether an update may not be its document's first at its cluster time.
func (t *exactRows) repeats(c *collection, event *change.Event) bool {
	if event.Time() != t.time {
		t.time = event.Time()
		t.updated = map[documentKey]bool{}
		t.resumed = t.tracker.Position(c.Collection).Time() == t.time
	}
	key := documentKey{c, string(event.Key)}
	repeated := t.updated[key] || t.resumed
	t.updated[key] = true
	return repeated
}

// positionAfter returns the position of a record that stands in for an event, or follows it.
func positionAfter(event *change.Event, index int) []byte {
	return fmt.Appendf(slices.Clone(event.Position), "%04X", index)
}
