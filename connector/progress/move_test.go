package progress

import (
	"testing"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

func restoredWith(record checkpoint.Collection) *Collection {
	return New("worker", checkpoint.Worker{}).Restore(change.Namespace{Database: "shop", Collection: "orders"}, &plan.Profile{}, record, false)
}

func TestAnotherUUIDIsAMoveOnlyOnAKnownCluster(t *testing.T) {
	c := restoredWith(checkpoint.Collection{UUID: "B", PreviousUUID: "A"})
	if c.MayHaveMoved("C") || !c.MayHaveMoved("A") {
		t.Error("before any event, only the previous UUID should be taken for a move")
	}
	if c.Recognise([]byte("C")) || c.MayHaveMoved("C") {
		t.Error("an event of another UUID vouches for the cluster")
	}
	if !c.Recognise([]byte("B")) || !c.MayHaveMoved("C") {
		t.Error("an event of the stored UUID does not vouch for the cluster")
	}
}

func TestOnlyTheDropOfALeftoverCopyIsPassedOver(t *testing.T) {
	for name, test := range map[string]struct {
		dropped, listed          string
		showsLeftovers, leftover bool
		uuid                     string
	}{
		"the move has ended":                     {"A", "B", true, true, "B"},
		"the move was aborted":                   {"B", "A", true, true, "A"},
		"it has moved again since":               {"A", "C", true, true, "B"},
		"the user may not see UUIDs":             {"A", "", true, true, "B"},
		"dropped and created after the move":     {"B", "C", true, false, "B"},
		"the same, with hidden UUIDs":            {"B", "", true, false, "B"},
		"dropped and created after an 8.0 abort": {"A", "C", false, false, "B"},
	} {
		c := restoredWith(checkpoint.Collection{UUID: "A"})
		c.Move("B")
		if got := c.DroppedLeftover(test.dropped, test.listed, test.showsLeftovers); got != test.leftover || c.Record().UUID != test.uuid {
			t.Errorf("%s: leftover is %t, and the UUID %s", name, got, c.Record().UUID)
		}
	}
}
