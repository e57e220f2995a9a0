package group

import (
	"cmp"
	"slices"
)

// A claim is what a member tells the group's leader when it joins.
type claim struct {
	ID         string   `json:"-"` // the coordinator's name for the member
	Instance   string   `json:"instance"`
	Started    int64    `json:"started"` // Unix nanoseconds
	Plan       string   `json:"plan"`
	Units      []string `json:"units"`
	Held       []string `json:"held"`       // running or draining
	Generation int32    `json:"generation"` // of its latest share
	Leaving    bool     `json:"leaving"`
	Serial     uint64   `json:"serial"` // a claim that is unchanged would not start a rebalance
	// Revoked has, for each held unit that its latest share lacked, the last generation that gave it.
	Revoked map[string]int32 `json:"revoked,omitempty"`
}

// A share is what the leader tells a member to hold.
type share struct {
	Units      []string `json:"units"`
	Superseded bool     `json:"superseded"`
}

// assign returns each member's share by id.
//
// The newest member's plan is spread evenly over those that have it, with as few
// moves as possible. A unit that another member still holds is in no share, nor
// is any new unit while one of another plan is held. Its holder lets go and
// joins again, and the next round gives it out.
func assign(claims []claim) map[string]share {
	claims = slices.SortedFunc(slices.Values(claims), func(a, b claim) int {
		return cmp.Or(cmp.Compare(b.Started, a.Started), cmp.Compare(a.ID, b.ID))
	})
	shares := make(map[string]share, len(claims))
	newest := slices.IndexFunc(claims, func(c claim) bool { return !c.Leaving })
	if newest < 0 {
		return shares
	}
	plan := claims[newest].Plan
	var active, foreign []claim
	for _, c := range claims {
		if c.Plan != plan {
			shares[c.ID] = share{Superseded: true}
			if len(c.Held) > 0 {
				foreign = append(foreign, c)
			}
		} else if !c.Leaving {
			active = append(active, c)
		}
	}
	holders := holdersOf(claims, plan)
	for i, units := range spread(claims[newest].Units, active, holders) {
		member := active[i]
		outdated := slices.ContainsFunc(foreign, func(c claim) bool { return c.Generation > member.Generation })
		shares[member.ID] = share{Units: slices.DeleteFunc(units, func(unit string) bool {
			if holder, held := holders[unit]; held {
				return holder != member.ID || outdated
			}
			return len(foreign) > 0
		})}
	}
	return shares
}

// holdersOf returns the member id that holds each unit of a plan. A member that
// was expelled for silence returns with units that have been given to others
// since; the later generation wins.
func holdersOf(claims []claim, plan string) map[string]string {
	holders, latest := map[string]string{}, map[string]int32{}
	for _, c := range claims {
		for _, unit := range c.Held {
			if given := cmp.Or(c.Revoked[unit], c.Generation); c.Plan == plan && given >= latest[unit] {
				holders[unit], latest[unit] = c.ID, given
			}
		}
	}
	return holders
}

// spread returns the units that each of members should end with.
func spread(units []string, members []claim, holders map[string]string) [][]string {
	places := make(map[string]int, len(members))
	for i, member := range members {
		places[member.ID] = i
	}
	lots := make([][]string, len(members))
	var free []string
	for _, unit := range units {
		if place, held := places[holders[unit]]; held {
			lots[place] = append(lots[place], unit)
		} else {
			free = append(free, unit)
		}
	}
	quotas := quotasOf(lots, len(units))
	for i, lot := range lots {
		if len(lot) > quotas[i] {
			lots[i], free = lot[:quotas[i]], append(free, lot[quotas[i]:]...)
		}
	}
	for i, lot := range lots {
		lacking := quotas[i] - len(lot)
		lots[i], free = append(lot, free[:lacking]...), free[lacking:]
	}
	return lots
}

// quotasOf divides total evenly, and leaves the remainder with the fullest lots.
func quotasOf(lots [][]string, total int) []int {
	order := make([]int, len(lots))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(len(lots[b]), len(lots[a])) })
	quotas := make([]int, len(lots))
	for rank, i := range order {
		if quotas[i] = total / len(lots); rank < total%len(lots) {
			quotas[i]++
		}
	}
	return quotas
}
