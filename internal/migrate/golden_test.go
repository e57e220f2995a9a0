package migrate

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/goldentest"
)

func captured(t *testing.T, name, file string) []byte {
	text, err := os.ReadFile(filepath.Join(goldentest.Folder(t), name, file))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// The records of mongo-kafka-bson are the server's raw events. They have no
// snapshots, lookups or images, so the records that need those are left to e2e.
func TestBytesEqualTheCapture(t *testing.T) {
	folder := goldentest.Folder(t)
	events := goldentest.ReadLines[goldentest.Record](t, folder, "mongo-kafka-bson", "records.jsonl")
	for _, name := range goldentest.Configurations(t) {
		t.Run(name, func(t *testing.T) {
			settings := loaded(t, mustTranslate(t, string(captured(t, name, "config.json")))).Connector
			profile := settings.Profiles[0]
			got, left := map[int][]string{}, map[int]bool{0: true}
			for _, raw := range events {
				var event change.Event
				if err := event.Parse(raw.ValueBSON); err != nil {
					t.Fatal(err)
				}
				if !settings.Selector().Match(event.Namespace()) {
					continue
				}
				if profile.FullDocument != plan.DocumentOff && event.Op == change.Update || profile.Before != plan.BeforeOff && event.Op != change.Insert {
					left[*raw.Step] = true
				}
				got[*raw.Step] = append(got[*raw.Step], comparableRecords(t, profile, &event)...)
			}
			want := map[int][]string{}
			for _, record := range goldentest.ReadLines[goldentest.Record](t, folder, name, "records.jsonl") {
				if record.Step != nil {
					want[*record.Step] = append(want[*record.Step], record.Comparable())
				} else if beat, _, _ := profile.Format.Heartbeat(new(format.Output), name, idle); asCaptured("", beat) != record.Comparable() {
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

func comparableRecords(t *testing.T, profile plan.Profile, event *change.Event) (all []string) {
	topic, _ := profile.Format.Topic(profile.Topic, "app", event.Namespace())
	encoder, err := format.New(profile.Format, format.Collection{Connector: "app", Namespace: event.Namespace(), Topic: topic})
	if err != nil {
		t.Fatal(err)
	}
	records, err := encoder.Encode(new(format.Output), event)
	if err != nil {
		t.Fatal(err)
	}
	for _, record := range records {
		all = append(all, asCaptured(topic, record))
	}
	return all
}

func asCaptured(topic string, record format.Record) string {
	ours := goldentest.NewRecord(cmp.Or(record.Topic, topic), record.Key, record.Value)
	for _, h := range record.Headers {
		ours.Headers = append(ours.Headers, [2]string{h.Key, string(h.Value)})
	}
	return ours.Comparable()
}

func TestCapturedOffsetGivesItsPosition(t *testing.T) {
	for _, name := range goldentest.Configurations(t) {
		var moments []struct {
			Moment string
			Config json.RawMessage
			Record *struct{ Key, Value string }
		}
		if err := json.Unmarshal(captured(t, name, "offsets.json"), &moments); err != nil {
			t.Fatal(err)
		}
		for _, moment := range moments {
			if moment.Record == nil {
				continue
			}
			m := mustTranslate(t, cmp.Or(string(moment.Config), string(captured(t, name, "config.json"))))
			found, err := findAmong(m, moment.Record.Key, moment.Record.Value)
			if err != nil || found.inSnapshot != (moment.Moment == "mid-snapshot") || !found.inSnapshot && !found.position.IsToken() {
				t.Fatalf("%s, %s: %+v, %v", name, moment.Moment, found, err)
			}
			if found.inSnapshot {
				continue
			}
			if again, err := m.peer.offsets.read(m.peer.offsets.write(found.position)); err != nil || !reflect.DeepEqual(again, found) {
				t.Errorf("%s, %s: written and read again it is %+v, %v", name, moment.Moment, again, err)
			}
		}
	}
}
