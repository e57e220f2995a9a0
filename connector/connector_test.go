package connector_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

// simulate runs a script in both delivery modes.
func simulate(t *testing.T, script func(t *testing.T, s *simulation.Simulation, delivery string)) {
	for seed, delivery := range []string{"DELIVERY=at-least-once", "DELIVERY=exactly-once"} {
		t.Run(delivery, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { script(t, simulation.New(t, uint64(seed)), delivery) })
		})
	}
}

func insert(s *simulation.Simulation, collection string, ids ...int32) {
	for _, id := range ids {
		s.Write(simulation.Write{Collection: collection, ID: id, Op: change.Replace})
	}
}

func parkOf(s *simulation.Simulation, collection string) *checkpoint.Park {
	return s.State().Collections[simulation.Namespace(collection)].Parked
}

func count(s *simulation.Simulation, topic string) int {
	return len(slices.Concat(s.Records(topic)...))
}

func TestParkedConnectorStaysUpAndGoesOnOnceKafkaIsFixed(t *testing.T) {
	for name, fault := range map[string]func(*simulation.Simulation){
		"refused":  func(s *simulation.Simulation) { s.Refuse("db.open") },
		"oversize": func(s *simulation.Simulation) { s.Write(simulation.Write{Collection: "open", ID: 9, Oversize: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
				s.Start("WATCH=db.open", delivery)
				s.Settle()
				fault(s)
				insert(s, "open", 1, 2)
				s.Settle()
				for range 2000 { // through several tries, none of which may look like a recovery
					time.Sleep(23 * time.Millisecond)
					if exited, err := s.Exited(); exited || parkOf(s, "open") == nil || len(s.Status().NotReady) == 0 {
						t.Fatalf("exited: %t (%v), parked: %v, not ready: %q", exited, err, parkOf(s, "open"), s.Status().NotReady)
					}
				}
				audited := len(s.Audit())
				time.Sleep(time.Minute)
				if len(s.Audit()) != audited {
					t.Errorf("each try is audited: %v", s.Audit())
				}

				s.FixKafka()
				time.Sleep(2 * time.Minute)
				s.Settle()
				if park := parkOf(s, "open"); park != nil || len(s.Status().NotReady) > 0 {
					t.Errorf("parked: %v, not ready: %q", park, s.Status().NotReady)
				}
				s.CheckComplete("open", "")
				s.CheckNoReplays("open")
			})
		})
	}
}

func TestTriesOfAParkedCollectionDoNotDisturbTheOthers(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.*", delivery)
		s.Settle()
		s.Write(simulation.Write{Collection: "open1", Oversize: true})
		for i := range int32(200) {
			insert(s, "open2", i%5)
			time.Sleep(100 * time.Millisecond)
			if reasons := s.Status().NotReady; len(reasons) > 0 {
				t.Fatalf("not ready: %q", reasons)
			}
		}
		s.Settle()
		s.CheckComplete("open2", "")
		s.CheckNoReplays("open2")
	})
}

func TestLostHistoryStaysParkedForAnOperator(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open", delivery)
		s.Settle()
		s.Stop()
		insert(s, "open", 1)
		s.TruncateOplog()
		s.Start("WATCH=db.open", delivery)
		s.Settle()
		run := s.State().Workers["db.open"].Run
		time.Sleep(time.Minute)
		if park := parkOf(s, "open"); park == nil || park.Reason != checkpoint.HistoryLost || s.State().Workers["db.open"].Run != run {
			t.Errorf("parked: %v, in run %d after %d", park, s.State().Workers["db.open"].Run, run)
		}
	})
}

func TestSnapshotOnlyExitsWhetherCompleteOrParked(t *testing.T) {
	for want, oversize := range map[error]bool{nil: false, connector.ErrAllParked: true} {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			s.Write(simulation.Write{Collection: "open", ID: 1, Oversize: oversize})
			s.Start("WATCH=db.open", "SNAPSHOT=only", delivery)
			time.Sleep(4 * time.Second)
			if exited, err := s.Exited(); !exited || !errors.Is(err, want) {
				t.Errorf("exited: %t, with %v; want %v", exited, err, want)
			}
		})
	}
}

