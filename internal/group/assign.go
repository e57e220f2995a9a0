package group

import (
	"cmp"
	"slices"
)

// A subscription is what a member tells the group's leader when it joins. Its
// JSON names are shared with instances of earlier releases.
type subscription struct {
	ID         string   `json:"-"` // the coordinator's name for the member
	Instance   string   `json:"instance"`
	Started    int64    `json:"started"` // Unix nanoseconds
	Plan       string   `json:"plan"`
	Units      []string `json:"units"`
	Held       []string `json:"held"`       // running or draining
	Generation int32    `json:"generation"` // of its latest assignment
	Leaving    bool     `json:"leaving"`
	Serial     uint64   `json:"serial"` // a subscription that is unchanged would not start a rebalance
	// Revoked has, for each held unit that its latest assignment lacked, the last generation that gave it.
	Revoked map[string]int32 `json:"revoked,omitempty"`

	Inputs  Inputs   `json:"inputs,omitzero"`
	Running string   `json:"running,omitempty"` // from its latest assignment
	Known   []string `json:"known,omitempty"`
}

// An assignment is what the leader tells a member to hold.
type assignment struct {
	Units      []string `json:"units"`
	Superseded bool     `json:"superseded"`
	Running    string   `json:"running,omitempty"`  // the plan that runs
	Known      []string `json:"known,omitempty"`    // the plans that the group has seen
	Conflict   string   `json:"conflict,omitempty"` // why the member must leave
}

// assign returns each member's assignment by id.
func assign(subscriptions []subscription) map[string]assignment {
	subscriptions = newestFirst(subscriptions)
	assignments := make(map[string]assignment, len(subscriptions))
	staying := slices.DeleteFunc(slices.Clone(subscriptions), func(s subscription) bool { return s.Leaving })
	if len(staying) == 0 {
		return assignments
	}
	known := knownPlans(subscriptions)
	chosen, conflicts := choosePlan(staying, known)
	for _, member := range slices.Backward(staying) {
		if conflicts[member.ID] == "" {
			known = remember(known, member.Plan)
		}
	}
	units := assignUnits(subscriptions, chosen)
	for _, member := range subscriptions {
		assignments[member.ID] = assignment{Units: units[member.ID], Superseded: member.Plan != chosen.Plan,
			Running: chosen.Plan, Known: known, Conflict: conflicts[member.ID]}
	}
	return assignments
}

func newestFirst(subscriptions []subscription) []subscription {
	return slices.SortedFunc(slices.Values(subscriptions), func(a, b subscription) int {
		return cmp.Or(cmp.Compare(b.Started, a.Started), cmp.Compare(a.ID, b.ID))
	})
}

// assignUnits spreads a plan evenly over the members that have it, with as few
// moves as possible. A unit that another member still holds goes to nobody, nor
// does any new unit while one of another plan is held. Its owner stops it and
// joins again, and the next rebalance assigns it.
func assignUnits(subscriptions []subscription, chosen subscription) map[string][]string {
	var active, otherPlans []subscription
	for _, member := range subscriptions {
		switch {
		case member.Plan == chosen.Plan && !member.Leaving:
			active = append(active, member)
		case member.Plan != chosen.Plan && len(member.Held) > 0:
			otherPlans = append(otherPlans, member)
		}
	}
	owners, assigned := ownersOf(subscriptions, chosen.Plan), map[string][]string{}
	for i, units := range balance(chosen.Units, active, owners) {
		member := active[i]
		outdated := slices.ContainsFunc(otherPlans, func(other subscription) bool { return other.Generation > member.Generation })
		assigned[member.ID] = slices.DeleteFunc(units, func(unit string) bool {
			if owner, held := owners[unit]; held {
				return owner != member.ID || outdated
			}
			return len(otherPlans) > 0
		})
	}
	return assigned
}

// ownersOf returns the member id that holds each unit of a plan. A member that
// was removed for silence returns with units that have been given to others
// since; the later generation wins.
func ownersOf(subscriptions []subscription, plan string) map[string]string {
	owners, latest := map[string]string{}, map[string]int32{}
	for _, member := range subscriptions {
		for _, unit := range member.Held {
			if given := cmp.Or(member.Revoked[unit], member.Generation); member.Plan == plan && given >= latest[unit] {
				owners[unit] = member.ID
				latest[unit] = given
			}
		}
	}
	return owners
}

// balance returns the units that each of members should end with.
func balance(units []string, members []subscription, owners map[string]string) [][]string {
	indexes := make(map[string]int, len(members))
	for i, member := range members {
		indexes[member.ID] = i
	}
	planned := make([][]string, len(members))
	var free []string
	for _, unit := range units {
		if index, held := indexes[owners[unit]]; held {
			planned[index] = append(planned[index], unit)
		} else {
			free = append(free, unit)
		}
	}
	quotas := quotasOf(planned, len(units))
	for i, own := range planned {
		if len(own) > quotas[i] {
			free = append(free, own[quotas[i]:]...)
			planned[i] = own[:quotas[i]]
		}
	}
	for i, own := range planned {
		lacking := quotas[i] - len(own)
		planned[i] = append(own, free[:lacking]...)
		free = free[lacking:]
	}
	return planned
}

// quotasOf divides total evenly, and leaves the remainder with the members that have most.
func quotasOf(planned [][]string, total int) []int {
	order := make([]int, len(planned))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(planned[b]), len(planned[a])) })
	quotas := make([]int, len(planned))
	for rank, i := range order {
		quotas[i] = total / len(planned)
		if rank < total%len(planned) {
			quotas[i]++
		}
	}
	return quotas
}
