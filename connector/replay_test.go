package connector_test

import (
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/connector/replay"
	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

func replayOf(t *testing.T, s *simulation.Simulation, collection string, from time.Time, variables ...string) *replay.Replay {
	return &replay.Replay{Settings: simulation.Settings(t, variables...), Namespace: simulation.Namespace(collection), Topic: "again",
		From: from, Source: s.Source(), Output: s.Output(), Log: slog.New(slog.DiscardHandler)}
}

// nextSecond returns a time that parts the writes before it from those after it.
func nextSecond() time.Time {
	time.Sleep(time.Second)
	return time.Now()
}

func TestReplayPublishesExactlyItsStretchAndMovesNoCheckpoint(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := []string{"WATCH=db.*", "FIELDS_MASK=email", delivery}
		s.Start(settings...)
		s.Settle()
		insert(s, "users", 1)
		request := replayOf(t, s, "users", nextSecond(), settings...)
		insert(s, "users", 2, 3)
		insert(s, "others", 4)
		request.To = nextSecond()
		insert(s, "users", 5)
		s.Settle()
		s.Stop()
		before := s.State()

		result, err := request.Run(t.Context())
		var keys []string
		for _, record := range slices.Concat(s.Records("again")...) {
			keys = append(keys, record.Key)
		}
		slices.Sort(keys)
		if err != nil || result.Records != 2 || !slices.Equal(keys, []string{`{"_id":2}`, `{"_id":3}`}) {
			t.Errorf("%v, %v: %s", result, err, keys)
		}
		if !reflect.DeepEqual(before, s.State()) {
			t.Errorf("the checkpoints were %v and are %v", before, s.State())
		}
		s.CheckNoLeak()
	})
}

func TestReplayOfADropLeavesNoDeadKey(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		request := replayOf(t, s, "open", nextSecond(), "WATCH=db.open", "FORMAT=document", delivery)
		insert(s, "open", 1)
		s.Drop("open")
		request.To = nextSecond()
		insert(s, "open", 2)
		_, err := request.Run(t.Context())
		if records := slices.Concat(s.Records("again")...); err != nil || len(records) != 2 || records[1].Op != change.Delete {
			t.Errorf("%v:\n%s", err, s.Dump("again"))
		}
	})
}

func TestReplayRefusesWhatWouldLeakOrMislead(t *testing.T) {
	settings := []string{"WATCH=db.*", "RULE_A_MATCH=db.users", "RULE_A_FIELDS_MASK=email"}
	for want, alter := range map[string]func(*testing.T, *simulation.Simulation, *replay.Replay){
		"choose another topic": func(_ *testing.T, _ *simulation.Simulation, r *replay.Replay) { r.Topic = "db.users" },
		"history of db.open is lost": func(_ *testing.T, s *simulation.Simulation, _ *replay.Replay) {
			s.TruncateOplog()
		},
		"FIELDS_UNMASK": func(t *testing.T, _ *simulation.Simulation, r *replay.Replay) {
			r.Settings = simulation.Settings(t, "WATCH=db.*")
		},
		"differ only in tenant": func(t *testing.T, _ *simulation.Simulation, r *replay.Replay) {
			r.Settings = simulation.Settings(t, "WATCH=db.*", "FORMAT=document", "TOPIC=t.{doc.tenant}", "KEY_FIELD=number")
		},
		"may have been hidden": func(*testing.T, *simulation.Simulation, *replay.Replay) {},
	} {
		simulate(t, func(t *testing.T, s *simulation.Simulation, _ string) {
			insert(s, "users", 1)
			s.Start(settings...)
			s.Settle()
			s.Rename("users", "open")
			request := replayOf(t, s, "open", nextSecond(), settings...)
			insert(s, "open", 2) // its email may be one that was masked
			s.Settle()
			alter(t, s, request)
			if _, err := request.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("want %q, got %v", want, err)
			}
			s.CheckNoLeak()
		})
	}
}
