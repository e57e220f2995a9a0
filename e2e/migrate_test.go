//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// connectorFile saves the body that creates a connector.
func connectorFile(s *harness.Scenario, name string, config map[string]string) string {
	body, err := json.Marshal(struct {
		Name   string            `json:"name"`
		Config map[string]string `json:"config"`
	}{name, config})
	harness.Must(s.T, err)
	file := filepath.Join(s.T.TempDir(), "connector.json")
	harness.Must(s.T, os.WriteFile(file, body, 0o600))
	return file
}

// migrated returns the settings that `tailrace migrate` prints, as a shell reads them.
func migrated(s *harness.Scenario, arguments ...string) (settings []string) {
	s.T.Helper()
	result := s.Command(append([]string{"migrate"}, arguments...)...)
	if result.Code != 0 {
		s.T.Fatalf("migrate ends with %d: %s", result.Code, result.Stderr)
	}
	shell := exec.Command("sh", "-c", "set -a\n"+result.Stdout+"env")
	shell.Env = []string{"PATH=" + os.Getenv("PATH")}
	environment, err := shell.Output()
	harness.Must(s.T, err)
	for line := range strings.Lines(string(environment)) {
		if setting, ours := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "TAILRACE_"); ours {
			settings = append(settings, setting)
		}
	}
	return settings
}

var keyNumber = regexp.MustCompile(`\d+`)

// holdsIDs waits until a topic has as many records as ids, and requires one for each.
func holdsIDs(s scene, topic string, want ...int) {
	s.t.Helper()
	var got []int
	for _, record := range s.Reader(topic).Await(len(want)) {
		var id int
		_, _ = fmt.Sscan(keyNumber.FindString(string(record.Key)), &id)
		got = append(got, id)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Fatalf("%s has the ids %v, not %v", topic, got, want)
	}
}

func debeziumOf(s scene, collections string) map[string]string {
	return map[string]string{
		"connector.class": "io.debezium.connector.mongodb.MongoDbConnector", "mongodb.connection.string": s.MongoURI,
		"topic.prefix": s.Name, "collection.include.list": s.NS(collections), "poll.interval.ms": "50",
		"capture.scope": "database", "capture.target": s.DB.Name(),
		"key.converter": stringConverter, "value.converter": jsonConverter, "value.converter.schemas.enable": "false",
		"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "-1",
	}
}

func TestSwitchWithLiveDebeziumLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	connect, err := stack.StartConnect(t.Context(), stack.ConnectOptions{Brokers: s.Brokers, Properties: map[string]string{
		"offset.storage.partitions": "5", "task.shutdown.graceful.timeout.ms": "60000", "offset.flush.timeout.ms": "60000"}})
	harness.Must(t, err)
	t.Cleanup(connect.Close)
	call := func(method, path, body string) {
		t.Helper()
		harness.Eventually(t, method+" "+path, func() error {
			_, err := connect.Call(t.Context(), method, "/connectors/"+s.Name+path, body)
			return err
		})
	}
	stop := func() { stopConnector(s, connect) }
	var written []int
	write := func() {
		written = append(written, len(written))
		s.put("orders", bson.M{"_id": len(written) - 1})
		s.put("users", bson.M{"_id": len(written) - 1})
	}
	arrived := func() {
		t.Helper()
		holdsIDs(s, s.Name+"."+s.NS("orders"), written...)
		holdsIDs(s, s.Name+"."+s.NS("users"), written...)
	}
	config := debeziumOf(s, "(orders|users)")
	file := connectorFile(s.Scenario, s.Name, config)
	goBack := func() {
		t.Helper()
		export := s.Command("checkpoints", "export", "--connect", file)
		s.exits(export, 0, `"resume_token"`)
		write()
		call(http.MethodPatch, "/offsets", export.Stdout)
		call(http.MethodPut, "/resume", "")
		write()
		arrived()
	}

	write()
	s.exits(s.Command("migrate", file, "--offsets-topic", connect.OffsetsTopic), 1, "no offset")
	harness.Must(t, connect.Put(t.Context(), s.Name, config))
	arrived()
	write()
	arrived()
	stop()
	write()
	settings := migrated(s.Scenario, file, "--offsets-topic", connect.OffsetsTopic)
	write()
	bridge := s.Run(settings...)
	write()
	arrived()
	s.exits(s.Command("checkpoints", "export", "--connect", file), 1, "is running")
	awaitAllPast(s, "unwatched")
	bridge.Stop()
	s.exits(s.Command("migrate", file, "--offsets-topic", connect.OffsetsTopic), 1, "later positions")
	goBack() // from two idle workers

	stop()
	write()
	bridge = s.Run(append(migrated(s.Scenario, connect.URL, s.Name, "--import"), "SCOPE=database")...)
	arrived()
	bridge.Stop()
	// From an event's own token, which an idle cursor on a busy server soon leaves behind.
	last := tokensOf(s, func() { s.put("users", bson.M{"_id": len(written)}) })[0]
	positions := regexp.MustCompile(`"position": "\w+"`).ReplaceAllString(s.Command("checkpoints", "export").Stdout, `"position": "`+last+`"`)
	edited := filepath.Join(t.TempDir(), "export.json")
	harness.Must(t, os.WriteFile(edited, []byte(positions), 0o600))
	s.exits(s.Command("checkpoints", "import", edited), 0)
	s.remove("users", len(written)) // Debezium now owes this delete and its tombstone, and not the insert
	export := s.Command("checkpoints", "export", "--connect", file)
	call(http.MethodPatch, "/offsets", export.Stdout)
	call(http.MethodPut, "/resume", "")
	holdsIDs(s, s.Name+"."+s.NS("users"), append(written, len(written), len(written))...)
}

