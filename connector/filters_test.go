package connector_test

import (
	"slices"
	"testing"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/simulation"
)

const oddIDs = `{"_id":{"$mod":[2,1]}}`

func TestSnapshotFilterLimitsOnlyTheFirstSnapshot(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "open", 1, 2, 3, 4, 5, 6)
		s.Start("WATCH=db.open", "FORMAT=document", "SNAPSHOT_FILTER="+oddIDs, delivery)
		s.Settle()
		insert(s, "open", 8)
		s.Settle()
		if count(s, "db.open") != 4 {
			t.Errorf("want three rows and an insert:\n%s", s.Dump("db.open"))
		}
		s.Ask(checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: simulation.Namespace("open")})
		s.Settle()
		s.CheckCompacted("open")
	})
}

func TestSnapshotOfSomeDocumentsWaitsForAWholeOneAndRemovesNoKey(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "open", 1, 2, 3, 4, 5, 6)
		s.AskForSome("open", oddIDs)
		s.Start("WATCH=db.open", "FORMAT=document", delivery)
		s.Settle()
		s.CheckCompacted("open")
		var kinds []string
		for _, entry := range s.Audit() {
			if entry.Position != "" {
				kinds = append(kinds, entry.Type)
			}
		}
		if count(s, "db.open") != 9 || !slices.Equal(kinds, []string{"copy", "copied"}) {
			t.Errorf("want nine rows and one announcement, and got %q:\n%s", kinds, s.Dump("db.open"))
		}
	})
}

func TestDocumentTopicFollowsAChangeOfItsFilter(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "openFiltered", 1, 2, 3, 4, 5, 6)
		for _, filter := range []string{oddIDs, `{"v":{"$mod":[1,0]}}`, simulation.EvenVersions} {
			s.Start("WATCH=db.openFiltered", "FORMAT=document", "FILTER="+filter, delivery)
			s.Settle()
		}
		s.CheckCompacted("openFiltered")
	})
}

func TestCrashUnderAChangeOfFilterLeavesNoKeyWithConsumersThatGoByPosition(t *testing.T) {
	for requests := 1; requests < 20; requests++ {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			settings := []string{"WATCH=db.openFiltered", "FORMAT=document", delivery}
			insert(s, "openFiltered", 1, 2, 3, 4)
			s.Start(settings...)
			s.Settle()
			s.KillAfter(requests)
			insert(s, "openFiltered", 1, 2, 3, 4)
			time.Sleep(time.Second / 2)
			s.Kill()
			s.Start(append(settings, "FILTER="+simulation.EvenVersions)...)
			s.Settle()
			s.CheckCompacted("openFiltered")
			s.CheckFoldByPosition("openFiltered")
		})
	}
}

func TestSnapshotOfSomeDocumentsWaitsForAWholeOneThatIsParked(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "open", 1, 3)
		s.Write(simulation.Write{Collection: "open", ID: 2, Oversize: true})
		s.Start("WATCH=db.open", "FORMAT=document", delivery)
		s.Settle()
		s.AskForSome("open", oddIDs)
		time.Sleep(2 * time.Second)
		s.FixKafka()
		time.Sleep(time.Minute)
		s.Settle()
		s.CheckCompacted("open")
	})
}
