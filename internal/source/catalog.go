package source

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Info describes a collection as it is now.
type Info struct {
	Kind      string   // collection, view or timeseries; "" if there is none of that name
	UUID      string   // in hex, as tokens have it; "" if the user may not see it
	Options   bson.Raw // nil if the user may not see them
	ShardKey  []string // nil if it has none, or if
	HiddenKey bool     // the user may not see whether it has
	// Moved is when movePrimary last moved its database; zero if never, or if the user may not see that.
	Moved bson.Timestamp
}

// Watchable reports whether the name has a change stream, or may get one.
func (i Info) Watchable() bool { return i.Kind == "" || i.Kind == "collection" }

// HasImages reports whether the collection stores pre- and post-images.
func (i Info) HasImages() bool {
	enabled, _ := i.Options.Lookup("changeStreamPreAndPostImages", "enabled").BooleanOK()
	return enabled
}

// Capped reports whether the collection is capped.
func (i Info) Capped() bool {
	capped, _ := i.Options.Lookup("capped").BooleanOK()
	return capped
}

// Catalog lists the selected collections that exist, as far as the user may see them.
func (r Reader) Catalog(ctx context.Context, selector change.Selector) (map[change.Namespace]Info, error) {
	r, err := r.upToDate(ctx)
	if err != nil {
		return nil, err
	}
	databases, err := r.databases(ctx, selector.Include)
	if err != nil {
		return nil, fmt.Errorf("list databases: %w", err)
	}
	catalog := map[change.Namespace]Info{}
	for _, database := range databases {
		if err := r.listCollections(ctx, database, selector, catalog); err != nil {
			return nil, fmt.Errorf("list the collections of %s: %w", database, err)
		}
	}
	if r.Server.Sharded {
		if err := r.addShardKeys(ctx, catalog); err != nil {
			return nil, fmt.Errorf("read shard keys: %w", err)
		}
		if err := r.addMoves(ctx, databases, catalog); err != nil {
			return nil, fmt.Errorf("read the databases' primary shards: %w", err)
		}
	}
	return catalog, nil
}

// Describe returns the Info of one collection.
func (r Reader) Describe(ctx context.Context, namespace change.Namespace) (Info, error) {
	catalog, err := r.Catalog(ctx, change.Selector{Include: change.Patterns{change.Pattern(namespace)}})
	return catalog[namespace], err
}

func (r Reader) databases(ctx context.Context, patterns change.Patterns) (names []string, err error) {
	for _, pattern := range patterns {
		names = append(names, pattern.Database)
	}
	if slices.ContainsFunc(patterns, func(p change.Pattern) bool { return !p.OneDatabase() }) {
		reply, err := mongodb.Ask[struct{ Databases []struct{ Name string } }](ctx, r.Client, "admin",
			bson.D{{Key: "listDatabases", Value: 1}, {Key: "nameOnly", Value: true}, {Key: "comment", Value: r.comment}})
		if err != nil {
			return nil, err
		}
		names = nil
		for _, database := range reply.Databases {
			whole := change.Namespace{Database: database.Name, Collection: "*"}
			if !whole.Internal() && patterns.Overlaps(change.Pattern(whole)) {
				names = append(names, database.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (r Reader) listCollections(ctx context.Context, database string, selector change.Selector, into map[change.Namespace]Info) error {
	command := bson.D{{Key: "listCollections", Value: 1}}
	if len(selector.Include) == 1 && selector.Include[0].Exact() {
		command = append(command, bson.E{Key: "filter", Value: bson.M{"name": selector.Include[0].Collection}})
	}
	entries, _, err := r.query(ctx, database, command, allReplies)
	if mongodb.Unauthorized(err) { // names need no privilege
		command = append(command, bson.E{Key: "nameOnly", Value: true}, bson.E{Key: "authorizedCollections", Value: true})
		entries, _, err = r.query(ctx, database, command, allReplies)
	}
	if mongodb.Unauthorized(err) { // no privilege in this database at all, which opening the stream reports
		return nil
	}
	for _, entry := range entries {
		namespace := change.Namespace{Database: database, Collection: entry.Lookup("name").StringValue()}
		if selector.Match(namespace) {
			_, uuid, _ := entry.Lookup("info", "uuid").BinaryOK()
			options, _ := entry.Lookup("options").DocumentOK()
			into[namespace] = Info{Kind: entry.Lookup("type").StringValue(), UUID: fmt.Sprintf("%X", uuid), Options: bson.Raw(slices.Clone(options))}
		}
	}
	return err
}

func (r Reader) addShardKeys(ctx context.Context, catalog map[change.Namespace]Info) error {
	names := []string{}
	for namespace := range catalog {
		names = append(names, namespace.String())
	}
	entries, _, err := r.query(ctx, "config", bson.D{{Key: "find", Value: "collections"},
		{Key: "filter", Value: bson.M{"_id": bson.M{"$in": names}}}}, allReplies)
	if mongodb.Unauthorized(err) {
		for namespace, info := range catalog {
			info.HiddenKey = true
			catalog[namespace] = info
		}
		return nil
	}
	for _, entry := range entries {
		namespace, _ := change.ParseNamespace(ID(entry).StringValue())
		key, _ := entry.Lookup("key").DocumentOK()
		info := catalog[namespace]
		if unsharded, _ := entry.Lookup("unsplittable").BooleanOK(); !unsharded {
			info.ShardKey = change.FieldNames(key)
		}
		catalog[namespace] = info
	}
	return err
}

func (r Reader) addMoves(ctx context.Context, databases []string, catalog map[change.Namespace]Info) error {
	if len(catalog) == 0 {
		return nil
	}
	// A database begins at version 1, and only movePrimary raises that.
	entries, _, err := r.query(ctx, "config", bson.D{{Key: "find", Value: "databases"},
		{Key: "filter", Value: bson.M{"_id": bson.M{"$in": databases}, "version.lastMod": bson.M{"$gt": 1}}}}, allReplies)
	if mongodb.Unauthorized(err) {
		return nil
	}
	moved := map[string]bson.Timestamp{}
	for _, entry := range entries {
		seconds, increment, _ := entry.Lookup("version", "timestamp").TimestampOK()
		moved[ID(entry).StringValue()] = bson.Timestamp{T: seconds, I: increment}
	}
	for namespace, info := range catalog {
		info.Moved = moved[namespace.Database]
		catalog[namespace] = info
	}
	return err
}

// Indexes returns a collection's index specifications, or none if the user may not see them.
func (r Reader) Indexes(ctx context.Context, namespace change.Namespace) ([]bsoncore.Document, error) {
	r, err := r.upToDate(ctx)
	if err != nil {
		return nil, err
	}
	indexes, _, err := r.query(ctx, namespace.Database, bson.D{{Key: "listIndexes", Value: namespace.Collection}}, allReplies)
	if mongodb.Unauthorized(err) || mongodb.Code(err) == mongodb.CodeNoNamespace {
		return nil, nil
	}
	return indexes, err
}
