//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// documentCluster is a scenario in the document format on two shards.
type documentCluster struct {
	scene
	servers *stack.Mongo
	admin   *mongo.Database
	orders  *mongo.Collection
}

func newDocumentCluster(t *testing.T, settings ...string) documentCluster {
	servers := harness.SharedSharded(t)
	s := newScene(t, harness.OnMongo(servers.URI))
	s.Set(append(settings, "FORMAT=document")...)
	c := documentCluster{s, servers, s.Mongo.Database("admin"), s.DB.Collection("orders")}
	t.Cleanup(func() {
		for _, shard := range servers.Members {
			if !shard.Running() {
				t.Errorf("%s has ended (%s):\n%s", shard.Set, shard.State(), shard.LogTail(60))
			}
		}
	})
	// Another test's migration can spoil the session of a retryable write that spans shards.
	plain, err := url.Parse(servers.URI)
	harness.Must(t, err)
	query := plain.Query()
	query.Set("retryWrites", "false")
	plain.Path, plain.RawQuery = "/", query.Encode()
	c.DB = harness.Connect(t, plain.String()).Database(s.DB.Name())
	c.doIn("admin", `{"enableSharding":%q,"primaryShard":%q}`, s.DB.Name(), servers.Members[0].Set)
	return c
}

// shard puts the orders whose k is below 100 on one shard, and the rest on the other.
func (c documentCluster) shard() {
	c.do(`{"createIndexes":"orders","indexes":[{"key":{"k":1},"name":"k","collation":{"locale":"simple"}}]}`)
	c.doIn("admin", `{"shardCollection":%q,"key":{"k":1},"collation":{"locale":"simple"}}`, c.NS("orders"))
	c.doIn("admin", `{"split":%q,"middle":{"k":100}}`, c.NS("orders"))
	// A shard takes part in one migration at a time, and other tests have theirs.
	harness.Eventually(c.T, "the chunk has moved", func() error {
		return c.admin.RunCommand(c.T.Context(), bson.D{{Key: "moveChunk", Value: c.NS("orders")},
			{Key: "find", Value: bson.M{"k": 100}}, {Key: "to", Value: c.servers.Members[1].Set}}).Err()
	})
}

// A cluster reshards one collection at a time, and MongoDB 6.0 goes on refusing one that came too early.
var resharding sync.Mutex

// reshard returns cluster times from all through the operation.
func (c documentCluster) reshard() (times []bson.Timestamp) {
	resharding.Lock()
	defer resharding.Unlock()
	// The server gives up after 5 s of blocked writes, which a busy machine can take.
	_, err := c.servers.Config.Admin(c.T.Context(), bson.D{{Key: "setParameter", Value: 1},
		{Key: "reshardingMinimumOperationDurationMillis", Value: 0}, {Key: "reshardingCriticalSectionTimeoutMillis", Value: 60_000}})
	harness.Must(c.T, err)
	ctx, done := context.WithCancel(c.T.Context())
	var sampling sync.WaitGroup
	defer done()
	sampling.Go(func() {
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
			var reply struct {
				Time bson.Timestamp `bson:"operationTime"`
			}
			if c.admin.RunCommand(ctx, bson.M{"ping": 1}).Decode(&reply) == nil {
				times = append(times, reply.Time)
			}
		}
	})
	harness.Eventually(c.T, "the collection is resharded", func() error {
		return c.admin.RunCommand(c.T.Context(), bson.D{{Key: "reshardCollection", Value: c.NS("orders")},
			{Key: "key", Value: bson.M{"n": 1}}, {Key: "numInitialChunks", Value: 1}}).Err()
	})
	done()
	sampling.Wait()
	return times
}