// stopConnector returns once the scene's connector has stored the offset of its last record.
func stopConnector(s scene, connect *stack.Connect) {
	s.t.Helper()
	harness.Eventually(s.t, "the connector is told to stop", func() error {
		_, err := connect.Call(s.t.Context(), http.MethodPut, "/connectors/"+s.Name+"/stop", "")
		return err
	})
	harness.Eventually(s.t, "the task has ended", func() error {
		status, err := connect.Call(s.t.Context(), http.MethodGet, "/connectors/"+s.Name+"/status", "")
		if err != nil {
			return err
		}
		return lacks(status, `"STOPPED"`, `"tasks":[]`)
	})
}

// awaitAllPast waits until every worker's stored position is past a new write to a collection.
func awaitAllPast(s scene, collection string) {
	past := tokensOf(s, func() { s.put(collection, bson.M{}) })[0][:len("82")+16]
	harness.Eventually(s.t, "the workers have caught up", func() error {
		var export struct {
			Workers map[string]struct{ Position string }
		}
		harness.Must(s.t, json.Unmarshal([]byte(s.Command("checkpoints", "export").Stdout), &export))
		for name, worker := range export.Workers {
			if worker.Position < past {
				return fmt.Errorf("%s is at %s", name, worker.Position)
			}
		}
		return nil
	})
}

// tokensOf returns the tokens that a plain cursor, as the connectors open, gives
// the events of some writes.
func tokensOf(s scene, write func()) (tokens []string) {
	cursor, err := s.DB.Watch(s.t.Context(), mongo.Pipeline{})
	harness.Must(s.t, err)
	defer cursor.Close(s.t.Context())
	write()
	s.put("end", bson.M{})
	for cursor.Next(s.t.Context()) && cursor.Current.Lookup("ns", "coll").StringValue() != "end" {
		tokens = append(tokens, cursor.Current.Lookup("_id", "_data").StringValue())
	}
	harness.Must(s.t, cursor.Err())
	return tokens
}

// storeOffset writes an offset as a Connect worker does, and returns the topic. "" is a reset.
func storeOffset(s scene, partition, offset string) string {
	record := &kgo.Record{Topic: s.Name + ".offsets", Key: fmt.Appendf(nil, `[%q,%s]`, s.Name, partition)}
	if offset != "" {
		record.Value = []byte(offset)
	}
	if !slices.Contains(s.topicNames(), record.Topic) {
		s.CreateTopic(record.Topic, 5, "cleanup.policy=compact")
	}
	harness.Must(s.t, s.Kafka.ProduceSync(s.t.Context(), record).FirstErr())
	return record.Topic
}

// mongoKafkaOf returns the file and the source partition of a connector that copies and follows two collections.
func mongoKafkaOf(s scene) (file, partition string) {
	hosts := slices.Sorted(slices.Values(options.Client().ApplyURI(s.MongoURI).Hosts))
	return connectorFile(s.Scenario, s.Name, map[string]string{
		"connector.class": "com.mongodb.kafka.connect.MongoSourceConnector", "connection.uri": s.MongoURI, "database": s.DB.Name(),
		"pipeline":      `[{$match: {'ns.coll': /^(orders|users)$/, operationType: 'insert'}}]`,
		"startup.mode":  "copy_existing",
		"key.converter": stringConverter, "value.converter": stringConverter,
	}), fmt.Sprintf(`{"ns":"mongodb://%s/%s"}`, strings.Join(hosts, ","), s.DB.Name())
}

