//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// Without a rate, a round reads several ranges at once, and ahead of what it publishes.
func TestRowsReadAheadStandAtTheirPlaceAmongWrites(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	orders := s.Writer("orders")
	orders.Padding = 300
	orders.Insert(11_000)
	stop := orders.Background()
	s.Run("BUFFER=1MiB", "DELIVERY=exactly-once").AwaitLog(`"copied"`) // a small buffer makes many pages
	snapshotCommand(s, nil, "snapshot --wait "+orders.Topic, 0, "complete")
	stop()
	s.Check(orders, harness.Rules{NoReplays: true, Copied: true})
}

func TestManyCollectionsOfOneWorkerGetTheirSnapshotAndPurgeExactlyOnce(t *testing.T) {
	t.Parallel()
	const collections, documents = 12, 100
	s := newScene(t)
	s.Watch("*")
	s.Set("FORMAT=document", "DELIVERY=exactly-once", "TOPIC_PARTITIONS=2")
	for i := range collections {
		snapshotFill(s, fmt.Sprint("c", i), documents, snapshotNumbered(0))
	}
	check := func() (all []harness.Record) {
		for i := range collections {
			name := fmt.Sprint("c", i)
			all = append(all, s.CheckFolded(s.NS(name), s.DB.Collection(name), harness.Once)...)
		}
		return all
	}
	s.Run("SNAPSHOT_RATE=100").Kill()
	s.Run()
	snapshotWantRows(t, check(), collections*documents)

	harness.Must(t, s.DB.Drop(t.Context()))
	if records := check(); len(records) != 2*collections*documents {
		t.Fatalf("%d records, want a row and a tombstone for each of %d documents", len(records), collections*documents)
	}
}

func TestSnapshotAndVerifyOfTinyAndHugeDocumentsTakeBoundedMemory(t *testing.T) {
	t.Parallel()
	const count, limit = 12_000, 200 << 20
	server := harness.StartMongo(t, stack.MongoOptions{CacheGB: 2}) // the shared server's cache is too small for such inserts
	s := newScene(t, harness.WithoutRace(), harness.OnMongo(server.URI))
	s.Set("FORMAT=document")
	huge := strings.Repeat(noise(1000), 15_000)
	snapshotFill(s, "orders", count, func(i int) bson.M {
		if i%3000 == 1500 || i%3000 == 1501 { // two in each range, where pages have been sized for the tiny ones
			return bson.M{"_id": i, "text": huge}
		}
		return bson.M{"_id": i}
	})
	bridge := s.Run()
	bridge.AwaitLog(`"copied"`)
	verify := s.Launch(nil, "verify", s.NS("orders"))
	copied, verified := bridge.PeakRSS(), int64(0)
	for tick := time.Tick(10 * time.Millisecond); verify.Running(); <-tick {
		usage, _ := verify.Usage() // it fails once the process has gone
		verified = max(verified, usage.PeakRSS)
	}
	s.exits(verify.Wait(), 0, fmt.Sprint(count, " documents"))
	if t.Logf("the copy held %d MiB, and verify %d", copied>>20, verified>>20); max(copied, verified) > limit {
		t.Errorf("that is more than %d", limit>>20)
	}
	whole := 0
	records := s.Reader(s.NS("orders")).Read()
	for _, record := range records {
		if len(record.Value) > len(huge) {
			whole++
		}
	}
	if len(records) != count || len(harness.Latest(records)) != count || whole != 8 {
		t.Fatalf("%d records, %d of them huge", len(records), whole)
	}
}
