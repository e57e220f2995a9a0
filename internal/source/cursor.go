package source

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

const (
	idleAwait    = time.Second
	eagerAwait   = 10 * time.Millisecond
	sessionAwait = 50 * time.Millisecond

	// A getMore is silent for as long as it scans the oplog. The heartbeats tell when
	// its member is gone, so these are only for a reply that was lost on its way.
	firstTimeout   = 5 * time.Minute
	longestTimeout = 24 * time.Hour
)

// opening says where a cursor starts.
//
// It starts at a cluster time, and the stream drops what it has already handed
// on. Starting after a token fails when a changed filter, scope, lookup or split
// hides that token's event; a time has none of these faults.
type opening struct {
	from        change.Position // "" for now
	invalidated change.Position // the only way past an invalidate
	size        int32
	split       bool
	// exact has the server drop the events up to from, before it fails on one of them.
	exact bool
	past  change.Position // from as the server would write it, where that differs
}

// cursor is one server-side cursor, read a reply at a time.
type cursor struct {
	stream *mongo.ChangeStream
	id     int64
	term   context.Context
	client *mongodb.Client
	ended  bool // an invalidate event has come
}

var errResumed = errors.New("the cursor was interrupted")

func (r Reader) open(ctx context.Context, spec Spec, start opening) (*cursor, error) {
	if r.splitChangesTokens(start.split) {
		// Two shards' events can begin alike, and none may be dropped for another's sake.
		if prefix := start.from.Version2Prefix(); prefix != "" && !r.Server.Sharded {
			start.past = prefix + pastPrefix
		}
		spec.first = spec.first.Version2Prefix()
		spec.last = spec.last.Version2Prefix() + pastPrefix
	}
	// An empty first reply keeps opening quick however far the first event is.
	chosen := spec.options(r.Server).SetComment(r.comment).SetBatchSize(0)
	if time := start.from.Time(); start.invalidated != "" {
		chosen.SetStartAfter(bson.M{"_data": start.invalidated})
	} else if !time.IsZero() {
		chosen.SetStartAtOperationTime(&time)
	}
	watch := r.Driver().Watch
	if database := r.Driver().Database(spec.Scope.Database); spec.Scope.Collection != "" {
		watch = database.Collection(spec.Scope.Collection).Watch
	} else if spec.Scope.Database != "" {
		watch = database.Watch
	}
	opened := &cursor{term: r.Term(), client: r.Client}
	err := mongodb.Request(ctx, opened.term, mongodb.ShortTimeout, func(ctx context.Context) (err error) {
		opened.stream, err = watch(ctx, spec.stages(start), chosen)
		if err == nil {
			opened.stream.TryNext(ctx) // takes the empty reply, without asking the server
		}
		return err
	})
	if err != nil {
		return nil, explain(err, "find and changeStream", spec.Scope)
	}
	if err := checkToken(opened.stream.ResumeToken()); err != nil {
		opened.close()
		return nil, err
	}
	opened.id = opened.stream.ID()
	opened.stream.SetBatchSize(start.size)
	return opened, nil
}

// next makes one getMore, and returns its events and the token that follows
// them. The events point into the driver's reply, which it never reuses.
func (c *cursor) next(ctx context.Context, timeout time.Duration) (events []bsoncore.Document, token change.Position, err error) {
	err = mongodb.Request(ctx, c.term, timeout, func(ctx context.Context) error {
		for c.stream.TryNext(ctx) {
			if events == nil {
				events = make([]bsoncore.Document, 0, 1+c.stream.RemainingBatchLength())
			}
			events = append(events, bsoncore.Document(c.stream.Current))
			if c.stream.RemainingBatchLength() == 0 {
				break
			}
		}
		return c.stream.Err()
	})
	switch {
	case err != nil:
		return nil, "", err
	case c.stream.ID() != c.id && len(events) == 0:
		// The driver has resumed by itself, from a token. Start again our way.
		return nil, "", errResumed
	}
	if len(events) > 0 {
		op, _ := events[len(events)-1].Lookup("operationType").StringValueOK()
		c.ended = change.Op(op) == change.Invalidate
	}
	text, _ := c.stream.ResumeToken().Lookup("_data").StringValueOK()
	return events, change.Position(text), checkToken(c.stream.ResumeToken())
}

// invalidated reports whether the server has ended the cursor, as it does after a drop or rename.
// mongos closes it only at the getMore after the invalidate event.
func (c *cursor) invalidated() bool { return c.ended || c.stream.ID() == 0 }

// close does not wait: the member may be gone.
func (c *cursor) close() {
	c.client.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = c.stream.Close(ctx)
	})
}

func tokenOf(event bsoncore.Document) change.Position {
	text, _ := event.Lookup("_id", "_data").StringValueOK()
	return change.Position(text)
}
