package mongodb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"tailrace/internal/setting"
)

// Server is what kind of cluster a client reads.
type Server struct {
	Sharded bool
	Major   int // 5, 6, 7 or, for all later versions too, 8
}

type hello struct {
	Message     string `bson:"msg"`
	SetName     string `bson:"setName"`
	NoSetYet    bool   `bson:"isreplicaset"`
	ConfigRole  int    `bson:"configsvr"`
	WireVersion int    `bson:"maxWireVersion"`
	ShardMark   *bool  `bson:"isImplicitDefaultMajorityWC"`
	LastWrite   struct {
		Majority struct {
			Time bson.Timestamp `bson:"ts"`
		} `bson:"majorityOpTime"`
	} `bson:"lastWrite"`
	Me       string `bson:"me"`
	Internal struct {
		DocumentDB []string `bson:"documentdb_versions"`
	} `bson:"internal"`
	Clock struct {
		Time bson.Timestamp `bson:"clusterTime"`
	} `bson:"$clusterTime"`
}

// ShortTimeout is for a request that gives the server no work to speak of.
const ShortTimeout = 10 * time.Second

// Ask runs a quick command on the primary, or on any member if there is none.
func Ask[Reply any](ctx context.Context, c *Client, database string, command bson.D) (reply Reply, err error) {
	err = Request(ctx, c.Term(), ShortTimeout, func(ctx context.Context) error {
		anyMember := options.RunCmd().SetReadPreference(readpref.PrimaryPreferred())
		return c.Driver().Database(database).RunCommand(ctx, command, anyMember).Decode(&reply)
	})
	return reply, err
}

// Inspect learns what the cluster is. It returns a *setting.Error for one that
// cannot be watched whole.
func (c *Client) Inspect(ctx context.Context) error {
	reply, err := Ask[hello](ctx, c, "admin", bson.D{{Key: "hello", Value: 1}})
	if name := c.otherProduct(ctx, reply, err); name != "" {
		return unsupported("MONGO_URI", name)
	}
	if err != nil {
		return fmt.Errorf("reach MongoDB: %w", err)
	}
	c.Server = Server{Sharded: reply.Message == "isdbgrid"}
	for i, wireVersion := range []int{13, 17, 21, 25} {
		if reply.WireVersion >= wireVersion {
			c.Server.Major = 5 + i
		}
	}
	switch {
	case c.Server.Major == 0:
		err = errors.New("this server is too old: Tailrace needs MongoDB 5.0 or later")
	case c.Server.Sharded:
	case reply.NoSetYet:
		return errors.New("the replica set has no configuration yet: run rs.initiate()")
	case reply.SetName == "":
		err = errors.New("this is a standalone mongod, which has no change streams: start it with --replSet rs0 and run rs.initiate(); one member is enough")
	case reply.ConfigRole != 0 || c.isShard(ctx, reply):
		err = errors.New("this is one shard of a sharded cluster and sees only part of the changes: connect through mongos")
	}
	if err != nil {
		return setting.Invalid("MONGO_URI", err)
	}
	return nil
}

func (c *Client) isShard(ctx context.Context, greeting hello) bool {
	state, err := Ask[struct{ Enabled bool }](ctx, c, "admin", bson.D{{Key: "shardingState", Value: 1}})
	if err != nil { // it needs a privilege; only shard servers greet with this field
		return greeting.ShardMark != nil
	}
	return state.Enabled
}

// Now returns the latest cluster time that can be read at. On a replica set it
// is that of a real oplog entry, which matters: only a cursor that has read an
// entry notices when the oplog overtakes it.
func (c *Client) Now(ctx context.Context) (bson.Timestamp, error) {
	reply, err := Ask[hello](ctx, c, "admin", bson.D{{Key: "hello", Value: 1}})
	now := reply.LastWrite.Majority.Time
	if c.Server.Sharded {
		now = reply.Clock.Time
	}
	if err == nil && now.IsZero() {
		err = errors.New("no write has reached a majority of the members yet")
	}
	if err != nil {
		return now, fmt.Errorf("read MongoDB's cluster time: %w", err)
	}
	return now, nil
}

// OplogStart returns the time of the oldest oplog entry. It needs serverStatus
// or find on local.oplog.rs, and fails through mongos.
func (c *Client) OplogStart(ctx context.Context) (bson.Timestamp, error) {
	type status struct {
		Oplog struct {
			Earliest bson.Timestamp `bson:"earliestOptime"`
		}
	}
	type found struct {
		Cursor struct {
			Entries []struct{ TS bson.Timestamp } `bson:"firstBatch"`
		}
	}
	oldest, err := Ask[found](ctx, c, "local", bson.D{{Key: "find", Value: "oplog.rs"}, {Key: "limit", Value: 1},
		{Key: "projection", Value: bson.M{"ts": 1}}, {Key: "comment", Value: "tailrace oplog window"}})
	if err == nil && len(oldest.Cursor.Entries) > 0 {
		return oldest.Cursor.Entries[0].TS, nil
	}
	reply, err := Ask[status](ctx, c, "admin", bson.D{{Key: "serverStatus", Value: 1}, {Key: "oplog", Value: 1}})
	if err == nil && reply.Oplog.Earliest.IsZero() {
		err = errors.New("the server shows no oplog")
	}
	return reply.Oplog.Earliest, err
}
