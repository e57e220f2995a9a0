//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestBadSettingsExitTwoAndStoreNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	for setting, texts := range map[string][]string{
		"NAME":               {"TAILRACE_NAME", "required"},
		"WATCH=orders":       {"TAILRACE_WATCH", "shop.*"},
		"COMPRESION=lz4":     {"TAILRACE_COMPRESION", "COMPRESSION"},
		"COMPRESSION=brotli": {"TAILRACE_COMPRESSION", "lz4, snappy, zstd, gzip, none"},
		"MONGO_URI=mongodb://app:hunter2%@127.0.0.1":  {"TAILRACE_MONGO_URI", "percent-encode"},
		`PIPELINE=[{"$group":{"_id":1}}]`:             {"TAILRACE_PIPELINE", "$group"},
		`PIPELINE=[{"$match":{"a":{"$nonsense":1}}}]`: {"TAILRACE_PIPELINE", "$nonsense"},
		`PIPELINE=[{"$project":{"_id":0}}]`:           {"TAILRACE_PIPELINE", "event's _id"},
		`PIPELINE=[{"$project":{"fullDocument":1}}]`:  {"TAILRACE_PIPELINE", "event's documentKey"},
		`PIPELINE=[{"$replaceWith":"$fullDocument"}]`: {"TAILRACE_PIPELINE", "event's documentKey"},
		"TOPIC=" + s.CheckpointTopic:                  {"TAILRACE_TOPIC", "own topic"},
		"RULE_PII_MATCH=elsewhere.users":              {"TAILRACE_RULE_PII_MATCH", "nothing that is watched"},
	} {
		result := s.Launch([]string{setting}, "run").Wait()
		if s.exits(result, 2, texts...); strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("the password is printed: %s", result.Stderr)
		}
	}
	if topics := s.topicNames(); len(topics) > 0 {
		t.Errorf("a refused start created %q", topics)
	}
	s.exits(s.Command("--help"), 0, "run", "preview", "checkpoints")
	s.exits(s.Command("--version"), 0, "tailrace version")
	s.exits(s.Command("rnu"), 2, "run")
}

func TestStandaloneIsRefusedAndAServerThatIsDownIsAwaited(t *testing.T) {
	t.Parallel()
	standalone := harness.StartMongo(t, stack.MongoOptions{Standalone: true})
	s := newScene(t)
	server := standalone.Members[0]
	server.Kill()
	bridge := s.Start("MONGO_URI=" + standalone.URI)
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "reach MongoDB", "connection refused")
	bridge.AwaitLog("reach MongoDB", "connection refused")
	harness.Must(t, server.Start(t.Context()))
	s.exits(bridge.Wait(), 2, "standalone", "--replSet", "rs.initiate()")
}

func TestKafkaThatIsDownAtTheStartIsAwaited(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	proxy := s.Proxy()
	proxy.Cut()
	bridge := s.Start()
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, proxy.Brokers[0])
	bridge.AwaitLog(`"level":"WARN"`, proxy.Brokers[0])
	proxy.Heal()
	bridge.AwaitReady()
	bridge.Stop()
}