func TestSkipPassesOnlyTheEventAtWhichACollectionIsParked(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open", delivery)
		s.Settle()
		insert(s, "open", 1)
		s.Write(simulation.Write{Collection: "open", ID: 2, Oversize: true})
		insert(s, "open", 3)
		s.Settle()
		s.Ask(checkpoint.Request{Kind: checkpoint.Skip, Namespace: simulation.Namespace("open"), Park: parkOf(s, "open")})
		time.Sleep(2 * time.Second)
		s.Settle()
		if dump := s.Dump("db.open"); count(s, "db.open") != 2 || strings.Contains(dump, `{"_id":2}`) || parkOf(s, "open") != nil {
			t.Errorf("parked: %v, with the records\n%s", parkOf(s, "open"), dump)
		}
	})
}

func TestPausedConnectorPublishesNothingAndLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open", delivery)
		s.Settle()
		s.Store("pause", checkpoint.Changes{Control: &checkpoint.Control{Activity: checkpoint.Paused}})
		time.Sleep(time.Second)
		insert(s, "open", 1, 2)
		time.Sleep(time.Minute)
		if published, reasons := count(s, "db.open"), s.Status().NotReady; published > 0 || len(reasons) > 0 {
			t.Errorf("%d records while paused, and not ready: %q", published, reasons)
		}
		s.Store("resume", checkpoint.Changes{Control: &checkpoint.Control{Activity: checkpoint.Running}})
		time.Sleep(time.Second)
		s.Settle()
		s.CheckComplete("open", "")
	})
}

func TestDroppedCollectionIsForgottenAndItsTopicStaysDeleted(t *testing.T) {
	for _, format := range []string{"FORMAT=event", "FORMAT=document"} {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			settings := []string{"WATCH=db.open*,db.named", format, delivery}
			for _, collection := range []string{"open1", "open2", "named"} {
				insert(s, collection, 1, 2, 3)
			}
			s.Start(settings...)
			s.Settle()
			s.Drop("open1")
			s.Drop("named")
			s.Settle()
			s.Stop()
			s.Drop("open2")
			s.Start(settings...)
			s.Settle()
			time.Sleep(2 * time.Second)
			s.CheckFoldByPosition("open1")
			s.CheckFoldByPosition("open2")
			if left := s.State().Collections; len(left) != 1 || left[simulation.Namespace("named")].Topic == "" {
				t.Errorf("the records left are %v, want only that of the collection which WATCH names", left)
			}
			for _, worker := range s.Status().Workers {
				if worker.Name == "db.*" && len(worker.Collections) > 0 {
					t.Errorf("the status still has %v", worker.Collections)
				}
			}

			s.Stop()
			s.DeleteTopic("db.open1")
			s.Start(settings...)
			insert(s, "open2", 4)
			s.Settle()
			if s.Records("db.open1") != nil {
				t.Error("the deleted topic has returned")
			}
			s.CheckFoldByPosition("open2")
		})
	}
}

func TestRefusedAuditTopicIsReportedAndRepeatsNoRecord(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.*", delivery)
		s.Settle()
		s.Refuse("test.audit")
		insert(s, "open1", 1, 2) // its creation is audited
		insert(s, "open2", 1, 2)
		time.Sleep(20 * time.Second)
		if reasons := strings.Join(s.Status().NotReady, "; "); !strings.Contains(reasons, "test.audit") || !strings.Contains(s.Story(), "msg=retrying") {
			t.Errorf("the refusal is not in the log, or not among the reasons %q", reasons)
		}
		s.FixKafka()
		time.Sleep(10 * time.Second)
		s.Settle()
		for _, collection := range []string{"open1", "open2"} {
			s.CheckComplete(collection, "")
			s.CheckNoReplays(collection)
		}
		if reasons := s.Status().NotReady; len(reasons) > 0 || len(s.Audit()) != 2 {
			t.Errorf("not ready: %q, with the audit records %v", reasons, s.Audit())
		}
	})
}

func TestGapUnderAPatternIsAuditedThoughNoCollectionIsLeft(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.*", delivery)
		s.Settle()
		s.Stop()
		insert(s, "open", 1)
		s.Drop("open")
		s.TruncateOplog()
		s.Start("WATCH=db.*", delivery)
		s.Settle()
		if audit := s.Audit(); len(audit) != 1 || audit[0].Type != "history-lost" || audit[0].Namespace.String() != "db" {
			t.Errorf("the audit records are %v", audit)
		}
	})
}
