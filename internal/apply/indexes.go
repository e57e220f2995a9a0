package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
)

// A commandGuard stands around the sending of a command that alters a collection. index is the one that it creates, or nil.
type commandGuard func(ctx context.Context, on *collection, index bsoncore.Document, send func() error) error

func unguarded(_ context.Context, _ *collection, _ bsoncore.Document, send func() error) error {
	return send()
}

// An alterer changes the options and indexes of one of the target's collections.
type alterer struct {
	target     target
	guard      commandGuard
	collection *collection
	info       source.Info // of the target collection
	log        *slog.Logger
}

// run names the collection's UUID, so that a late command neither makes a dropped collection again nor alters its successor.
func (a alterer) run(ctx context.Context, verb string, index bsoncore.Document, fields ...bson.E) error {
	return a.guard(ctx, a.collection, index, func() error {
		return a.target.run(ctx, verb, a.collection.Target, append(fields, a.target.uuidField(a.info)...)...)
	})
}

// relax does what later documents may depend on: it sets options, and drops indexes.
func (a alterer) relax(ctx context.Context, stale []string) error {
	var changes []bson.E
	for _, name := range alterableOptions {
		want, have := a.collection.Definition.Options.Lookup(name), bsoncore.Document(a.info.Options).Lookup(name)
		// The server forgets an empty validator, and images that are off.
		inner, isDocument := want.DocumentOK()
		void := isDocument && (len(change.FieldNames(inner)) == 0 || name != "validator" && !isSet(inner, "enabled"))
		if want.Type != 0 && !want.Equal(have) && (have.Type != 0 || !void) {
			changes = append(changes, field(name, want))
		}
	}
	if changes != nil {
		if err := a.run(ctx, "collMod", nil, changes...); err != nil {
			return err
		}
	}
	for _, name := range stale {
		if err := a.run(ctx, "dropIndexes", nil, bson.E{Key: "index", Value: name}); err != nil && !hasCode(err, codeNoIndex) {
			return err
		}
	}
	return nil
}

// complete undoes what pending commands have done, and builds the indexes that the
// target lacks. With all it also does what is held back while changes are applied.
func (a alterer) complete(ctx context.Context, pending pendingCommands, all bool) error {
	c := a.collection
	if len(pending) > 0 {
		present, err := a.target.catalog.Indexes(ctx, c.Target)
		if err != nil {
			return err
		}
		if err := a.relax(ctx, pending.strays(present, c.indexes())); err != nil {
			return err
		}
	}
	err := a.build(ctx, all)
	if seconds := c.Definition.Options.Lookup(expiry); all && seconds.IsNumber() && !c.Archive {
		return errors.Join(err, a.run(ctx, "collMod", nil, field(expiry, seconds)))
	}
	return err
}

func (a alterer) build(ctx context.Context, all bool) error {
	c := a.collection
	present, err := a.target.catalog.Indexes(ctx, c.Target)
	if err != nil {
		return err
	}
	var built []string
	var failures []error
	for _, index := range c.indexes() {
		name, hidden := nameOf(index), isSet(index, "hidden")
		switch at := named(present, name); {
		case heldBack(index) && !all:
			continue
		case at < 0 || heldBack(index) && !heldBack(present[at]): // the server explains that conflict
			err = a.createIndex(ctx, index)
			if err == nil {
				built = append(built, name)
			}
		case isSet(present[at], "hidden") != hidden:
			err = a.run(ctx, "collMod", nil, bson.E{Key: "index", Value: bson.M{"name": name, "hidden": hidden}})
		default:
			continue
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("index %s: %w", name, err))
		}
	}
	if built != nil {
		a.log.Info("built indexes", "ns", c.Target.String(), "indexes", built)
	}
	return errors.Join(failures...)
}

func (a alterer) createIndex(ctx context.Context, index bsoncore.Document) error {
	// A listing leaves the simple collation out, and a new index would inherit the collection's.
	spec := index
	if a.collection.Definition.collated() && index.Lookup("collation").Type == 0 {
		simple, _ := bson.Marshal(simpleCollation)
		spec = with(index, "collation", rawbson.Document(simple))
	}
	return a.run(ctx, "createIndexes", index, bson.E{Key: "indexes", Value: []bson.Raw{bson.Raw(spec)}})
}

// An indexBuilder gives the target the indexes of a view's collections.
type indexBuilder struct {
	view    *topicView
	target  target
	claim   claim
	monitor *monitor
	log     *slog.Logger
}

// run waits until the documents are no older than the definitions, since an index
// can refuse what the source once held, and a snapshot is faster without.
func (b indexBuilder) run(ctx context.Context) error {
	const tryAgain = 5 * time.Second
	for ctx.Err() == nil && !b.monitor.reached(b.view.topic.spans) {
		supervise.Sleep(ctx, pollInterval/2)
	}
	for left := b.view.state.Collections; ctx.Err() == nil && len(left) > 0; supervise.Sleep(ctx, tryAgain) {
		var failures []error
		var again []*collection
		for _, c := range left {
			pending := b.view.pending.on(c)
			err := b.complete(ctx, c, pending)
			failures = append(failures, err)
			if err != nil || len(pending) > 0 {
				again = append(again, c)
			}
		}
		err := errors.Join(failures...)
		if ctx.Err() != nil || errors.Is(err, errFenced) {
			return err
		}
		b.monitor.indexed(err)
		left = again
	}
	return nil
}

func (b indexBuilder) complete(ctx context.Context, c *collection, pending pendingCommands) error {
	if !c.Owned || c.kind() != plainKind || c.Snapshot.running() || len(c.Definition.Indexes) == 0 && len(pending) == 0 {
		return nil
	}
	info, err := b.target.describeOwned(ctx, c)
	if err != nil {
		return err
	}
	return alterer{b.target, b.claim.track, c, info, b.log}.complete(ctx, pending, false)
}