func TestSwitchFromMongoKafkaInsideATransactionLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	file, partition := mongoKafkaOf(s)
	s.put("orders", bson.M{"_id": 0})
	s.put("users", bson.M{"_id": 0})
	insert := func(collection string, id int) capturedWrite {
		return capturedWrite{DB: s.DB.Name(), Txn: new(1), Command: fmt.Appendf(nil, `{"insert":%q,"documents":[{"_id":%d}]}`, collection, id)}
	}
	tokens := tokensOf(s, func() {
		replay(s.Scenario, insert("orders", 1), insert("users", 1), insert("orders", 2), insert("users", 2))
	})
	offset := func(token string) string { return fmt.Sprintf(`{"_id":"{\"_data\": \"%s\"}"}`, token) }
	storeOffset(s, partition, offset(tokens[0]))
	topic := storeOffset(s, partition, "")
	result := s.Command("migrate", file, "--offsets-topic", topic)
	if s.exits(result, 1, "no offset"); result.Stdout != "" {
		t.Fatal("settings are printed without a position")
	}
	s.exits(s.Command("migrate", file, "--offsets-topic", topic+".mistyped"), 1, topic+".mistyped")

	storeOffset(s, partition, offset(tokens[1]))
	bridge := s.Run(migrated(s.Scenario, file, "--offsets-topic", topic)...)
	s.do(`{"drop":"users"}`) // which the pipeline hid from the connector
	s.put("users", bson.M{"_id": 3})
	s.put("orders", bson.M{"_id": 3})
	holdsIDs(s, s.NS("orders"), 2, 3)
	holdsIDs(s, s.NS("users"), 2, 3)
	awaitAllPast(s, "unwatched")
	bridge.Stop()

	// The way back, with a cursor that resumes as the connector's does.
	export := s.Command("checkpoints", "export", "--connect", file)
	s.exits(export, 0, partition)
	var body struct {
		Offsets []struct{ Offset map[string]string }
	}
	var token bson.Raw
	harness.Must(t, json.Unmarshal([]byte(export.Stdout), &body))
	harness.Must(t, bson.UnmarshalExtJSON([]byte(body.Offsets[0].Offset["_id"]), false, &token))
	s.put("orders", bson.M{"_id": 4})
	cursor, err := s.DB.Watch(t.Context(), mongo.Pipeline{{{Key: "$match", Value: bson.M{"ns.coll": bson.M{"$in": []string{"orders", "users"}}}}}}, options.ChangeStream().SetStartAfter(token))
	harness.Must(t, err)
	defer cursor.Close(t.Context())
	if !cursor.Next(t.Context()) || cursor.Current.Lookup("documentKey", "_id").Int32() != 4 {
		t.Fatalf("the connector would go on with %s, %v", cursor.Current, cursor.Err())
	}
}

func TestUnfinishedSnapshotOfTheConnectorIsMadeAgain(t *testing.T) {
	t.Parallel()
	t.Run("mongo-kafka", func(t *testing.T) {
		t.Parallel()
		s := newScene(t)
		file, partition := mongoKafkaOf(s)
		s.put("orders", bson.M{"_id": 1})
		s.put("orders", bson.M{"_id": 2})
		topic := storeOffset(s, partition, `{"_id":"{\"_id\": 1, \"copyingData\": true}","copy":"true"}`)
		s.Run(migrated(s.Scenario, file, "--offsets-topic", topic)...)
		holdsIDs(s, s.NS("orders"), 1, 2)
	})
	t.Run("debezium", func(t *testing.T) {
		t.Parallel()
		s := newScene(t)
		s.put("orders", bson.M{"_id": 1})
		token := tokensOf(s, func() { s.put("orders", bson.M{"_id": 2}) })[0]
		s.remove("orders", 2) // after Debezium may have copied it
		topic := storeOffset(s, `{"server_id":"`+s.Name+`"}`, `{"sec":-1,"ord":-1,"resume_token":"`+token+`","initsync":true}`)
		s.exits(s.Command("migrate", connectorFile(s.Scenario, s.Name, debeziumOf(s, "Orders")), "--offsets-topic", topic), 1, s.NS("orders"), "letter case")
		s.Run(migrated(s.Scenario, connectorFile(s.Scenario, s.Name, debeziumOf(s, "orders")), "--offsets-topic", topic)...)
		s.Reader(s.Name+"."+s.NS("orders")).Until("1 is copied and 2 is gone", func(records []harness.Record) error {
			live := map[string]bool{}
			for _, record := range records {
				live[string(record.Key)] = record.Value != nil
			}
			if !maps.Equal(live, map[string]bool{"Struct{id=1}": true, "Struct{id=2}": false}) {
				return fmt.Errorf("the keys are %v", live)
			}
			return nil
		})
	})
}

func TestRefusedConnectorPrintsNoSettings(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	config := debeziumOf(s, "orders")
	s.exits(s.Launch([]string{"NAME", "WATCH"}, "migrate", connectorFile(s.Scenario, "app", config)).Wait(), 0, "TAILRACE_NAME='app'", "no longer matter", "poll.interval.ms")
	config["json.serialization.mode"], config["snapshot.mode"] = "relaxed", "custom"
	result := s.Command("migrate", connectorFile(s.Scenario, "app", config))
	if s.exits(result, 2, "json.serialization.mode", "snapshot.mode"); result.Stdout != "" {
		t.Errorf("it prints %s", result.Stdout)
	}
}
