package apply

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// target is the cluster that is written to.
type target struct {
	client  *mongodb.Client
	catalog source.Reader // only lists its collections and indexes
}

func (t target) sharded() bool { return t.client.Server.Sharded }

func (t target) describe(ctx context.Context, name change.Namespace) (source.Info, error) {
	return t.catalog.Describe(ctx, name)
}

func (t target) collection(name change.Namespace) *mongo.Collection {
	return t.client.Driver().Database(name.Database).Collection(name.Collection)
}

// run runs a command on a collection, and waits for a majority.
func (t target) run(ctx context.Context, verb string, on change.Namespace, fields ...bson.E) error {
	database, command := on.Database, bson.D{{Key: verb, Value: on.Collection}}
	if verb == "shardCollection" {
		database = "admin"
		command[0].Value = on.String()
	}
	command = append(append(command, fields...), bson.E{Key: "writeConcern", Value: bson.M{"w": "majority"}})
	if err := t.client.Driver().Database(database).RunCommand(ctx, command).Err(); err != nil {
		return fmt.Errorf("%s %s on the target: %w", verb, on, commandError(err, on))
	}
	return nil
}

func field(name string, value bsoncore.Value) bson.E {
	return bson.E{Key: name, Value: bson.RawValue{Type: bson.Type(value.Type), Value: value.Data}}
}

func (t target) holdsData(ctx context.Context, name change.Namespace) (bool, error) {
	err := t.collection(name).FindOne(ctx, bson.D{}).Err()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return false, nil
	}
	return true, commandError(err, name)
}

// create makes a collection, and shards it as its predecessor on the target was.
func (t target) create(ctx context.Context, c *collection, info source.Info) error {
	if info.Kind == "" {
		var options []bson.E
		for name, value := range rawbson.Fields(without(c.Definition.Options, expiry)) {
			options = append(options, field(string(name), value))
		}
		if err := t.run(ctx, "create", c.Target, options...); err != nil && !hasCode(err, codeExists) {
			return err
		}
	}
	if c.ShardKey == nil || info.ShardKey != nil {
		return nil
	}
	return t.run(ctx, "shardCollection", c.Target, field("key", rawbson.Document(c.ShardKey)), bson.E{Key: "collation", Value: simpleCollation})
}

var simpleCollation = bson.M{"locale": "simple"}

func (t target) shardKey(ctx context.Context, name change.Namespace) ([]byte, error) {
	entry, err := t.client.Driver().Database("config").Collection("collections").FindOne(ctx, bson.M{"_id": name.String()}).Raw()
	return subdocument(bsoncore.Document(entry), "key"), err
}

// byUUID returns a UUID as commands take it, unless the target is MongoDB 5.0, which takes none.
func (t target) byUUID(text string) (_ bson.Binary, known bool) {
	uuid, _ := hex.DecodeString(text)
	return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: uuid}, t.client.Server.Major >= 6 && len(uuid) > 0
}

// drop names the UUID, so that the request of a replaced instance cannot hit
// the collection that its successor has made.
func (t target) drop(ctx context.Context, name change.Namespace, info source.Info) error {
	var fence []bson.E
	if uuid, known := t.byUUID(info.UUID); known {
		fence = append(fence, bson.E{Key: "collectionUUID", Value: uuid})
	}
	if err := t.run(ctx, "drop", name, fence...); !hasCode(err, codeNoNamespace, codeOtherUUID) {
		return err
	}
	return nil
}

// alter does what later documents may depend on: it sets options, and drops indexes.
func (t target) alter(ctx context.Context, c *collection, info source.Info) error {
	var changes []bson.E
	for _, name := range alterableOptions {
		want, have := c.Definition.Options.Lookup(name), bsoncore.Document(info.Options).Lookup(name)
		// The server forgets an empty validator, and images that are off.
		inner, isDocument := want.DocumentOK()
		void := isDocument && (len(change.FieldNames(inner)) == 0 || name != "validator" && !isSet(inner, "enabled"))
		if want.Type != 0 && !want.Equal(have) && (have.Type != 0 || !void) {
			changes = append(changes, field(name, want))
		}
	}
	if changes != nil {
		if err := t.run(ctx, "collMod", c.Target, changes...); err != nil {
			return err
		}
	}
	for _, name := range c.Definition.Stale {
		if err := t.run(ctx, "dropIndexes", c.Target, bson.E{Key: "index", Value: name}); err != nil && !hasCode(err, codeNoIndex) {
			return err
		}
	}
	return nil
}

// build makes the indexes that the target lacks, and returns their names. With
// all it also does what is held back while changes are applied.
func (t target) build(ctx context.Context, c *collection, all bool) (built []string, err error) {
	present, err := t.catalog.Indexes(ctx, c.Target)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, index := range c.Definition.Indexes {
		name, hidden := nameOf(index), isSet(index, "hidden")
		switch at := named(present, name); {
		case heldBack(index) && !all:
			continue
		case at < 0 || heldBack(index) && !heldBack(present[at]): // the server explains that conflict
			err = t.createIndex(ctx, c, index)
			if err == nil {
				built = append(built, name)
			}
		case isSet(present[at], "hidden") != hidden:
			err = t.run(ctx, "collMod", c.Target, bson.E{Key: "index", Value: bson.M{"name": name, "hidden": hidden}})
		default:
			continue
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("index %s: %w", name, err))
		}
	}
	if seconds := c.Definition.Options.Lookup(expiry); all && seconds.IsNumber() {
		failures = append(failures, t.run(ctx, "collMod", c.Target, field(expiry, seconds)))
	}
	return built, errors.Join(failures...)
}

func (t target) createIndex(ctx context.Context, c *collection, index bsoncore.Document) error {
	// A listing leaves the simple collation out, and a new index would inherit the collection's.
	if c.Definition.collated() && index.Lookup("collation").Type == 0 {
		simple, _ := bson.Marshal(simpleCollation)
		index = with(index, "collation", rawbson.Document(simple))
	}
	return t.run(ctx, "createIndexes", c.Target, bson.E{Key: "indexes", Value: []bson.Raw{bson.Raw(index)}})
}
