package harness

import (
	"context"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"tailrace/e2e/stack"
)

// atExit holds what Main runs after the last test.
var atExit struct {
	sync.Mutex
	actions []func()
}

func onExit(action func()) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.actions = append(atExit.actions, action)
}

// Main runs the tests and then ends the shared servers.
func Main(m *testing.M) {
	m.Run()
	for _, action := range atExit.actions {
		action()
	}
}

var (
	sharedMongo = sync.OnceValues(func() (string, error) {
		if uri := os.Getenv(stack.MongoVariable); uri != "" {
			return uri, nil
		}
		mongo, err := startShared(stack.MongoOptions{})
		if err != nil {
			return "", err
		}
		return mongo.URI, nil
	})
	sharedSharded = sync.OnceValues(func() (*stack.Mongo, error) { return startShared(stack.MongoOptions{Shards: 2}) })
	sharedBrokers = sync.OnceValues(func() ([]string, error) {
		if brokers := os.Getenv(stack.KafkaVariable); brokers != "" {
			return strings.Split(brokers, ","), nil
		}
		kafka, err := stack.StartKafka(context.Background(), stack.KafkaOptions{})
		if err != nil {
			return nil, err
		}
		onExit(kafka.Close)
		return kafka.Brokers(), nil
	})
	plainBinary = sync.OnceValues(func() (string, error) { return build() })
	raceBinary  = sync.OnceValues(func() (string, error) { return build("-race") })
)

func startShared(options stack.MongoOptions) (*stack.Mongo, error) {
	mongo, err := stack.StartMongo(context.Background(), options)
	onExit(mongo.Close)
	return mongo, err
}

func build(flags ...string) (string, error) {
	dir, err := stack.TempDir()
	if err != nil {
		return "", err
	}
	onExit(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "tailrace")
	return path, stack.Build(context.Background(), path, flags...)
}

func obtain[T any](t testing.TB, get func() (T, error)) T {
	t.Helper()
	value, err := get()
	Must(t, err)
	return value
}

// Binary returns the path of the product, which has the race detector when the tests have.
func Binary(t testing.TB) string {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return obtain(t, raceBinary)
	}
	return obtain(t, plainBinary)
}

// SharedMongo returns the URI of a one-member replica set that no test may disturb.
func SharedMongo(t testing.TB) string { t.Helper(); return obtain(t, sharedMongo) }

// SharedSharded returns a cluster of two shards that no test may disturb.
func SharedSharded(t testing.TB) *stack.Mongo { t.Helper(); return obtain(t, sharedSharded) }

// SharedBrokers returns the address of a one-node Kafka that no test may disturb.
func SharedBrokers(t testing.TB) []string { t.Helper(); return obtain(t, sharedBrokers) }

// StartMongo starts a deployment for this test alone.
func StartMongo(t testing.TB, options stack.MongoOptions) *stack.Mongo {
	t.Helper()
	mongo, err := stack.StartMongo(t.Context(), options)
	Must(t, err)
	t.Cleanup(mongo.Close)
	return mongo
}

// StartKafka starts a cluster for this test alone. Scenario.Proxy stages most
// faults at a fraction of the cost.
func StartKafka(t testing.TB, options stack.KafkaOptions) *stack.Kafka {
	t.Helper()
	kafka, err := stack.StartKafka(t.Context(), options)
	Must(t, err)
	t.Cleanup(func() {
		for _, node := range kafka.Nodes {
			if t.Failed() {
				t.Logf("broker %d logged:\n%s", node.ID, node.LogTail(10))
			}
		}
		kafka.Close()
	})
	return kafka
}

// NeedsKafka ends a test of a feature that the Kafka under test is too old for.
func NeedsKafka(t testing.TB, major, minor int, feature string) {
	t.Helper()
	if stack.KafkaBefore(major, minor) {
		t.Skipf("Kafka %s has no %s", stack.KafkaVersion(), feature)
	}
}
