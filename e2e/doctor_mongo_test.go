//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestDoctorFindsMissingCollectionsViewsAndManyCursors(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.doctorFinds("mongodb collections", "warning", s.NS("orders"), "spelling")
	s.do(`{"create":"recent","viewOn":"orders","pipeline":[]}`)
	s.Watch("recent")
	s.doctorFinds("mongodb collections", "fault", "is a view")
	s.Watch(strings.Split("abcdefghijkl", "")...)
	s.doctorFinds("mongodb cursors", "ok", "1 change stream")
	s.Set("SCOPE=collection")
	s.doctorFinds("mongodb cursors", "warning", "12 change streams", "TAILRACE_SCOPE=database")
}

func TestDoctorRefusesAStandalone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("MONGO_URI=" + harness.StartMongo(t, stack.MongoOptions{Standalone: true}).URI)
	s.doctorFinds("mongodb topology", "fault", "standalone", "rs.initiate()")
}

func TestDoctorChecksPrivilegesImagesAndTheOplog(t *testing.T) {
	t.Parallel()
	server := harness.StartMongo(t, stack.MongoOptions{Auth: true, TinyOplog: true})

	t.Run("Privileges", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(server.URI))
		s.put("orders", bson.M{})
		s.doIn("admin", `{"createRole":"one","roles":[],"privileges":[{"resource":{"db":%q,"collection":"orders"},"actions":["find","changeStream"]}]}`, s.DB.Name())
		s.doIn("admin", `{"createUser":"bridge","pwd":"hunter2","roles":["one"]}`)
		s.Set("MONGO_URI=" + server.URIAs("bridge", "hunter3"))
		s.doctorFinds("mongodb connection", "fault", "authSource")
		s.Set("MONGO_URI=" + server.URIAs("bridge", "hunter2"))
		if d := s.doctorFinds("mongodb privileges", "ok"); d.Faults > 0 {
			t.Errorf("the least privileges are a fault: %+v", d)
		}
		s.doctorFinds("mongodb oplog", "unchecked", "serverStatus")
		s.Watch("orders", "users")
		s.doctorFinds("mongodb privileges", "fault", `collection: "users"}, actions: ["find", "changeStream"]`, `grantRolesToUser("bridge"`)
	})

	t.Run("Images", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(server.URI))
		s.put("orders", bson.M{})
		if s.Set("BEFORE=required"); s.major() < 6 {
			s.doctorFinds("mongodb collections", "fault", "6.0")
			return
		}
		s.doctorFinds("mongodb images", "fault", `collMod: "orders"`)
		s.Set("BEFORE=when-available")
		s.doctorFinds("mongodb images", "warning", `collMod: "orders"`)
		s.do(`{"collMod":"orders","changeStreamPreAndPostImages":{"enabled":true}}`)
		s.doctorFinds("mongodb images", "ok", "they are on")
		s.doctorFinds("mongodb images", "ok", "as long as the oplog")
		s.doIn("admin", `{"setClusterParameter":{"changeStreamOptions":{"preAndPostImages":{"expireAfterSeconds":60}}}}`)
		s.doctorFinds("mongodb images", "warning", "expire after 1m", "setClusterParameter")
	})

	t.Run("Oplog", func(t *testing.T) {
		s := newScene(t, harness.OnMongo(server.URI))
		s.Set("START_AT=" + time.Now().Add(-time.Hour).Format(time.RFC3339))
		s.doctorFinds("mongodb oplog", "fault", "TAILRACE_START_AT")
		s.Set("START_AT")
		s.put("orders", bson.M{})
		s.Run().Stop()
		s.wrapOplog("noisy")
		s.doctorFinds("mongodb oplog", "fault", s.NS("orders"), "TAILRACE_ON_HISTORY_LOST=snapshot")
		s.doctorFinds("mongodb oplog", "warning", "replSetResizeOplog")
		s.Set("ON_HISTORY_LOST=snapshot")
		s.doctorFinds("mongodb oplog", "warning", s.NS("orders"), "takes a new snapshot")
	})
}

func TestDoctorChecksAShardedCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.StartMongo(t, stack.MongoOptions{Shards: 1})
	s := newScene(t, harness.OnMongo(cluster.URI))
	s.doIn("admin", `{"enableSharding":%q}`, s.DB.Name())
	s.doIn("admin", `{"shardCollection":%q,"key":{"region":1}}`, s.NS("orders"))
	d := s.doctorFinds("mongodb idle shards", "ok")
	harness.Must(t, d.has("mongodb shard keys", "warning", s.NS("orders"), "TAILRACE_KEY=document-key"))
	harness.Must(t, d.has("mongodb oplog", "unchecked", "on each shard"))

	for _, server := range []*stack.MongoServer{cluster.Members[0], cluster.Config} {
		_, err := server.Admin(t.Context(), bson.D{{Key: "setParameter", Value: 1}, {Key: "writePeriodicNoops", Value: false}})
		harness.Must(t, err)
	}
	s.Set("KEY=document-key")
	harness.Must(t, s.doctorFinds("mongodb idle shards", "warning", "periodicNoopIntervalSecs=1").has("mongodb shard keys", "ok"))

	s.Set("MONGO_URI=" + cluster.Members[0].URI())
	s.doctorFinds("mongodb topology", "fault", "through mongos")
}