// wantWholeOrNoSnapshots reads as a copy would whose stream stands at each of these times.
func (c documentCluster) wantWholeOrNoSnapshots(times []bson.Timestamp, documents int) {
	client, err := mongodb.Connect(mongodb.Settings{URI: setting.Secret(c.MongoURI)}, "test")
	harness.Must(c.T, err)
	defer client.Close()
	harness.Must(c.T, client.Inspect(c.T.Context()))
	for _, at := range times {
		scan := source.Scan{Reader: source.NewReader(client, "test"), Ranges: []source.Range{{}}, Rows: 2 * documents,
			Shape: source.Shape{Namespace: change.Namespace{Database: c.DB.Name(), Collection: "orders"}}}
		pages, err := scan.Next(c.T.Context(), at)
		if errors.Is(err, source.ErrNoSnapshot) {
			continue
		}
		if harness.Must(c.T, err); len(pages[0].Documents) != documents {
			c.T.Fatalf("at %v a copy sees %d of %d documents", at, len(pages[0].Documents), documents)
		}
	}
}

func (c documentCluster) fill() {
	snapshotFill(c.scene, "orders", 200, func(i int) bson.M { return bson.M{"_id": i, "k": i, "n": i} })
}

func (c documentCluster) change(ctx context.Context, id, k int, fields bson.M) error {
	result, err := c.orders.UpdateOne(ctx, bson.M{"_id": id, "k": k}, bson.M{"$set": fields})
	if err == nil && result.MatchedCount != 1 {
		return fmt.Errorf("no order has the _id %d and the k %d", id, k)
	}
	return err
}

// changeShardKeys does so inside a shard, across shards, and in a transaction whose events end in the delete.
func (c documentCluster) changeShardKeys() {
	ctx := c.T.Context()
	harness.Must(c.T, c.change(ctx, 1, 1, bson.M{"k": 51}))
	_, err := c.orders.ReplaceOne(ctx, bson.M{"_id": 6, "k": 6}, bson.M{"k": 56, "n": 6})
	harness.Must(c.T, err)
	harness.Must(c.T, c.change(ctx, 2, 2, bson.M{"k": 152}))
	harness.Must(c.T, c.Mongo.UseSession(ctx, func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
			if err := c.change(ctx, 3, 3, bson.M{"touched": true}); err != nil {
				return nil, err
			}
			return nil, c.change(ctx, 3, 3, bson.M{"k": 153})
		})
		return err
	}))
	c.do(`{"delete":"orders","deletes":[{"q":{"_id":4,"k":4},"limit":1},{"q":{"_id":104,"k":104},"limit":1}]}`)
}

func (c documentCluster) check() []harness.Record {
	c.T.Helper()
	return c.CheckFolded(c.NS("orders"), c.orders, harness.Once)
}

func TestDocumentsFollowShardingMovesAndResharding(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"id", "document-key"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			c := newDocumentCluster(t, "KEY="+key)
			c.fill()
			c.Run()
			c.check()
			// MongoDB 5.0 has no event for a new shard key, so keys that hold it must be copied on request.
			rekey := func() {
				if key == "document-key" && c.major() < 6 {
					snapshotCommand(c.scene, nil, "snapshot --wait "+c.NS("orders"), 0)
				}
			}
			c.shard()
			rekey()
			snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0) // it waits for the copy, which would fix what the stream gets wrong
			c.changeShardKeys()
			c.check()
			snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0, "198 documents")
			c.wantWholeOrNoSnapshots(c.reshard(), 198)
			rekey()
			c.do(`{"update":"orders","updates":[{"q":{"_id":5,"n":5},"u":{"$set":{"k":0}}}]}`)

			for _, record := range harness.Latest(c.check()) {
				if id := record.Field("_id"); key == "id" && record.Value != nil && string(record.Key) != fmt.Sprintf(`{"_id":%d}`, id.AsInt64()) {
					t.Fatalf("%v is the record of document %s", record, id)
				}
			}
			// This holds the topic's keys to those that the documents have now.
			snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0, "198 documents")
		})
	}
}

func TestDocumentThatMovesOutOfThePipelinesMatchIsTombstoned(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, `PIPELINE=[{"$match":{"documentKey.k":{"$lt":100}}}]`)
	c.shard()
	c.fill()
	c.Run().AwaitLog(`"copied"`)
	harness.Must(t, c.change(t.Context(), 2, 2, bson.M{"k": 152}))
	snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0, "99 documents")
	if latest := harness.Latest(c.Reader(c.NS("orders")).Read())[`{"_id":2}`]; latest.Value != nil {
		t.Fatalf("%v comes last", latest)
	}
}

