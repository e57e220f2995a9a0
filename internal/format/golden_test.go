package format

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"tailrace/internal/change"
	"tailrace/internal/format/goldentest"
)

// The records of mongo-kafka-bson are the server's raw events. They have no
// copies, lookups or images, so the records that need those are left to e2e.
func TestBytesDifferFromCapture(t *testing.T) {
	folder := goldentest.Folder(t)
	events := goldentest.ReadLines[goldentest.Record](t, folder, "mongo-kafka-bson", "records.jsonl")
	for name, variables := range goldentest.Settings {
		t.Run(name, func(t *testing.T) {
			s := mustSettings(t, variables...)
			value := func(name string) (last string) {
				for _, variable := range variables {
					if text, ok := strings.CutPrefix(variable, name+"="); ok {
						last = text
					}
				}
				return last
			}
			lookups := value("FULL_DOCUMENT") == "lookup" || s.Traits().Document && value("FULL_DOCUMENT") == ""
			got, left := map[int][]string{}, map[int]bool{0: true}
			for _, raw := range events {
				event := view(t, raw.ValueBSON)
				if watch := value("WATCH"); watch != "shop.*" && watch != event.Namespace().String() {
					continue
				}
				if lookups && event.Op == change.Update || value("BEFORE") != "" && event.Op != change.Insert {
					left[*raw.Step] = true
				}
				got[*raw.Step] = append(got[*raw.Step], comparableRecords(t, s, value("TOPIC"), event)...)
			}
			want := map[int][]string{}
			for _, record := range goldentest.ReadLines[goldentest.Record](t, folder, name, "records.jsonl") {
				if record.Step != nil {
					want[*record.Step] = append(want[*record.Step], record.Comparable())
				} else if beat, _ := s.Heartbeat(new(Output), "app", token); asCaptured("", beat) != record.Comparable() {
					t.Errorf("heartbeat:\n got %s\nwant %s", asCaptured("", beat), record.Comparable())
				}
			}
			for step := range 1 + *slices.MaxFunc(events, func(a, b goldentest.Record) int { return *a.Step - *b.Step }).Step {
				if diff := gocmp.Diff(slices.Sorted(slices.Values(want[step])), slices.Sorted(slices.Values(got[step]))); diff != "" && !left[step] {
					t.Errorf("step %d: (-captured +ours)\n%s", step, diff)
				}
			}
		})
	}
}

func comparableRecords(t *testing.T, s Settings, template string, event *change.Event) (all []string) {
	topic, _ := s.Topic(template, "app", event.Namespace())
	e, err := New(t.Context(), s, Collection{Connector: "app", Namespace: event.Namespace(), Topic: topic})
	if err != nil {
		t.Fatal(err)
	}
	records, err := e.Encode(new(Output), event)
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range records {
		all = append(all, asCaptured(topic, record))
	}
	return all
}

func asCaptured(topic string, record Record) string {
	ours := goldentest.NewRecord(cmp.Or(record.Topic, topic), record.Key, record.Value)
	for _, h := range record.Headers {
		ours.Headers = append(ours.Headers, [2]string{h.Key, string(h.Value)})
	}
	return ours.Comparable()
}
