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

// describeOwned fails for a collection that someone else has dropped.
func (t target) describeOwned(ctx context.Context, c *collection) (source.Info, error) {
	info, err := t.describe(ctx, c.Target)
	if err == nil && t.replaced(c, info) {
		return info, targetReplaced{c.Source}
	}
	return info, err
}

// replaced reports whether an owned collection is gone, or is another. Resharding
// changes a UUID too, so through mongos only its absence counts.
func (t target) replaced(c *collection, info source.Info) bool {
	return info.Kind == "" || !t.sharded() && c.TargetUUID != "" && c.TargetUUID != info.UUID
}

// guardsWrites reports whether a write can name the collection's UUID. MongoDB 5.0 takes none.
func (t target) guardsWrites() bool { return t.client.Server.Major >= 6 }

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
		if err := t.run(ctx, "create", c.Target, fields(without(c.Definition.Options, expiry))...); err != nil && !hasCode(err, codeExists) {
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

// byUUID returns a UUID as commands take it, if the target takes one.
func (t target) byUUID(text string) (_ bson.Binary, known bool) {
	uuid, _ := hex.DecodeString(text)
	return bson.Binary{Subtype: bson.TypeBinaryUUID, Data: uuid}, t.guardsWrites() && len(uuid) > 0
}

// uuidField returns what makes a command fail on any other collection, where the target takes that.
func (t target) uuidField(info source.Info) []bson.E {
	if uuid, known := t.byUUID(info.UUID); known {
		return []bson.E{{Key: "collectionUUID", Value: uuid}}
	}
	return nil
}

// drop names the UUID, so that the request of a replaced instance cannot hit
// the collection that its successor has made.
func (t target) drop(ctx context.Context, name change.Namespace, info source.Info) error {
	if err := t.run(ctx, "drop", name, t.uuidField(info)...); !hasCode(err, codeNoNamespace, codeOtherUUID) {
		return err
	}
	return nil
}
