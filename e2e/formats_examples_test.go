//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// startExample builds one of the consumers in examples/, and runs it until the test ends.
func startExample(t *testing.T, name string, args ...string) *stack.Process {
	t.Helper()
	binary := filepath.Join(t.TempDir(), name)
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", binary, "tailrace/examples/"+name).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	consumer := &stack.Process{Command: append([]string{binary}, args...), LogFile: binary + ".log", OutFile: binary + ".out"}
	harness.Must(t, consumer.Launch())
	t.Cleanup(consumer.Kill)
	return consumer
}

func TestExampleConsumersReadTheirTopics(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Watch("service", "invalidator", "table")
	s.Run("TOPIC_PARTITIONS=1", "RULE_K_MATCH="+s.NS("invalidator"), "RULE_K_FORMAT=key", "RULE_D_MATCH="+s.NS("table"), "RULE_D_FORMAT=document")
	for _, collection := range []string{"service", "invalidator", "table"} {
		runCommands(s, `{"insert":"`+collection+`","documents":[{"_id":1},{"_id":2}]}`,
			`{"update":"`+collection+`","updates":[{"q":{"_id":2},"u":{"$set":{"n":1}}}]}`,
			`{"delete":"`+collection+`","deletes":[{"q":{"_id":1},"limit":1}]}`)
	}
	for _, r := range s.Reader(s.NS("service")).Await(4) {
		harness.Must(t, s.Kafka.ProduceSync(t.Context(), &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value, Headers: r.Headers}).FirstErr())
	}
	runCommands(s, `{"insert":"service","documents":[{"_id":3}]}`, `{"drop":"invalidator"}`)

	for example, want := range map[string]string{
		"service":     "insert {\"_id\":1}\ninsert {\"_id\":2}\nupdate {\"_id\":2}\ndelete {\"_id\":1}\ninsert {\"_id\":3}\n",
		"invalidator": "evict 1\nevict 2\nevict 2\nevict 1\nevict all of " + s.NS("invalidator") + "\n",
		"table":       "1 rows: [{\"_id\":2,\"n\":1}]\n",
	} {
		consumer := startExample(t, example, s.Brokers[0], s.NS(example))
		harness.Eventually(t, example+" prints "+want, func() error {
			if printed, _ := os.ReadFile(consumer.OutFile); !strings.HasSuffix(string(printed), want) {
				return fmt.Errorf("it printed %s%s", printed, consumer.Log())
			}
			return nil
		})
	}
}
