package checkpoint

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"tailrace/internal/change"
)

// everyField returns what testdata/version1.tsv holds. That file stands for
// topics in the field, and never changes.
func everyField() Changes {
	const position = change.Position("826B39CFF3000000022B0429296E1404")
	orders, moment := change.Namespace{Database: "shop", Collection: "a.b/c"}, time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	witness := Witness{orders, position[:18]}
	park := &Park{Reason: Oversize, Message: "why", Time: moment, Event: position, Row: []byte{1}, Range: 2, Witness: witness}
	copying := &Copy{Ranges: []Range{{Through: []byte{2}}, {After: []byte{2}}}, Only: [][]byte{{3}}, Rows: 4, Total: 5}
	purge := &Purge{Marks: []int64{6, 7}, Only: [][]byte{{8}}, Done: 1}
	patterns := change.Patterns{{Database: "shop", Collection: "*"}, {Database: "logs", Collection: "web"}}
	return Changes{
		Plan:    &Plan{Hash: "abc", Ready: true},
		Control: &Control{Activity: Paused},
		Workers: map[string]*Worker{"shop.*": {Position: position, Selector: change.Selector{Include: patterns, Within: patterns[:1], Exclude: patterns[1:]},
			Witness: witness, Run: 9, Published: position, Stopped: true, Unfenced: true,
			Report: Report{Owner: "host:1", Time: moment, Activity: Running, Problem: "none", LagSeconds: 0.5, OplogStart: moment, Rates: map[change.Namespace]float64{orders: 10}}}},
		Collections: map[change.Namespace]*Collection{orders: {Worker: "shop.*", Position: position, Reset: true, UUID: "AB", Topic: "t",
			Partitions: map[string]int{"t": 3}, IDType: "string", Advice: "more", Parked: park, Copy: copying, Purge: purge}},
		Requests: map[string]*Request{"id": {Kind: Skip, Time: moment, By: "host:2", Namespace: orders, Worker: "shop.*", Park: park, Copy: copying, Purge: purge}},
	}
}

func TestVersion1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/version1.tsv")
	if err != nil {
		t.Fatal(err)
	}
	got := NewState()
	for line := range strings.Lines(string(stored)) {
		key, value, _ := strings.Cut(line, "\t")
		if err := got.apply(key, []byte(value)); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}
	changes := everyField()
	want := State{*changes.Plan, *changes.Control, values(changes.Workers), values(changes.Collections), values(changes.Requests), Schemas{}}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
	written := NewState()
	if written.Apply(changes); !cmp.Equal(want, written) {
		t.Error(cmp.Diff(want, written))
	}
}

func values[Key comparable, Record any](records map[Key]*Record) map[Key]Record {
	plain := map[Key]Record{}
	for key, record := range records {
		plain[key] = *record
	}
	return plain
}

func TestDamagedRecordsAreErrors(t *testing.T) {
	for record, want := range map[[2]string]string{
		{"worker/w", ``}:                                        "unexpected end",
		{"worker/w", `{"record":{}}`}:                           "no format version",
		{"worker/w", `{"version":2,"record":[]}`}:               "newer Tailrace",
		{"worker/w", `{"version":1}`}:                           "empty",
		{"worker/w", `{"version":1,"record":{}}`}:               "no position",
		{"worker/w", `{"version":1,"record":{"position":"x"}}`}: "not a resume token",
		{"novelty", `{"version":1,"record":{}}`}:                "no record of the kind",
	} {
		state := NewState()
		if err := state.apply(record[0], []byte(record[1])); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", record, err, want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	everyField().encode(func(key string, value []byte) { f.Add(key, value) })
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		state := NewState()
		if state.apply(key, value) != nil {
			return
		}
		for name, worker := range state.Workers {
			if _, err := change.ParsePosition(string(worker.Position)); err != nil {
				t.Fatalf("worker %q was accepted: %v", name, err)
			}
		}
	})
}
