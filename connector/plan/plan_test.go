package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/config"
)

func settingsOf(entries ...string) (plan.Settings, error) {
	environment := []string{"TAILRACE_NAME=test"}
	for _, entry := range entries {
		environment = append(environment, "TAILRACE_"+entry)
	}
	loaded, err := config.Load(environment)
	if err == nil {
		err = loaded.ForRun()
	}
	return loaded.Connector, err
}

var world = func() (all []change.Namespace) {
	for _, database := range []string{"a", "ab", "b"} {
		for _, collection := range []string{"x", "xy", "y", "z"} {
			all = append(all, change.Namespace{Database: database, Collection: collection})
		}
	}
	return all
}()

func drawSettings(t *rapid.T) plan.Settings {
	patterns := func(label string, least, most int) string {
		return strings.Join(rapid.SliceOfN(rapid.StringMatching(`(a|a|ab|b|a\*|\*)\.(x|xy|y|x\*|\*y|\*)`), least, most).Draw(t, label), ",")
	}
	for {
		entries := []string{"WATCH=" + patterns("watch", 1, 4), "EXCLUDE=" + patterns("exclude", 0, 1),
			"SCOPE=" + rapid.SampledFrom([]string{"auto", "auto", "database", "cluster", "collection"}).Draw(t, "scope")}
		for i, value := range rapid.SliceOfN(rapid.SampledFrom([]string{"FORMAT=key", "FORMAT=event", "BEFORE=required", "TOPIC=t"}), 0, 3).Draw(t, "rules") {
			entries = append(entries, fmt.Sprintf("RULE_R%d_MATCH=%s", i, patterns("match", 1, 2)), fmt.Sprintf("RULE_R%d_%s", i, value))
		}
		if settings, err := settingsOf(entries...); err == nil {
			return settings
		}
	}
}

func TestEveryWatchedCollectionHasOneWorkerWhoseCursorSeesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings := drawSettings(t)
		layout := plan.New(settings, rapid.SliceOfN(rapid.Just("a"), 0, 1).Draw(t, "shared"))
		for i, unit := range layout.Units {
			if len(unit.Selector.Include) == 0 || i > 0 && unit.Name == layout.Units[i-1].Name {
				t.Fatalf("unit %+v is empty or repeated", unit)
			}
		}
		for _, name := range world {
			unit := layout.UnitOf(name)
			if (unit != nil) != settings.Selector().Match(name) {
				t.Fatalf("%s has the unit %+v", name, unit)
			}
			if unit == nil {
				continue
			}
			if !unit.Selector.Match(name) || !slices.Contains([]change.Namespace{name, {Database: name.Database}, {}}, unit.Scope) {
				t.Fatalf("%+v cannot see %s", unit, name)
			}
			matching := map[string]bool{}
			for _, profile := range settings.Profiles {
				for _, rule := range profile.Rules {
					if rule.Match.Match(name) {
						matching[rule.Name] = true
					}
				}
			}
			if got := settings.For(name).Rules; len(got) != len(matching) {
				t.Fatalf("%s has the rules %v, and matches %v", name, got, matching)
			}
		}
	})
}

func TestNamesGetTheirOwnWorkersAndPatternsShareOne(t *testing.T) {
	for entries, want := range map[string]string{
		"WATCH=a.x,a.y":                                          "a.x a.y",
		"WATCH=a.x,a.*,b.y*":                                     "a.* a.x b.*",
		"WATCH=a.x,b.*,t*.users":                                 "*.* a.x",
		"WATCH=a.x,b.y|SCOPE=database":                           "a.* b.*",
		"WATCH=a.x,b.y|SCOPE=cluster":                            "*.*",
		"WATCH=many.x,many.y,a.x":                                "a.x many.*",
		"WATCH=a.*|RULE_R_MATCH=a.x|RULE_R_FULL_DOCUMENT=lookup": "a.*",
	} {
		settings, err := settingsOf(strings.Split(entries, "|")...)
		var got []string
		for _, unit := range plan.New(settings, []string{"many"}).Units {
			got = append(got, unit.Name)
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: %q, %v; want %s", entries, got, err, want)
		}
	}
}

func TestAHandoverKeepsEveryPositionAndSnapshotsOnlyWhatJoins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := func(seconds uint32) change.Position { return change.After(bson.Timestamp{T: seconds}) }
		state, existing := checkpoint.NewState(), world[:rapid.IntRange(0, len(world)).Draw(t, "existing")]
		var previous *plan.Plan
		for round := range uint32(4) {
			now, before := at(100*(round+1)), state
			layout := plan.New(drawSettings(t), nil)
			was := map[change.Namespace]change.Position{}
			for _, name := range world {
				was[name] = before.Position(name)
				if was[name] == "" && previous != nil && previous.UnitOf(name) != nil {
					was[name] = before.Workers[previous.UnitOf(name).Name].Position
				}
			}
			recorded := func(name change.Namespace) bool { return before.Collections[name].Worker != "" }
			exact := slices.DeleteFunc(slices.Clone(world), func(name change.Namespace) bool { return !recorded(name) })
			present := plan.Present{Now: now, Start: now, UUIDs: map[change.Namespace]string{}}
			for _, name := range existing {
				if layout.UnitOf(name) != nil {
					present.UUIDs[name] = ""
				}
			}
			changes, err := layout.HandOver(state, present)
			if err != nil {
				t.Fatal(err)
			}
			state.Apply(changes)

			for _, name := range world {
				unit := layout.UnitOf(name)
				is := state.Position(name)
				if unit != nil && is == "" {
					is = state.Workers[unit.Name].Position
				}
				switch record, has := state.Collections[name]; {
				case slices.Contains(exact, name) && is != was[name]:
					t.Fatalf("%s moved from %s to %s", name, was[name], is)
				case unit == nil:
				case is == "" || was[name] != "" && is > was[name]:
					t.Fatalf("%s skips from %s to %s", name, was[name], is)
				case has && record.Worker != unit.Name:
					t.Fatalf("%s is with %q", name, record.Worker)
				case has && was[name] != "" && record.Copy != nil:
					t.Fatalf("%s is copied again", name)
				}
			}

			// The workers get on, each at its own pace, and more collections appear.
			for name, worker := range state.Workers {
				worker.Position = max(worker.Position, at(100*(round+1)+rapid.Uint32Range(0, 50).Draw(t, "progress")))
				state.Workers[name] = worker
			}
			for name, record := range state.Collections {
				record.Copy = nil
				state.Collections[name] = record
			}
			previous, existing = layout, world[:rapid.IntRange(len(existing), len(world)).Draw(t, "existing")]
		}
	})
}
