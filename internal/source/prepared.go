package source

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"tailrace/internal/mongodb"
)

// Prepared returns a text for each transaction that some shard has prepared and has not
// yet committed or aborted. It needs the action inprog, and an answer from every shard's primary.
func (r Reader) Prepared(ctx context.Context) (transactions []string, err error) {
	stages := mongo.Pipeline{
		stage("$currentOp", bson.M{"allUsers": true, "idleSessions": true}),
		stage("$match", bson.M{"transaction.timePreparedMicros": bson.M{"$exists": true}}),
		stage("$replaceWith", bson.M{"id": bson.A{"$lsid", "$transaction.parameters.txnNumber"}}),
	}
	err = mongodb.Request(ctx, r.Term(), mongodb.ShortTimeout, func(ctx context.Context) error {
		cursor, err := r.Driver().Database("admin", options.Database().SetReadPreference(readpref.Primary())).
			Aggregate(ctx, stages, options.Aggregate().SetComment(r.comment))
		if err != nil {
			return err
		}
		defer func() { _ = cursor.Close(ctx) }()
		for cursor.Next(ctx) {
			transactions = append(transactions, string(cursor.Current))
		}
		return cursor.Err()
	})
	return transactions, err
}
