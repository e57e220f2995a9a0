package connector_test

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

const withTransactions = "TRANSACTION_TOPIC={name}.transactions"

// order writes one document to open1 and some to open2, in one transaction.
func order(s *simulation.Simulation, items int32, oversize bool) {
	writes := []simulation.Write{{Collection: "open1", ID: items, Op: change.Replace}}
	for id := range items {
		writes = append(writes, simulation.Write{Collection: "open2", ID: id, Op: change.Replace, Oversize: oversize && id > 0})
	}
	s.Write(writes...)
}

func requireEnds(t *testing.T, s *simulation.Simulation, want ...map[string]int64) {
	t.Helper()
	ends := slices.CompactFunc(s.Ends(), func(a, b simulation.End) bool { return a.ID == b.ID })
	if !slices.EqualFunc(ends, want, func(end simulation.End, counts map[string]int64) bool { return maps.Equal(end.Collections, counts) }) {
		t.Errorf("the END records are %+v, want the counts %v", ends, want)
	}
}

func TestTransactionIsWholeAfterACrashAtAnyRequest(t *testing.T) {
	for step := 1; step < 120; step += 3 {
		simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
			settings := []string{"WATCH=db.open1,db.open2", withTransactions, delivery}
			s.Start(settings...)
			s.Settle()
			s.KillAfter(step)
			order(s, 20, false)
			time.Sleep(2 * time.Second)
			s.Kill()
			s.Start(settings...)
			s.Settle()
			requireEnds(t, s, map[string]int64{"db.open1": 1, "db.open2": 20})
			s.CheckTransactions(delivery == "DELIVERY=at-least-once")
			if delivery == "DELIVERY=exactly-once" {
				s.CheckAtomic()
			}
		})
	}
}

func TestTransactionPastTheLimitKeepsItsCountsAcrossACrashAndAHandover(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open1,db.open2", withTransactions, delivery)
		s.Settle()
		s.FixKafka()
		order(s, 250, true)
		for len(s.State().Workers["db.*#transactions"].Transactions) == 0 {
			if time.Sleep(time.Millisecond); len(s.Ends()) > 0 {
				t.Fatal("no checkpoint fell inside the transaction")
			}
		}
		s.Kill()
		s.Start("WATCH=*.*", withTransactions, delivery)
		s.Settle()
		requireEnds(t, s, map[string]int64{"db.open1": 1, "db.open2": 250})
		s.CheckTransactions(delivery == "DELIVERY=at-least-once")
	})
}

func TestTransactionsWaitForAParkedCollection(t *testing.T) {
	for name, fault := range map[string]func(*simulation.Simulation){
		"refused": func(s *simulation.Simulation) {
			s.Refuse("db.open2")
			order(s, 3, false)
		},
		"oversize": func(s *simulation.Simulation) { order(s, 3, true) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
				s.Start("WATCH=db.open1,db.open2", withTransactions, delivery)
				s.Settle()
				order(s, 1, false)
				s.Settle()
				fault(s)
				time.Sleep(3 * time.Second)
				order(s, 2, false)
				time.Sleep(time.Minute)
				if activity := s.State().Workers["db.*#transactions"].Report.Activity; parkOf(s, "open2") == nil || activity == checkpoint.Running {
					t.Errorf("the worker is %s, and open2 is parked for %v", activity, parkOf(s, "open2"))
				}
				s.FixKafka()
				time.Sleep(3 * time.Minute)
				requireEnds(t, s, map[string]int64{"db.open1": 1, "db.open2": 1}, map[string]int64{"db.open1": 1, "db.open2": 3},
					map[string]int64{"db.open1": 1, "db.open2": 2})
				s.CheckTransactions(delivery == "DELIVERY=at-least-once")
			})
		})
	}
}

func TestTransactionCountsOnlyWhatItsRulePublishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulation.New(t, 0)
		s.Start("WATCH=db.*", withTransactions, "RULE_OFF_MATCH=db.open1", "RULE_OFF_TRANSACTION_TOPIC=Off", "SKIP_OPERATIONS=replace")
		s.Settle()
		insert(s, "open2", 0)
		order(s, 3, false)
		s.Settle()
		requireEnds(t, s, map[string]int64{"db.open2": 2})
		s.CheckTransactions(false)
	})
}

func TestEndRecordSaysWhichCollectionsLackADeadLetter(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open1,db.open2", withTransactions, deadLetters, delivery)
		s.Settle()
		order(s, 3, true)
		s.Write(simulation.Write{Collection: "open1", ID: 8, Oversize: true}, simulation.Write{Collection: "open1", ID: 9, Oversize: true})
		s.Settle()
		requireEnds(t, s, map[string]int64{"db.open1": 1, "db.open2": 1}, map[string]int64{})
		if ends := s.Ends(); len(ends) != 2 || ends[0].DeadLetters["db.open2"] != 2 || ends[1].DeadLetters["db.open1"] != 2 {
			t.Errorf("the END records are %+v", ends)
		}
		s.CheckTransactions(false)
	})
}
