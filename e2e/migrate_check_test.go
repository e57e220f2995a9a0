//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func with(config map[string]string, options ...string) map[string]string {
	config = maps.Clone(config)
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		config[name] = value
	}
	return config
}

func TestCheckFindsWhetherALiveDebeziumPublishesTheSame(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.WithoutRace())
	worker := map[string]string{"key.converter": stringConverter, "value.converter": jsonConverter, "value.converter.schemas.enable": "false",
		"task.shutdown.graceful.timeout.ms": "60000", "offset.flush.timeout.ms": "60000"}
	connect, err := stack.StartConnect(t.Context(), stack.ConnectOptions{Brokers: s.Brokers, Properties: worker})
	harness.Must(t, err)
	t.Cleanup(connect.Close)
	workerFile := filepath.Join(t.TempDir(), "worker.json")
	text, _ := json.Marshal(with(worker, "offset.storage.topic="+connect.OffsetsTopic))
	harness.Must(t, os.WriteFile(workerFile, text, 0o600))

	// Each of these options looks as if it changed the records, and Debezium shows that none does.
	envelope := with(debeziumOf(s, "orders"), "value.converter.schemas.enable=true", "skip.messages.without.change=true", "field.exclude.list=*.orders.hidden",
		"mongodb.name=old", "collection.blacklist="+s.NS("orders"), "heartbeat.interval.ms=200", "heartbeat.topics.prefix=beats")
	delete(envelope, "key.converter")
	delete(envelope, "value.converter")
	unwrapped := with(debeziumOf(s, "orders"), "topic.prefix="+s.Name+"flat", "transforms=t", unwrapTransform, "transforms.t.add.fields=op,ts_ms:processed,source.ts_ms",
		"transforms.t.add.headers=ts_ms", "transforms.t.delete.handling.mode=rewrite", "transforms.t.drop.tombstones=false")
	topic, flat := s.Name+"."+s.NS("orders"), s.Name+"flat."+s.NS("orders")
	arrived := func(records, flatRecords int) time.Time {
		s.Reader(flat).Await(flatRecords)
		s.Reader(topic).Await(records)
		return time.Now()
	}
	s.put("orders", bson.M{"_id": 0})
	harness.Must(t, connect.Put(t.Context(), s.Name, envelope))
	harness.Must(t, connect.Put(t.Context(), s.Name+"flat", unwrapped))
	time.Sleep(time.Until(arrived(1, 1).Truncate(time.Second).Add(time.Second))) // a change of that second could be in the snapshot
	s.Reader("__debezium-heartbeat." + s.Name).Await(1)

	for id := 1; id <= 3; id++ {
		s.put("orders", bson.M{"_id": id, "n": 0})
	}
	s.set("orders", 1, bson.M{"n": 1})
	s.set("orders", 2, bson.M{"n": 1})
	arrived(6, 6)
	s.set("orders", 1, bson.M{"n": 2}) // which the replay's lookup for the earlier update finds
	s.remove("orders", 2)              // and here it finds nothing
	arrived(9, 8)
	s.set("orders", 3, bson.M{"hidden": 1})
	s.put("orders", bson.M{"_id": 4})
	arrived(11, 10)

	topicsBefore := s.topicNames()
	file := func(config map[string]string, options ...string) []string {
		return []string{connectorFile(s.Scenario, s.Name, with(config, options...)), "--worker", workerFile}
	}
	cases := []struct {
		connector []string
		code      int
		texts     []string
	}{
		{[]string{connect.URL, s.Name, "--worker", workerFile}, 0, []string{"Equal to the connector's: 8 records", "2 records whose documents have changed", "1 record from before"}},
		{[]string{connect.URL, s.Name + "flat"}, 0, []string{"Equal to the connector's: 7 records"}},
		{[]string{connect.URL, s.Name}, 1, []string{"differs in its key", "connector: Struct{id=", `tailrace:  {"schema":`}},
		{file(envelope, "field.renames=*.orders.n:m"), 1, []string{topic, "differs in its value", `1,\"n\": 0`, `1,\"m\": 0`}},
		{file(envelope, "skipped.operations=d"), 1, []string{"has published a record that Tailrace would not", "Struct{id=2}"}},
		{append(file(unwrapped), "--connector-version", "3.1"), 1, []string{"differs in its value", "__deleted"}},
		{file(envelope, "topic.prefix="+s.Name+"other"), 1, []string{"that topic " + s.Name + "other." + s.NS("orders") + " lacks"}},
	}
	var runs []*harness.Bridge
	for _, c := range cases {
		runs = append(runs, s.Launch(nil, slices.Concat([]string{"migrate", "--check", "--since", "5m"}, c.connector)...))
	}
	for i, c := range cases {
		s.exits(runs[i].Wait(), c.code, c.texts...)
	}

	s.exits(s.Command("migrate", connect.URL, s.Name, "--import"), 1, "is RUNNING", "stop it")
	s.exits(s.Command("migrate", connect.URL, "nobody"), 2, "404")
	if after := s.topicNames(); !slices.Equal(topicsBefore, after) {
		t.Errorf("the topics were %v, and are %v", topicsBefore, after)
	}
	stopConnector(s, connect)
	s.exits(s.Command("migrate", connect.URL, s.Name, "--import"), 1, "the last record of topic "+topic, "key that is plain text", "--worker")
	s.exits(s.Command("migrate", connect.URL, s.Name, "--import", "--worker", workerFile), 0, "Imported the position", "TAILRACE_COMPRESSION='none'")
	s.exits(s.Command(slices.Concat([]string{"migrate", "--import", "--yaml"}, file(envelope))...), 0, "Imported the position", "value_converter: json\n")
}
