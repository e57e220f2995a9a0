//go:build e2e

package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestSecondConnectorUnderOneNameIsRefused(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1", "WATCH="+s.NS("*"), "EXCLUDE="+s.NS("users"))
	owners, first := s.Owners(), s.Run()
	s.Set("WATCH="+s.NS("users"), "EXCLUDE")
	s.doctorFinds("kafka connector name", "fault", "another connector", "TAILRACE_NAME")
	s.exits(s.Command("run"), 2, "TAILRACE_NAME", "another connector", s.NS("*"))
	s.put("orders", bson.M{"_id": 1})
	s.expect(s.NS("orders"), "insert 1")
	if worker := owners.Workers()[s.NS("*")]; worker.Starts != 1 {
		t.Errorf("the first connector was interrupted: %+v", worker)
	}

	first.Stop() // the name is free now
	s.Run()
}

func TestSecondApplyUnderOneNameIsRefused(t *testing.T) {
	t.Parallel()
	m := newScene(t).mirrorOn(harness.SharedMongo(t))
	first := m.apply("APPLY_TOPICS=" + m.NS("o*"))
	first.AwaitReady()
	m.exits(m.apply("APPLY_TOPICS="+m.NS("users")).Wait(), 2, "TAILRACE_NAME", "another connector")
	first.AwaitReady()
}
