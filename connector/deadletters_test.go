package connector_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

const deadLetters = "DEAD_LETTER_TOPIC={name}.dead"

func TestDeadLetterOutlivesACrashAtAnyPoint(t *testing.T) {
	for requests := 1; requests < 30; requests++ {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			settings := []string{"WATCH=db.users", "FIELDS_MASK=email", deadLetters, delivery}
			s.Start(settings...)
			s.Settle()
			s.KillAfter(requests)
			s.Write(simulation.Write{Collection: "users", ID: 1, Oversize: true})
			insert(s, "users", 2)
			time.Sleep(2 * time.Second)
			s.Kill()
			s.Start(settings...)
			s.Settle()

			letters, record := count(s, "test.dead"), s.State().Collections[simulation.Namespace("users")]
			if letters == 0 || letters > 1 && strings.HasSuffix(delivery, "exactly-once") || record.DeadLetters.Count != 1 || record.Parked != nil {
				t.Errorf("%d dead letters, counted as %v; parked: %v", letters, record.DeadLetters, record.Parked)
			}
			if !slices.ContainsFunc(s.Audit(), func(entry change.Audit) bool { return entry.Type == change.AuditDeadLetter }) {
				t.Errorf("the audit topic does not tell of it: %v", s.Audit())
			}
			s.CheckComplete("users", "")
			s.CheckNoLeak()
		})
	}
}

func TestSnapshotGoesOnPastADeadLetterWhereARuleSaysSo(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		for _, collection := range []string{"users", "strict"} {
			s.Write(simulation.Write{Collection: collection, ID: 1, Oversize: true})
			insert(s, collection, 2)
		}
		s.Start("WATCH=db.*", "FIELDS_MASK=email", deadLetters, "RULE_A_MATCH=db.strict", "RULE_A_DEAD_LETTER_TOPIC=Off", delivery)
		s.Settle()
		if count(s, "test.dead") != 1 || count(s, "db.users") != 1 || parkOf(s, "users") != nil || parkOf(s, "strict") == nil {
			t.Errorf("parked: %v and %v\n%s%s", parkOf(s, "users"), parkOf(s, "strict"), s.Dump("test.dead"), s.Dump("db.users"))
		}
		s.CheckNoLeak()
	})
}

func TestDeadLetterIsMasked(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.users", "FORMAT=outbox", "FIELDS_MASK=email", deadLetters, delivery)
		s.Settle()
		insert(s, "users", 1)
		s.Settle()
		if letters := slices.Concat(s.Records("test.dead")...); len(letters) != 1 || !strings.Contains(string(letters[0].Value), "email") {
			t.Errorf("the dead letters are %q", s.Dump("test.dead"))
		}
		s.CheckNoLeak()
	})
}

func TestOnlyAnEventsOwnFaultMakesADeadLetter(t *testing.T) {
	for reason, fault := range map[checkpoint.Reason]func(*simulation.Simulation){
		checkpoint.Refused: func(s *simulation.Simulation) {
			s.Refuse("db.open")
			insert(s, "open", 2)
		},
		checkpoint.Unmasked: func(s *simulation.Simulation) {
			s.Write(simulation.Write{Collection: "users", ID: 1, Oversize: true})
			s.Rename("users", "open")
		},
		checkpoint.Oversize: func(s *simulation.Simulation) {
			s.Refuse("test.dead")
			s.Write(simulation.Write{Collection: "open", ID: 2, Oversize: true})
		},
	} {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			settings := []string{"WATCH=db.open,db.users", "RULE_A_MATCH=db.open", "RULE_A_" + deadLetters, "RULE_B_MATCH=db.users", "RULE_B_FIELDS_MASK=email", delivery}
			s.Write(simulation.Write{Collection: "open", ID: 1, Oversize: true})
			s.Start(settings...)
			s.Settle()
			s.Start(settings...)
			s.Settle()
			fault(s)
			s.Settle()
			if park := parkOf(s, "open"); park == nil || park.Reason != reason || count(s, "test.dead") != 1 {
				t.Errorf("want %s, and it is parked for %v\n%s", reason, park, s.Dump("test.dead"))
			}
			s.CheckNoLeak()
		})
	}
}

func TestDocumentPastTheTopicLimitIsADeadLetter(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open", "TOPIC=t.{doc._id}", "TOPIC_LIMIT=1", deadLetters, delivery)
		s.Settle()
		insert(s, "open", 1, 2, 1)
		s.Settle()
		if count(s, "t.1") != 2 || count(s, "test.dead") != 1 {
			t.Errorf("parked: %v\n%s%s", parkOf(s, "open"), s.Dump("t.1"), s.Dump("test.dead"))
		}
	})
}

func TestEachCollectionCanHaveATopicForItsDeadLetters(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.*", "DEAD_LETTER_TOPIC={db}.{collection}.dead", delivery)
		s.Settle()
		s.Write(simulation.Write{Collection: "open1", Oversize: true}, simulation.Write{Collection: "open2", Oversize: true})
		insert(s, "open1.dead", 1)
		s.Settle()
		if count(s, "db.open1.dead") != 1 || count(s, "db.open2.dead") != 1 {
			t.Errorf("the dead letters are\n%s%s", s.Dump("db.open1.dead"), s.Dump("db.open2.dead"))
		}
		if park := parkOf(s, "open1.dead"); park == nil || !strings.Contains(park.Message, "takes dead letters") {
			t.Errorf("a collection whose topic takes dead letters is parked for %v", park)
		}
	})
}