func TestDuplicateIDsOnTwoShardsAreNeverMerged(t *testing.T) {
	t.Parallel()
	const duplicate = `{"insert":"orders","documents":[{"_id":7,"k":107}]}`
	for name, inCopy := range map[string]bool{"in the copy": true, "in the stream": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newDocumentCluster(t)
			c.shard()
			c.fill()
			if inCopy { // the first page ends between the two
				c.do(duplicate)
			}
			bridge := c.Start()
			if !inCopy {
				bridge.AwaitLog(`"copied"`)
				c.do(duplicate)
			}
			stopWhenParked(bridge, "the _id 7", "KEY=document-key", "tailrace snapshot")

			// The remedy that the message names is all that it takes.
			c.Set("KEY=document-key")
			c.Run()
			snapshotCommand(c.scene, nil, "snapshot --wait "+c.NS("orders"), 0)
			harness.Must(t, c.change(t.Context(), 1, 1, bson.M{"touched": true}))
			c.check()
			snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0, "201 documents")
		})
	}
}

func TestDuplicateIDsDoNotParkAFormatWhoseKeysTellThemApart(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t)
	c.Set("FORMAT=mongo-kafka", "MONGO_KAFKA_PUBLISH=document", "TOPIC_PARTITIONS=1")
	c.shard()
	c.do(`{"insert":"orders","documents":[{"_id":1,"k":1},{"_id":1,"k":101},{"_id":2,"k":2},{"_id":3,"k":3}]}`)
	c.Run().AwaitLog(`"copied"`)
	c.do(`{"insert":"orders","documents":[{"_id":2,"k":102}]}`)
	harness.Must(t, c.change(t.Context(), 3, 3, bson.M{"k": 4})) // after which no document has the event's key
	keys, moved := map[string]bool{}, false
	for _, record := range c.Reader(c.NS("orders")).Await(6) {
		keys[string(record.Key)], moved = true, moved || bytes.Contains(record.Value, []byte("4"))
	}
	if len(keys) != 5 || !moved {
		t.Errorf("the keys are %v; the changed shard key is published: %t", keys, moved)
	}
}

func TestShardKeyChangeReachesTheTopicUnderAPipeline(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"id", "document-key"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			c := newDocumentCluster(t, "KEY="+key, `PIPELINE={"$unset":"fullDocument.secret"}`) // which leaves lookups to the server
			c.shard()
			c.fill()
			c.Run().AwaitLog(`"copied"`)
			c.changeShardKeys()
			c.check()
			snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0, "198 documents")
		})
	}
}

func TestShardedSnapshotIsLinearAndKeepsIDsThatACollationHoldsEqual(t *testing.T) {
	t.Parallel()
	const count = 600
	c := newDocumentCluster(t, "SNAPSHOT=only", "SNAPSHOT_RATE=510") // pages of 51 end between two such ids
	c.do(`{"create":"orders","collation":{"locale":"en","strength":2}}`)
	c.shard()
	snapshotFill(c.scene, "orders", count, func(i int) bson.M {
		return bson.M{"_id": fmt.Sprintf("%c%03d", "aA"[i%2], i/2), "k": i % 2 * 100}
	})
	var shards []*mongo.Database
	for _, member := range c.servers.Members {
		shard := harness.Connect(t, member.URI()).Database(c.DB.Name())
		harness.Must(t, shard.RunCommand(t.Context(), bson.M{"profile": 2}).Err())
		shards = append(shards, shard)
	}
	snapshotCommand(c.scene, nil, "run", 0)
	snapshotWantRows(t, c.check(), count)
	for _, shard := range shards { // each offers a whole page, of which mongos takes a part
		if pages, examined := snapshotWork(c.scene, shard, "orders"); pages < 10 || examined > 3*count/2 {
			t.Errorf("a shard examined %d entries for %d documents in %d queries", examined, count, pages)
		}
	}
}
