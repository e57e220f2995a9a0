package doctor

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// shardWait is enough for two of the no-ops that an idle shard writes at the shortest interval.
const shardWait = 5 * time.Second

func (e *checker) checkShardKeys(_ context.Context, s inventory) (all findings) {
	if !e.mongo.Server.Sharded {
		return nil
	}
	if s.unlisted != nil {
		return unchecked(s.unlisted)
	}
	for _, ownKey := range []bool{false, true} {
		remedy := "set TAILRACE_KEY=document-key, unless the application keeps _id unique"
		if ownKey {
			remedy = "have the application keep _id unique"
		}
		all.about(s.where(func(name change.Namespace, info source.Info) bool {
			traits := e.settings.For(name).Format.Traits()
			return info.ShardKey != nil && !slices.Equal(info.ShardKey, []string{"_id"}) && traits.ByID && traits.OwnKey == ownKey
		}), Warning, "the shard key of %s is not _id, so two shards can each hold a document with one _id, and those would share a key", always(remedy))
	}
	all.about(s.where(func(_ change.Namespace, info source.Info) bool { return info.HiddenKey }),
		Unchecked, "the user may not see the shard key of %s", always(`grant it find on {db: "config", collection: "collections"}`))
	return all.or("no two documents can share a key")
}

// checkPrepared finds out whether the user may ask the shards if they have committed a transaction.
func (e *checker) checkPrepared(ctx context.Context) findings {
	if !e.mongo.Server.Sharded || len(e.settings.TransactionSpecs()) == 0 {
		return nil
	}
	switch _, err := e.mongo.Prepared(ctx); {
	case mongodb.Unauthorized(err):
		return found(Warning, "the user may not list the shards' transactions, so each waits 30 s in case a shard commits late",
			e.grant(ctx, "tailrace-transactions", `{resource: {cluster: true}, actions: ["inprog"]}`))
	case err != nil:
		return unchecked(explained(ctx, err))
	}
	return nil
}

// checkIdleShards times a stream, since mongos shows neither a shard's writes nor its no-op interval.
func (e *checker) checkIdleShards(ctx context.Context, s inventory) findings {
	if !e.mongo.Server.Sharded {
		return nil
	}
	stream, err := e.watchNothing(ctx, s.plan.Units[0].Scope)
	if err != nil {
		return unchecked(explained(ctx, err))
	}
	defer stream.Close(ctx)
	deadline := time.Now().Add(shardWait)
	for range 2 { // idle shards pass once if their no-ops happen to be due
		passed, err := e.passesNow(ctx, stream, deadline)
		if err != nil {
			return unchecked(explained(ctx, err))
		}
		if !passed {
			return found(Warning, "a shard or the config server is idle, and each event waits for its next no-op: 10 s and more by default",
				"restart the members of every shard and of the config server with --setParameter periodicNoopIntervalSecs=1"+
					" (Atlas has no such setting: ask its support, or have an application write to each shard every second)")
		}
	}
	return ok("every shard advances within seconds")
}

func (e *checker) watchNothing(ctx context.Context, scope change.Namespace) (*mongo.ChangeStream, error) {
	client := e.mongo.Driver()
	nothing := mongo.Pipeline{{{Key: "$match", Value: bson.M{"operationType": "none"}}}}
	briefly := options.ChangeStream().SetMaxAwaitTime(100 * time.Millisecond)
	switch {
	case scope.Database == "":
		return client.Watch(ctx, nothing, briefly)
	case scope.Collection == "":
		return client.Database(scope.Database).Watch(ctx, nothing, briefly)
	}
	return client.Database(scope.Database).Collection(scope.Collection).Watch(ctx, nothing, briefly)
}

// passesNow reports whether every shard moves past the present cluster time before a deadline.
func (e *checker) passesNow(ctx context.Context, stream *mongo.ChangeStream, deadline time.Time) (bool, error) {
	now, err := e.mongo.Now(ctx)
	for ; err == nil && time.Now().Before(deadline); err = stream.Err() {
		token, _ := stream.ResumeToken().Lookup("_data").StringValueOK()
		if change.Position(token).Time().T > now.T {
			return true, nil
		}
		stream.TryNext(ctx)
	}
	return false, err
}
