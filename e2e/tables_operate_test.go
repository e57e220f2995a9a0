//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/e2e/harness"
	"tailrace/internal/broker"
	"tailrace/internal/registry"
)

// The fake registry refuses a version that is not compatible with every earlier one, and so would park the collection.
func TestSchemaOutlivesADropAResetAndAnImport(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	fake, _ := s.withRegistry()
	topic := s.NS("orders")
	s.Set("FORMAT=document", "ENCODING=avro", "AVRO_SCHEMA=infer", "KEY_ENCODING=avro", "METADATA_FIELDS=op,time,position,deleted")
	s.put("orders", bson.M{"_id": 1, "size": 1})
	expectColumn := func(name string) {
		t.Helper()
		s.exits(s.Command("verify", topic), 0)
		if versions := fake.Versions(topic + "-value"); !strings.Contains(versions[len(versions)-1].Text, name) {
			t.Fatalf("no version has %s: %v", name, versions)
		}
	}
	bridge := s.Run()
	expectColumn(`"size"`)
	early := s.Command("checkpoints", "export").Stdout

	s.do(`{"drop":"orders"}`)
	s.put("orders", bson.M{"_id": 2, "size": "large"})
	expectColumn("size__string")
	bridge.Stop()

	s.exits(s.Command("checkpoints", "reset"), 0)
	s.set("orders", 2, bson.M{"size": true})
	bridge = s.Run()
	expectColumn("size__boolean")
	bridge.Stop()

	importFrom := func(export string) {
		file := filepath.Join(t.TempDir(), "export.json")
		harness.Must(t, os.WriteFile(file, []byte(export), 0o600))
		s.exits(s.Command("checkpoints", "import", file), 0)
	}
	importFrom(early) // which takes no column away
	late := s.Command("checkpoints", "export").Stdout
	s.Set("CHECKPOINT_TOPIC=" + s.Name + ".other")
	importFrom(late)
	s.put("orders", bson.M{"_id": 3, "size": time.Now()})
	s.Run()
	expectColumn("size__date")

	audited := 0
	for _, record := range s.Reader(s.Name + ".audit").Read() {
		if record.Op() == "schema" && strings.Contains(string(record.Value), "size") {
			audited++
		}
	}
	if audited < 4 {
		t.Errorf("the audit topic has %d of 4 versions", audited)
	}
}

func TestCommandsWorkAcrossVersionsAndSayWhenTheRegistryIsDown(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	fake, _ := s.withRegistry()
	topic, began := s.NS("orders"), time.Now().Add(-time.Second)
	s.Set("FORMAT=document", "ENCODING=avro", "AVRO_SCHEMA=infer")
	s.placeOrders("orders", 0, 5)

	s.exits(s.Launch([]string{"ENCODING=connect", "SCHEMA_REGISTRY_URL"}, "preview", "-n", "1").Wait(), 0, `"payload":{"_id":0`)
	s.exits(s.Command("preview", "-n", "1"), 0, "base64")
	s.doctorFinds("mongodb schemas", "ok", "has 0")
	s.exits(s.Launch([]string{"SCHEMA_REGISTRY_AUTO_REGISTER=false"}, "doctor").Wait(), 1, "is not registered")
	_, err := fake.Register("taken-value", registry.Schema{Text: `"string"`})
	harness.Must(t, err)
	s.exits(s.Launch([]string{"TOPIC=taken"}, "doctor").Wait(), 1, "not compatible")
	if versions := fake.Versions(topic + "-value"); len(versions) > 0 {
		t.Fatalf("a command has registered %v", versions)
	}

	bridge := s.Run()
	s.Reader(topic).Await(5)
	fake.Down.Store(true)
	drift[0](s, "orders")
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "registry is unavailable")
	harness.Eventually(t, "status tells of the registry", func() error {
		if status := s.Command("status"); !strings.Contains(status.Stdout, "registry is unavailable") {
			return fmt.Errorf("it prints %s", status.Stdout)
		}
		return nil
	})
	fake.Down.Store(false)
	s.Reader(topic).Await(7)
	bridge.AwaitReady()
	s.doctorFinds("mongodb schemas", "ok", "has 1")
	s.exits(s.Command("replay", topic, "--from", began.Format(time.RFC3339), "--topic", topic+".again"), 0)
	if replayed, own := fake.Versions(topic+".again-value"), fake.Versions(topic+"-value"); len(replayed) != 1 || replayed[0].ID != own[1].ID {
		t.Errorf("the replay has the versions %v, and the bridge %v", replayed, own)
	}
	s.exits(s.Command("verify", topic), 0)

	// Both records have the first version. One document still fits that, and the other does not.
	bridge.Stop()
	s.set("orders", 3, bson.M{"note": "changed"})
	s.set("orders", 4, bson.M{"weight": "light"})
	s.exits(s.Command("verify", topic, "--json"), 1, `"stale":{"count":2,`)
}

func TestNoChangeOfASchemaIsLostAmongInstances(t *testing.T) {
	t.Parallel()
	const instances, changes = 3, 3
	s := newScene(t)
	newAdmin := func() *checkpoint.Admin {
		client, err := broker.New(broker.Settings{Brokers: s.Brokers, SASL: "off"}, "test")
		harness.Must(t, err)
		t.Cleanup(client.Close)
		return checkpoint.NewAdmin(client, s.CheckpointTopic, s.Name, "none")
	}
	harness.Must(t, newAdmin().Prepare(t.Context()))
	var running sync.WaitGroup
	for instance := range instances {
		admin := newAdmin()
		running.Go(func() {
			for change := range changes {
				column := fmt.Sprintf("[%d-%d]", instance, change)
				add := func(stored checkpoint.Schemas) (checkpoint.Schemas, error) {
					if schema := stored["shared"]; !strings.Contains(fmt.Sprint(schema.Versions), column) {
						return checkpoint.Schemas{"shared": schema.With(0, []byte("0"), []string{column})}, nil
					}
					return nil, nil
				}
				if err := broker.Retry(t.Context(), func() error { return admin.UpdateSchemas(t.Context(), add) }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	if state, err := newAdmin().Load(t.Context()); err != nil || len(state.Schemas["shared"].Versions) != instances*changes {
		t.Errorf("%v: %v", err, state.Schemas)
	}
}
