package source

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// View is a collection as of one cluster time.
type View struct {
	Namespace change.Namespace
	Info      Info
	At        bson.Timestamp

	uuid  []byte // when set, the collection must have it
	query Query  // when set, other documents are not in the view
}

// selection returns the command that finds a view's documents that match.
func (v View) selection(filter bson.M, options ...bson.E) bson.D {
	if v.query != "" {
		filter = bson.M{"$and": bson.A{filter, bson.Raw(v.query)}}
	}
	return append(bson.D{{Key: "find", Value: v.Namespace.Collection}, {Key: "filter", Value: filter}, {Key: "batchSize", Value: math.MaxInt32}}, options...)
}

// inView runs reads of a view, and fails with ErrNoSnapshot if the collection has been resharded since.
//
// Shards can read a replaced collection from 7.0 on. mongos then routes by the new
// chunks, each shard answers from its part of the old collection, and documents
// are missing with no error.
// Resharding changes the UUID, so that must be the same at the view's
// time and after the reads.
func (r Reader) inView(ctx context.Context, view View, read func(View) error) error {
	if r.Server.Sharded && r.Server.Major >= 7 {
		listed := map[change.Namespace]Info{}
		only := change.Selector{Include: change.Patterns{change.Pattern(view.Namespace)}}
		if err := r.listCollections(ctx, view.Namespace.Database, only, listed); err != nil {
			return fmt.Errorf("describe %s: %w", view.Namespace, err)
		}
		view.uuid, _ = hex.DecodeString(listed[view.Namespace].UUID)
	}
	if err := read(view); err != nil || len(view.uuid) == 0 {
		return err
	}
	one := aggregate(view.Namespace.Collection, mongo.Pipeline{stage("$limit", 1), stage("$count", "n")}, 2)
	_, _, err := r.ofView(ctx, view, one, bson.M{"level": "majority", "afterClusterTime": view.At}, allReplies)
	return err
}

func (r Reader) readView(ctx context.Context, view View, command bson.D, more func([]bsoncore.Document) bool) ([]bsoncore.Document, bool, error) {
	return r.ofView(ctx, view, command, bson.M{"level": "snapshot", "atClusterTime": view.At}, more)
}

func (r Reader) ofView(ctx context.Context, view View, command bson.D, concern bson.M, more func([]bsoncore.Document) bool) ([]bsoncore.Document, bool, error) {
	if len(view.uuid) > 0 {
		command = append(command, bson.E{Key: "collectionUUID", Value: bson.Binary{Subtype: bson.TypeBinaryUUID, Data: view.uuid}})
	}
	documents, done, err := r.queryAt(ctx, view.Namespace.Database, command, concern, view.At, more)
	switch mongodb.Code(err) {
	case mongodb.CodeSnapshotTooOld, mongodb.CodeSnapshotPending, mongodb.CodeStaleChunkHistory, mongodb.CodeMigrationConflict, mongodb.CodeOtherUUID:
		return nil, false, ErrNoSnapshot
	}
	if err != nil {
		return nil, false, fmt.Errorf("read %s for a snapshot: %w", view.Namespace, explain(err, "find", view.Namespace))
	}
	return documents, done, nil
}

// queryAt is query under a read concern that includes a cluster time. Servers
// before 8.0 refuse snapshots of a capped collection, which is then read as a
// majority has it. The refusal is the guide, since not every user may see a
// collection's options.
func (r Reader) queryAt(ctx context.Context, database string, command bson.D, concern bson.M, at bson.Timestamp, more func([]bsoncore.Document) bool) ([]bsoncore.Document, bool, error) {
	documents, done, err := r.query(ctx, database, append(command, bson.E{Key: "readConcern", Value: concern}), more)
	if mongodb.Code(err) != mongodb.CodeSnapshotPending || !strings.Contains(err.Error(), "capped collections") {
		return documents, done, err
	}
	majority := bson.M{"level": "majority", "afterClusterTime": at}
	return r.query(ctx, database, append(command, bson.E{Key: "readConcern", Value: majority}), more)
}
