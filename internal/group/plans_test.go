package group

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// rebalance lets members take the assignments of one generation, and returns the plan that runs.
func rebalance(members []subscription, generation int32) (running string) {
	assignments := assign(members)
	for i, member := range members {
		running = assignments[member.ID].Running
		members[i].Running = running
		members[i].Known = assignments[member.ID].Known
		members[i].Generation = generation
	}
	return running
}

func TestOnlyANewPlanOrItsLastMemberLeavingEndsAPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var members []subscription
		var seen []string
		running := ""
		for step := range int32(30) {
			has := func(member subscription) bool { return member.Plan == running }
			want := running
			if len(members) > 1 && rapid.Bool().Draw(t, "leaves") {
				at := rapid.IntRange(0, len(members)-1).Draw(t, "who")
				members = slices.Delete(members, at, at+1)
				if !slices.ContainsFunc(members, has) {
					want = members[len(members)-1].Plan
				}
			} else {
				plan := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "plan")
				members = append(members, subscription{ID: fmt.Sprint(step), Started: int64(step), Plan: plan})
				if !slices.Contains(seen, plan) {
					want = plan
				}
				seen = append(seen, plan)
			}
			running = rebalance(members, step+1)
			if running != want {
				t.Fatalf("%s runs, want %s: %+v", running, want, members)
			}
		}
	})
}

func TestPlanThatRanBeforeTheGroupFormedDoesNotDisplaceIt(t *testing.T) {
	members := []subscription{{ID: "live", Started: 1, Plan: "new"}}
	rebalance(members, 1)
	members = append(members, subscription{ID: "restarted", Started: 2, Plan: "old", Known: []string{"old", "new"}})
	if running := rebalance(members, 2); running != "new" {
		t.Errorf("%s runs", running)
	}
}

func TestMemberIsRefusedOnlyIfItSharesNoInput(t *testing.T) {
	first := Inputs{Include: []string{"shop.*", "logs.web"}, Exclude: []string{"shop.users"}}
	for input, refused := range map[string]bool{"shop.orders": false, "*.web": false, "shop.users": true, "crm.*": true, "logs.db": true, "": false} {
		members := []subscription{{ID: "first", Started: 1, Plan: "first", Inputs: first}}
		rebalance(members, 1)
		second := subscription{ID: "second", Started: 2, Plan: "second"}
		if input != "" {
			second.Inputs.Include = []string{input}
		}
		assignments := assign(append(members, second))
		if got := assignments["second"]; (got.Conflict != "") != refused || assignments["first"].Superseded == refused || assignments["first"].Conflict != "" {
			t.Errorf("%q: %+v", input, assignments)
		}
	}
}

func TestMemberThatReloadsIsNeverTakenForAnotherConnector(t *testing.T) {
	before, after := Inputs{Include: []string{"shop.*"}}, Inputs{Include: []string{"crm.*"}}
	members := []subscription{{ID: "a", Started: 1, Plan: "before", Inputs: before}, {ID: "b", Started: 2, Plan: "before", Inputs: before}}
	rebalance(members, 1)
	members[0].Plan, members[0].Inputs = "after", after
	for generation := range int32(2) {
		if got := assign(members); got["a"].Conflict != "" || got["b"].Conflict != "" || !got["b"].Superseded {
			t.Fatalf("%+v", got)
		}
		rebalance(members, 2+generation)
	}
}
