//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

type verifyKeys struct {
	Count int
	First []string
}

type verifyReport struct {
	Equal                 bool
	Documents             int
	Missing, Stale, Extra verifyKeys
	Unsettled             string
	BeforeRepair          *verifyReport
}

func verifyJSON(s scene, flags string, code int) (report verifyReport) {
	s.T.Helper()
	result := snapshotCommand(s, nil, "verify --json "+flags+" "+s.NS("orders"), code)
	harness.Must(s.T, json.Unmarshal([]byte(result.Stdout), &report))
	return report
}

// verifyPlant writes a value, or tombstones for "", under the keys of count ids, behind the bridge's back.
func verifyPlant(s scene, from, count int, value string) {
	s.T.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		if records[i] = (&kgo.Record{Topic: s.NS("orders"), Key: fmt.Appendf(nil, `{"_id":%d}`, from+i)}); value != "" {
			records[i].Value = []byte(value)
		}
	}
	harness.Must(s.T, s.Kafka.ProduceSync(s.T.Context(), records...).FirstErr())
}

// verifyFolded judges the topic without the product. CheckFolded would refuse planted records.
func verifyFolded(s scene) []harness.Record {
	s.T.Helper()
	cursor, err := s.DB.Collection("orders").Find(s.T.Context(), bson.M{})
	harness.Must(s.T, err)
	var documents []bson.Raw
	harness.Must(s.T, cursor.All(s.T.Context(), &documents))
	return s.Reader(s.NS("orders")).Until("the fold equals the collection", func(records []harness.Record) error {
		return harness.CompareFolded(records, documents)
	})
}

func TestVerifyFindsAndRepairsPlantedFaultsAmongWrites(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{"at-least-once", "exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set("FORMAT=document", "DELIVERY="+delivery)
			snapshotFill(s, "orders", 100, snapshotNumbered(-100)) // which the writer leaves alone
			s.Run().AwaitLog(`"copied"`)
			stop := s.Writer("orders").Background()
			snapshotCommand(s, nil, "verify "+s.NS("orders"), 0, "equals")

			verifyPlant(s, -1, 1, "")
			verifyPlant(s, -2, 1, `{"_id":-2,"n":"old"}`)
			verifyPlant(s, -500, 1, `{"_id":-500}`)
			snapshotCommand(s, nil, "verify "+s.NS("orders"), 1, "1 missing, 1 stale, 1 extra", `stale    {"_id":-2}`)

			report := verifyJSON(s, "--repair", 0)
			one := func(key string) verifyKeys { return verifyKeys{1, []string{key}} }
			want := &verifyReport{Documents: report.BeforeRepair.Documents, Missing: one(`{"_id":-1}`), Stale: one(`{"_id":-2}`), Extra: one(`{"_id":-500}`)}
			if diff := cmp.Diff(want, report.BeforeRepair); diff != "" || !report.Equal {
				t.Fatalf("equal after the repair: %t; before it:\n%s", report.Equal, diff)
			}
			stop()
			snapshotWantRows(t, verifyFolded(s), 100+2)
		})
	}
}

func TestVerifyDoesNotReportWhatIsInFlight(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document")
	orders := s.Writer("orders")
	orders.Insert(100)
	direct := []string{"KAFKA_BROKERS=" + strings.Join(s.Brokers, ",")}
	proxy := s.Proxy()
	bridge := s.Run()
	s.CheckFolded(orders.Topic, orders.Collection, harness.Once)

	stall := proxy.Stall(harness.Produce(orders.Topic))
	orders.Mix(200)
	stall.Await()
	s.do(`{"profile":2}`)
	verify := s.Launch(direct, "verify", orders.Topic)
	verify.Until("it reads the collection, and so has read the topic", func() error {
		return s.DB.Collection("system.profile").FindOne(t.Context(), bson.M{"command.comment": "tailrace verify", "command.readConcern": bson.M{"$exists": true}}).Err()
	})
	stall.Release()
	if result := verify.Wait(); result.Code != 0 {
		t.Fatalf("%+v", result)
	}

	bridge.Stop()
	orders.Insert(1)
	if report := verifyJSON(s, "--repair", 1); report.Missing.Count != 1 || report.Unsettled != "the bridge is not running" {
		t.Fatalf("%+v", report)
	}
}

func TestMoreKeysThanFitTheBufferAreVerifiedAndRepaired(t *testing.T) {
	t.Parallel()
	const count = 50_000
	s := newScene(t)
	s.Set("FORMAT=document", "BUFFER=1MiB", "TOPIC_PARTITIONS=1")
	snapshotFill(s, "orders", 5000, snapshotNumbered(0))
	s.Run().AwaitLog(`"copied"`)
	verifyPlant(s, 0, 1500, "")
	verifyPlant(s, 4000, count, "{}")

	report := verifyJSON(s, "--repair", 0)
	before := report.BeforeRepair
	if got := [...]int{before.Documents, before.Missing.Count, before.Stale.Count, before.Extra.Count, len(before.Extra.First)}; got != [...]int{5000, 1500, 1000, count - 1000, 10} {
		t.Fatalf("%+v", before)
	}
	verifyFolded(s)
}

func TestVerifyEncodesAsTheBridgeDoes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document", "ENCODING=plain", "KEY=plain", "FIELDS_EXCLUDE=card", "ON_OVERSIZE=reference", "COMPRESSION=none",
		`PIPELINE={"$match":{"fullDocument.tenant":0}}`)
	s.CreateTopic(s.NS("orders"), 3, "cleanup.policy=compact", "max.message.bytes=20000")
	snapshotFill(s, "orders", 40, func(i int) bson.M {
		texts := map[int]string{0: "not UTF-8: \xff", 2: strings.Repeat("large", 10_000)}
		return bson.M{"_id": fmt.Sprint("order", i), "tenant": i % 2, "card": i, "text": texts[i]}
	})
	s.Run()
	snapshotCommand(s, nil, "verify "+s.NS("orders"), 0, "20 documents")

	// Under another pipeline every key seems extra, and a repair must not believe it.
	other := []string{`PIPELINE={"$match":{"fullDocument.tenant":1}}`}
	snapshotCommand(s, other, "verify --repair "+s.NS("orders"), 1, "20 missing, 0 stale, 20 extra", "other settings")
	for _, record := range s.Reader(s.NS("orders")).Read() {
		if record.Value == nil {
			t.Fatalf("%v is a tombstone", record)
		}
	}
}

func TestVerifySaysWhyItCannotCompare(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	snapshotCommand(s, nil, "verify "+s.NS("orders"), 2, "TAILRACE_FORMAT", "event format")
	s.Set("FORMAT=document")
	snapshotCommand(s, nil, "verify "+s.NS("other"), 2, "TAILRACE_WATCH", "not watched")
	snapshotCommand(s, nil, "verify "+s.NS("orders"), 1, "never published")
	snapshotCommand(s, nil, "verify orders", 2)

	s.put("orders", bson.M{"_id": 1})
	s.Set("SNAPSHOT=only")
	snapshotCommand(s, nil, "run", 0)
	_, err := s.Admin.DeleteTopic(t.Context(), s.NS("orders"))
	harness.Must(t, err)
	harness.Eventually(t, "verify misses the topic", func() error {
		return lacks(s.Command("verify", s.NS("orders")).Stderr, "has no topic to compare", "deleted")
	})
}
