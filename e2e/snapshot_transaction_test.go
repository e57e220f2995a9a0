//go:build e2e

package e2e

import (
	"context"
	"errors"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// A transaction that spans shards takes effect at a time before that of its
// events. The test holds one between the two while a snapshot is read.
func TestDeltasConvergeOnARowThatIsAheadOfItsTransaction(t *testing.T) {
	t.Parallel()
	servers := harness.StartMongo(t, stack.MongoOptions{Shards: 2})
	m := newMirror(t, harness.OnMongo(servers.URI))
	m.Set("TOPIC_PARTITIONS=1")
	m.doIn("admin", `{"enableSharding":%q,"primaryShard":%q}`, m.DB.Name(), servers.Members[0].Set)
	documentCluster{scene: m.scene, servers: servers, admin: m.Mongo.Database("admin")}.shard()
	orders := snapshotFill(m.scene, "orders", 2, func(i int) bson.M { return bson.M{"_id": i, "k": 100 * i, "a": bson.M{}} })
	m.Run()
	applier := m.apply()
	m.equal(applier, "orders")

	coordinator := harness.Connect(t, servers.Members[0].URI()).Database("admin")
	holdCommits := func(mode string) {
		harness.Must(t, coordinator.RunCommand(t.Context(), bson.D{{Key: "configureFailPoint", Value: "hangBeforeWaitingForDecisionWriteConcern"}, {Key: "mode", Value: mode}}).Err())
	}
	awaitOperation := func(what string, filter bson.M) {
		harness.Eventually(t, what, func() error {
			var found []bson.Raw
			cursor, err := coordinator.Aggregate(t.Context(), []bson.M{{"$currentOp": bson.M{"idleSessions": true}}, {"$match": filter}})
			if err == nil {
				err = cursor.All(t.Context(), &found)
			}
			if err == nil && len(found) == 0 {
				err = errors.New("there is no such operation")
			}
			return err
		})
	}
	holdCommits("alwaysOn")
	var committing errgroup.Group
	committing.Go(func() error {
		return m.Mongo.UseSession(t.Context(), func(ctx context.Context) error {
			session := mongo.SessionFromContext(ctx)
			err := session.StartTransaction()
			for id := range 2 { // the second update does not fit the document that the third leaves
				for _, fields := range []bson.M{{"c": 1}, {"a.b": 1, "c": 2}, {"a": 5}}[:3-2*id] {
					_, failed := orders.UpdateOne(ctx, bson.M{"_id": id, "k": 100 * id}, bson.M{"$set": fields})
					err = errors.Join(err, failed)
				}
			}
			return errors.Join(err, session.CommitTransaction(ctx))
		})
	})
	awaitOperation("the transaction has its time", bson.M{"twoPhaseCommitCoordinator.decision": bson.M{"$exists": true}})
	m.put("later", bson.M{"_id": 1})
	m.expect(m.NS("later"), "insert 1")
	m.exits(m.Command("snapshot", m.NS("orders")), 0)
	awaitOperation("the snapshot waits for the transaction", bson.M{"prepareReadConflicts": bson.M{"$gt": 0}})
	holdCommits("off")
	harness.Must(t, committing.Wait())

	m.put("orders", bson.M{"_id": 2, "k": 2})
	applier.Until("the target has every change", func() error {
		m.neverParked(applier)
		if t.Failed() {
			t.FailNow()
		}
		return m.differs("orders")
	})
}
