//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/goldentest"
)

type capturedWrite struct {
	Step    int
	Phase   string
	Txn     *int
	DB      string
	Command json.RawMessage
}

// capture is what one connector published, by topic. Our topics have the same
// names after the scenario's.
type capture map[string][]goldentest.Record

func TestReplayEqualsTheCapturedConnectors(t *testing.T) {
	t.Parallel()
	folder := goldentest.Folder(t)
	// The capture's database is "shop", so the server is this test's own.
	s := harness.New(t, harness.OnMongo(harness.StartMongo(t, stack.MongoOptions{}).URI), harness.WithoutRace())
	info, err := s.DB.RunCommand(t.Context(), bson.M{"buildInfo": 1}).Raw()
	harness.Must(t, err)
	if version := info.Lookup("version").StringValue(); !strings.HasPrefix(version, "8.0.") {
		t.Skipf("the capture holds the events of MongoDB 8.0, not %s", version)
	}
	writes := goldentest.ReadLines[capturedWrite](t, folder, "input.jsonl")
	streamed := slices.IndexFunc(writes, func(w capturedWrite) bool { return w.Phase == "stream" })
	for _, write := range writes[:streamed] {
		replay(s, write)
	}

	captured := capture{}
	var bridges []*harness.Bridge
	for _, name := range goldentest.Configurations(t) {
		for _, record := range goldentest.ReadLines[goldentest.Record](t, folder, name, "records.jsonl") {
			captured[record.Topic] = append(captured[record.Topic], record)
		}
		settings := migrated(s, filepath.Join(folder, name, "config.json"))
		bridges = append(bridges, s.Start(append(withPrefix(s.Name+".", settings), "TOPIC_PARTITIONS=4", "AUDIT_TOPIC=off")...))
	}
	for _, bridge := range bridges {
		bridge.AwaitReady()
	}
	captured.await(s, 0)
	for rest := writes[streamed:]; len(rest) > 0; {
		n := 1
		for rest[0].Txn != nil && n < len(rest) && cmp.Equal(rest[n].Txn, rest[0].Txn) {
			n++
		}
		replay(s, rest[:n]...)
		if rest[0].Txn != nil || strings.HasPrefix(string(rest[0].Command), `{"update"`) { // no later write may race the lookup
			captured.await(s, rest[n-1].Step)
		}
		rest = rest[n:]
	}
	for topic, want := range captured {
		compareWithCapture(s, topic, want)
	}
}

// withPrefix puts a prefix before the name and every topic of migrated settings,
// and leaves the choice of MongoDB to the scenario.
func withPrefix(prefix string, settings []string) (all []string) {
	transforms := "["
	for _, setting := range settings {
		switch name, value, _ := strings.Cut(setting, "="); name {
		case "NAME":
			all = append(all, "NAME="+prefix+value)
		case "TRANSFORMS":
			transforms = strings.TrimSuffix(value, "]") + ","
		case "MONGO_URI":
		default:
			all = append(all, setting)
		}
	}
	return append(all, "TRANSFORMS="+transforms+`{"type":"RegexRouter","regex":".+","replacement":"`+prefix+`$0"}]`)
}

// replay runs one write, or several as a transaction.
func replay(s *harness.Scenario, writes ...capturedWrite) {
	run := func(ctx context.Context) (_ any, err error) {
		for i := 0; i < len(writes) && err == nil; i++ {
			err = s.Mongo.Database(writes[i].DB).RunCommand(ctx, bson.Raw(bsontest.Parse(string(writes[i].Command)))).Err()
		}
		return nil, err
	}
	session, err := s.Mongo.StartSession()
	harness.Must(s.T, err)
	defer session.EndSession(s.T.Context())
	if writes[0].Txn == nil {
		_, err = run(s.T.Context())
	} else {
		_, err = session.WithTransaction(s.T.Context(), run)
	}
	harness.Must(s.T, err)
}

// await waits for the records of one step, and all before them.
func (c capture) await(s *harness.Scenario, step int) {
	for topic, records := range c {
		due, concerned := 0, false
		for _, record := range records {
			if record.Step != nil && *record.Step <= step {
				due, concerned = due+1, concerned || *record.Step == step
			}
		}
		if concerned {
			s.Reader(s.Name + "." + topic).Await(due)
		}
	}
}

func compareWithCapture(s *harness.Scenario, topic string, want []goldentest.Record) {
	isHeartbeat := want[0].Step == nil
	if isHeartbeat {
		want = want[:1]
	}
	got := asCaptured(topic, s.Reader(s.Name+"."+topic).Await(len(want)))
	if isHeartbeat {
		got = got[:1]
	}
	theirs, ours := byPartition(want), byPartition(got)
	copied := slices.DeleteFunc(slices.Clone(want), func(r goldentest.Record) bool { return isHeartbeat || *r.Step != 0 })
	for partition, rows := range byPartition(copied) { // these come first, in no order
		slices.Sort(theirs[partition][:len(rows)])
		slices.Sort(ours[partition][:min(len(rows), len(ours[partition]))])
	}
	if diff := cmp.Diff(theirs, ours); diff != "" {
		s.T.Errorf("%s: (-captured +ours)\n%s", topic, diff)
	}
}

func asCaptured(topic string, records []harness.Record) (all []goldentest.Record) {
	for _, r := range records {
		record := goldentest.NewRecord(topic, r.Key, r.Value)
		record.Partition = r.Partition
		for _, header := range r.Headers {
			record.Headers = append(record.Headers, [2]string{header.Key, string(header.Value)})
		}
		all = append(all, record)
	}
	return all
}

// byPartition lists each partition's records in order.
func byPartition(records []goldentest.Record) map[string][]string {
	partitions := map[string][]string{}
	for _, record := range records {
		place := fmt.Sprint(record.Partition)
		if record.KeyVaries() {
			place = "any"
		}
		partitions[place] = append(partitions[place], record.Comparable())
	}
	return partitions
}
