package connector_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

func typed(settings ...string) []string {
	return append([]string{"FORMAT=document", "ENCODING=json-schema", "SCHEMA_REGISTRY_URL=http://registry.invalid", "FIELDS_MASK=email"}, settings...)
}

// Each collection has a worker of its own, and the first instance's documents are gone before the second starts.
func TestSharedTopicKeepsItsColumnsThroughACrashAtAnyPoint(t *testing.T) {
	for requests := 1; requests < 120; requests += 3 {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			settings := typed("WATCH=db.a,db.b", "SCOPE=collection", "TOPIC=shared", "KEY=namespace-id", delivery)
			s.Drift()
			s.Start(settings...)
			s.Settle()
			s.KillAfter(requests)
			s.Write(simulation.Write{Collection: "a", ID: 1}, simulation.Write{Collection: "b", ID: 1})
			time.Sleep(time.Second)
			s.Kill()
			s.Drop("a")
			insert(s, "b", 2)
			insert(s, "a", 3)
			s.Start(settings...)
			s.Settle()

			s.CheckSchemas("shared")
			s.CheckNoLeak()
			if schemas := s.State().Schemas; len(schemas) != 1 || count(s, "shared") < 4 {
				t.Errorf("%d schemas for\n%s", len(schemas), s.Dump("shared"))
			}
		})
	}
}

func TestRegistryOutageDelaysOnlyTheCollectionThatNeedsAVersion(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := typed("WATCH=db.*", deadLetters, delivery)
		insert(s, "drifting", 1)
		insert(s, "steady", 1)
		s.Start(settings...)
		s.Settle()

		s.RegistryOutage(2 * time.Minute)
		insert(s, "drifting", 2)
		s.Drift()
		insert(s, "drifting", 3)
		s.StopDrift()
		insert(s, "drifting", 4)
		for id := range int32(2) { // before and after a restart
			insert(s, "steady", 2+id)
			s.Settle()
			if park := parkOf(s, "drifting"); park == nil || park.Reason != checkpoint.NoRegistry || strings.Contains(park.Message, "skip") ||
				count(s, "db.drifting") != 2 || count(s, "db.steady") != int(2+id) || count(s, "test.dead") != 0 {
				t.Errorf("parked: %v\n%s%s", park, s.Dump("db.drifting"), s.Dump("db.steady"))
			}
			s.Start(settings...)
		}

		time.Sleep(2 * time.Minute)
		if park := parkOf(s, "drifting"); park != nil {
			t.Errorf("it has not gone on by itself: %s", park.Message)
		}
		s.CheckCompacted("drifting")
		s.CheckNoReplays("drifting")
		s.CheckSchemas("db.drifting")
	})
}

func TestOnlySnapshotWaitsForTheRegistry(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "users", 1)
		s.RegistryOutage(time.Minute)
		s.Start(typed("WATCH=db.users", "SNAPSHOT=only", delivery)...)
		time.Sleep(time.Minute + 10*time.Second)
		if exited, err := s.Exited(); !exited || err != nil || count(s, "db.users") != 1 {
			t.Errorf("exited: %t, %v\n%s", exited, err, s.Dump("db.users"))
		}
	})
}

func TestNewTopicUnderAnOldSubjectKeepsItsColumns(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Drift()
		for i, topic := range []string{"first", "second"} {
			s.Drop("users")
			insert(s, "users", int32(i))
			s.Start(typed("WATCH=db.users", "SCHEMA_REGISTRY_SUBJECT_STRATEGY=record", "TOPIC="+topic, delivery)...)
			s.Settle()
			s.Stop()
		}
		s.CheckSchemas("first", "second")
		if schemas := s.State().Schemas; schemas["second"].SameAs != "first" || len(schemas["first"].Versions) != 2 {
			t.Errorf("the stored schemas are %+v", schemas)
		}
	})
}

func TestKeysFollowARegistryThatHasLostItsSchemas(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := typed("WATCH=db.users", "KEY_ENCODING=json-schema", delivery)
		insert(s, "users", 1)
		s.Start(settings...)
		s.Settle()
		s.Stop()
		s.LoseRegistry()
		s.Start(settings...)
		s.Settle()

		live := map[string]bool{}
		for _, record := range slices.Concat(s.Records("db.users")...) {
			if live[record.Key] = true; record.Op == change.Delete {
				delete(live, record.Key)
			}
		}
		id := s.State().Collections[simulation.Namespace("users")].SchemaIDs.Key
		if len(live) != 1 || !live[string(binary.BigEndian.AppendUint32([]byte{0}, id))+`{"_id":1}`] || id == 1 {
			t.Errorf("the key's schema has the id %d, and the topic has the keys %#v", id, live)
		}
	})
}

func TestReplayHasTheColumnsOfTheCollectionsOwnTopic(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := typed("WATCH=db.users", delivery)
		s.Drift()
		s.Start(settings...)
		s.Settle()
		insert(s, "users", 1)
		s.Write(simulation.Write{Collection: "users", ID: 1, Op: change.Delete})
		request := replayOf(t, s, "users", nextSecond(), settings...)
		insert(s, "users", 2)
		s.Settle()

		result, err := request.Run(t.Context())
		s.CheckSchemas("db.users", "again")
		if records := slices.Concat(s.Records("again")...); err != nil || result.Records != 1 || !strings.Contains(string(records[0].Value), `"_id":2`) ||
			s.State().Schemas["again"].SameAs != "db.users" {
			t.Errorf("%v, %v: %+v", result, err, s.State().Schemas)
		}
	})
}

func TestSnapshotOfSomeDocumentsWaitsForThatOfAParkedCollection(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "users", 1, 2, 3)
		s.RegistryOutage(20 * time.Second)
		s.Start(typed("WATCH=db.*", delivery)...)
		s.Settle()
		s.AskForSome("users", `{"_id":{"$mod":[3,1]}}`)
		time.Sleep(30 * time.Second)
		s.CheckCompacted("users")
	})
}
