// Package source reads MongoDB and never writes to it: change streams that
// outlast every interruption or say why they cannot, batched lookups, and pages
// of a collection as of one cluster time. It knows nothing of Kafka.
package source

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/mongodb"
)

// Reader is a client whose every query carries one comment, so that the
// server's slow log says who asked.
type Reader struct {
	*mongodb.Client
	comment string
	history *nameHistory
	// latest, if set, is a cluster time that every answer must include.
	latest bson.Timestamp
}

// NewReader returns a reader that signs its queries with a comment.
func NewReader(client *mongodb.Client, comment string) Reader {
	return Reader{Client: client, comment: comment, history: new(nameHistory)}
}

// upToDate returns a reader whose answers include every write so far, whatever
// the URI's read preference. A stream that starts now does not bring what a
// lagging secondary has left out of a listing.
func (r Reader) upToDate(ctx context.Context) (_ Reader, err error) {
	r.latest, err = r.Now(ctx)
	return r, err
}

const queryTimeout = 30 * time.Second

// query runs a command that opens a cursor, and reads replies for as long as
// more says so. Done reports whether the cursor was read to its end.
//
// The documents point into the driver's replies, which it never reuses.
func (r Reader) query(ctx context.Context, database string, command bson.D, more func([]bsoncore.Document) bool) (documents []bsoncore.Document, done bool, err error) {
	command = append(command, bson.E{Key: "comment", Value: r.comment})
	preference := r.ReadPreference()
	if !r.latest.IsZero() {
		preference = readpref.PrimaryPreferred()
		command = append(command, bson.E{Key: "readConcern", Value: bson.M{"level": "local", "afterClusterTime": r.latest}})
	}
	err = mongodb.Request(ctx, r.Term(), queryTimeout, func(ctx context.Context) error {
		cursor, err := r.Driver().Database(database).RunCommandCursor(ctx, command, options.RunCmd().SetReadPreference(preference))
		if err != nil {
			return err
		}
		defer func() { _ = cursor.Close(ctx) }()
		for cursor.Next(ctx) {
			documents = append(documents, bsoncore.Document(cursor.Current))
			if cursor.RemainingBatchLength() == 0 && cursor.ID() != 0 && !more(documents) {
				return nil
			}
		}
		done = true
		return cursor.Err()
	})
	return documents, done, err
}

func oneReply([]bsoncore.Document) bool   { return false }
func allReplies([]bsoncore.Document) bool { return true }

// aggregate returns the command for a collection or, with 1, for a database.
func aggregate[On string | int](collection On, stages mongo.Pipeline, batchSize int) bson.D {
	return bson.D{{Key: "aggregate", Value: collection}, {Key: "pipeline", Value: stages}, {Key: "cursor", Value: bson.M{"batchSize": batchSize}}}
}

func stage[T any](name string, body T) bson.D { return bson.D{{Key: name, Value: body}} }

func rawValue(value bsoncore.Value) bson.RawValue {
	return bson.RawValue{Type: bson.Type(value.Type), Value: value.Data}
}

// ID returns a document's _id.
func ID(document bsoncore.Document) bsoncore.Value { return document.Lookup("_id") }

// IDDocument returns a new document that holds only an _id.
func IDDocument(id bsoncore.Value) bsoncore.Document {
	return bsoncore.BuildDocument(nil, bsoncore.AppendValueElement(nil, "_id", id))
}

// IDIn returns the filter for documents with these ids.
func IDIn(ids []bsoncore.Value) bsoncore.Document {
	return bsoncore.NewDocumentBuilder().StartDocument("_id").AppendArray("$in", bsoncore.BuildArray(nil, ids...)).FinishDocument().Build()
}

func idIn(ids []bsoncore.Value) bson.M { return bson.M{"_id": rawValue(ID(IDIn(ids)))} }
