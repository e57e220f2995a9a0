package group

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// anyGroup draws members of up to two plans that hold anything, conflicts included.
func anyGroup(t *rapid.T) []subscription {
	plans := map[string][]string{}
	for _, plan := range []string{"a", "b"} {
		for unit := range rapid.IntRange(1, 9).Draw(t, "units") {
			plans[plan] = append(plans[plan], fmt.Sprint("unit", unit))
		}
	}
	subscriptions := make([]subscription, rapid.IntRange(1, 5).Draw(t, "members"))
	for i := range subscriptions {
		plan := rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "plan")
		subscriptions[i] = subscription{
			ID: fmt.Sprint("member", i), Started: int64(i), Plan: plan, Units: plans[plan],
			Held:       rapid.SliceOfDistinct(rapid.SampledFrom(plans[plan]), rapid.ID).Draw(t, "held"),
			Generation: rapid.Int32Range(1, 2).Draw(t, "generation"),
			Leaving:    rapid.IntRange(0, 5).Draw(t, "leaving") == 5,
		}
	}
	return subscriptions
}

// settle lets members follow their assignments for two rounds, which must be enough, and counts the units stopped.
func settle(t *rapid.T, subscriptions []subscription) (settled []subscription, stopped int) {
	for range 2 {
		assignments := assign(subscriptions)
		subscriptions = slices.DeleteFunc(slices.Clone(subscriptions), func(c subscription) bool { return c.Leaving })
		for i, c := range subscriptions {
			units := slices.Sorted(slices.Values(assignments[c.ID].Units))
			stopped += len(slices.DeleteFunc(slices.Clone(c.Held), func(unit string) bool { return slices.Contains(units, unit) }))
			subscriptions[i].Held = units
			subscriptions[i].Generation = 3
		}
	}
	for id, assignment := range assign(subscriptions) {
		at := slices.IndexFunc(subscriptions, func(c subscription) bool { return c.ID == id })
		if !slices.Equal(slices.Sorted(slices.Values(assignment.Units)), subscriptions[at].Held) {
			t.Fatalf("still changing: %+v", subscriptions)
		}
	}
	return subscriptions, stopped
}

func TestNothingIsGivenOutWhileAnotherMemberHoldsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subscriptions := anyGroup(t)
		assignments, owners := assign(rapid.Permutation(subscriptions).Draw(t, "order")), map[string]subscription{}
		for _, member := range subscriptions {
			for _, unit := range assignments[member.ID].Units {
				if _, taken := owners[unit]; taken || member.Leaving {
					t.Fatalf("%s is given to %s in %v", unit, member.ID, assignments)
				}
				owners[unit] = member
				for _, other := range subscriptions {
					conflicts := other.ID != member.ID && (slices.Contains(other.Held, unit) || other.Plan != member.Plan && len(other.Held) > 0)
					if conflicts && (!slices.Contains(member.Held, unit) || other.Generation > member.Generation) {
						t.Fatalf("%s gets %s while %s holds %v", member.ID, unit, other.ID, other.Held)
					}
				}
			}
		}
	})
}

func TestTheNewestPlanEndsSpreadEvenly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subscriptions, _ := settle(t, anyGroup(t))
		if len(subscriptions) == 0 {
			return
		}
		newest, assignments := subscriptions[len(subscriptions)-1], assign(subscriptions)
		var held []string
		var loads []int
		for _, c := range subscriptions {
			held = append(held, c.Held...)
			if superseded := c.Plan != newest.Plan; superseded != assignments[c.ID].Superseded || superseded && len(c.Held) > 0 {
				t.Fatalf("%+v has the assignment %+v", c, assignments[c.ID])
			} else if !superseded {
				loads = append(loads, len(c.Held))
			}
		}
		slices.Sort(held)
		if !slices.Equal(held, newest.Units) || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("%v are held, so many by each member: %v", held, loads)
		}
	})
}

func TestOnlyUnitsThatMustMoveAreStopped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		subscriptions := anyGroup(t)
		for i := range subscriptions {
			subscriptions[i].Plan = "a"
			subscriptions[i].Units = subscriptions[0].Units
			subscriptions[i].Held = nil
			subscriptions[i].Leaving = false
		}
		subscriptions, _ = settle(t, subscriptions)
		newcomer := subscription{ID: "newcomer", Started: 99, Plan: "a", Units: subscriptions[0].Units}
		if _, stopped := settle(t, append(slices.Clone(subscriptions), newcomer)); stopped != len(newcomer.Units)/(len(subscriptions)+1) {
			t.Fatalf("a newcomer to %+v stops %d units", subscriptions, stopped)
		}
		dead := rapid.IntRange(0, len(subscriptions)-1).Draw(t, "dead")
		if _, stopped := settle(t, slices.Delete(subscriptions, dead, dead+1)); stopped != 0 {
			t.Fatalf("a death stops %d units", stopped)
		}
	})
}

// Both have had the same generation's assignment by now, in which the removed member was told to let go.
func TestRemovedMemberThatIsStillDrainingDoesNotWinItsUnitBack(t *testing.T) {
	for _, started := range []int64{1, 3} {
		unit := []string{"orders"}
		assignments := assign([]subscription{
			{ID: "removed", Started: started, Units: unit, Held: unit, Generation: 7, Revoked: map[string]int32{"orders": 5}},
			{ID: "successor", Started: 2, Units: unit, Held: unit, Generation: 7},
		})
		if len(assignments["removed"].Units) > 0 || !slices.Equal(assignments["successor"].Units, unit) {
			t.Errorf("the assignments are %v", assignments)
		}
	}
}
