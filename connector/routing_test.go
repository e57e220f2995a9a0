package connector_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/simulation"
)

func TestDropReachesEveryTopicThatDocumentsHaveNamed(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := []string{"WATCH=db.open", "TOPIC=t.{doc._id}", delivery}
		insert(s, "open", 1, 2)
		s.Start(settings...)
		s.Settle()
		s.Start(settings...)
		s.Drop("open")
		s.Settle()
		for _, topic := range []string{"t.1", "t.2"} {
			lacksDrop := func(records []simulation.Record) bool {
				return len(records) == 0 || records[len(records)-1].Op != change.Drop
			}
			if partitions := s.Records(topic); len(partitions) == 0 || slices.ContainsFunc(partitions, lacksDrop) {
				t.Errorf("a partition lacks the drop:\n%s", s.Dump(topic))
			}
		}
	})
}

func TestTopicLimitParksAndLosesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		s.Start("WATCH=db.open", "TOPIC=t.{doc._id}", "TOPIC_LIMIT=2", delivery)
		s.Settle()
		insert(s, "open", 1, 2, 3)
		s.Settle()
		if park := parkOf(s, "open"); park == nil || !strings.Contains(park.Message, "TAILRACE_TOPIC_LIMIT") || s.Records("t.3") != nil {
			t.Fatalf("parked: %v", park)
		}
		s.Start("WATCH=db.open", "TOPIC=t.{doc._id}", "TOPIC_LIMIT=3", delivery)
		s.Settle()
		s.Settle()
		if counts := []int{count(s, "t.1"), count(s, "t.2"), count(s, "t.3")}; !slices.Equal(counts, []int{1, 1, 1}) {
			t.Errorf("the topics have %v records", counts)
		}
	})
}

func TestDocumentCannotNameAnotherCollectionsTopic(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		insert(s, "open1", 7)
		s.Start("WATCH=db.open1,db.open", "FORMAT=document", "RULE_R_MATCH=db.open", "RULE_R_TOPIC=db.open{doc._id}", delivery)
		s.Settle()
		insert(s, "open", 1)
		s.Settle()
		if park := parkOf(s, "open"); park == nil || !strings.Contains(park.Message, "would share the topic db.open1") {
			t.Errorf("parked: %v", park)
		}
		s.CheckCompacted("open1")
	})
}

func TestMoveThatParksDoesNotRepeatItsDelete(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := []string{"WATCH=db.open1,db.open2", "FORMAT=document", "TOPIC={collection}.{doc.tenant}", withTransactions, delivery}
		s.ListImages()
		s.Start(settings...)
		s.Settle()
		insert(s, "open1", 1)
		s.Write(simulation.Write{Collection: "open1", ID: 1, Op: change.Replace, Oversize: true}, simulation.Write{Collection: "open2", ID: 1})
		time.Sleep(time.Minute)
		s.Start(settings...)
		time.Sleep(time.Minute)
		if parkOf(s, "open1") == nil {
			t.Fatal("the collection is not parked")
		}
		s.FixKafka()
		time.Sleep(3 * time.Minute)
		insert(s, "open1", 2)
		s.Settle()
		if dump := s.Dump("open1.0") + s.Dump("open1.1") + s.Dump("open1.2"); strings.Count(dump, " delete ") != 1 || strings.Count(dump, " insert ") != 3 {
			t.Errorf("want three inserts and one delete:\n%s", dump)
		}
		requireEnds(t, s, map[string]int64{"db.open1": 2, "db.open2": 1})
		if begun := s.State().Collections[simulation.Namespace("open1")].Begun; begun.Event != "" {
			t.Errorf("the checkpoint still has %v", begun)
		}
	})
}

func TestTopicsOfOneBatchAreCreatedTogether(t *testing.T) {
	simulate(t, func(t *testing.T, s *simulation.Simulation, delivery string) {
		settings := []string{"WATCH=db.open", "TOPIC=t.{doc._id}", "FILTER=" + oddIDs, delivery}
		insert(s, "open", 1, 2, 3, 4, 5, 7, 9, 11, 13, 15)
		s.Start(settings...)
		s.Settle()
		s.Stop()
		insert(s, "open", 21, 22, 23, 24, 25, 27, 29, 31, 33, 35)
		s.Start(settings...)
		s.Settle()
		for _, topics := range [][]string{{"t.1", "t.3", "t.5", "t.7", "t.9", "t.11", "t.13", "t.15"}, {"t.21", "t.23", "t.25", "t.27", "t.29", "t.31", "t.33", "t.35"}} {
			times := map[time.Time]bool{}
			for _, topic := range topics {
				times[s.Created(topic)] = true
				if count(s, topic) != 1 {
					t.Errorf("%s has %d records", topic, count(s, topic))
				}
			}
			if len(times) == len(topics) {
				t.Errorf("%v were created one at a time", topics)
			}
		}
		if s.Records("t.2") != nil || s.Records("t.22") != nil {
			t.Error("a document that does not match has a topic")
		}
	})
}
