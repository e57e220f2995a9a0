//go:build e2e

package e2e

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/internal/registry"
)

func TestAvroConverterKeepsTheKeysIDAndLosesNothingToTheRegistry(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	fake, _ := s.withRegistry()
	topic := s.Name + "." + s.NS("orders")
	s.Set("FORMAT=debezium", "DEBEZIUM_TRANSFORM=unwrap", "DEBEZIUM_SCHEMA_NAMES=avro", "KEY_CONVERTER=avro", "VALUE_CONVERTER=avro",
		"HEARTBEAT_INTERVAL=200ms", "TRANSACTION_TOPIC={name}.transaction", "DEAD_LETTER_TOPIC={name}.dead", "TOPIC_PARTITIONS=1")
	expect := func(data []byte, want string) {
		t.Helper()
		version, _ := fake.ByID(binary.BigEndian.Uint32(data[1:]))
		schema, err := avro.ParseWithCache(version.Text, "", new(avro.SchemaCache))
		harness.Must(t, err)
		if got := fmt.Sprint(avro.NewReader(nil, 0).Reset(data[5:]).ReadNext(schema)); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
	s.put("orders", bson.M{"_id": 1, "city": "Oslo"})

	s.exits(s.Command("preview", "-n", "1"), 0)
	s.doctorFinds("mongodb schemas", "ok", "0 are registered", "2 would start a subject")
	_, err := fake.Register("taken-value", registry.Schema{Text: `"boolean"`})
	harness.Must(t, err)
	s.exits(s.Launch([]string{"TOPIC=taken"}, "doctor").Wait(), 1, "not compatible")
	if versions := fake.Versions(topic + "-key"); len(versions) > 0 {
		t.Fatalf("a command has registered %v", versions)
	}

	bridge := s.Run()
	first := s.Reader(topic).Await(1)[0]
	expect(first.Value, "Oslo")
	expect(s.Reader("__debezium-heartbeat." + s.Name).Await(1)[0].Key, s.Name)
	s.doctorFinds("mongodb schemas", "ok", "2 are registered")

	fake.Down.Store(true)
	s.transact(`{"insert":"orders","documents":[{"_id":2,"note":"waits"}]}`)
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "registry is unavailable")
	fake.Down.Store(false)
	second := s.Reader(topic).Await(2)[1]
	expect(second.Value, "waits")
	expect(s.Reader(s.Name + ".transaction").Await(2)[1].Value, "status:END")
	if string(first.Key[:5]) != string(second.Key[:5]) {
		t.Errorf("the keys %q and %q have two ids", first.Key, second.Key)
	}

	s.put("orders", bson.M{"_id": 3, "no-name": true})
	s.put("orders", bson.M{"_id": 4, "city": true})
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "compatible")
	if dead := s.Reader(s.Name + ".dead").Await(1); len(dead) != 1 {
		t.Errorf("there are %d dead letters, and only the illegal name should have one", len(dead))
	}
}
