package group

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// anyGroup draws members of up to two plans that hold anything, conflicts included.
func anyGroup(t *rapid.T) []claim {
	plans := map[string][]string{}
	for _, plan := range []string{"a", "b"} {
		for unit := range rapid.IntRange(1, 9).Draw(t, "units") {
			plans[plan] = append(plans[plan], fmt.Sprint("unit", unit))
		}
	}
	claims := make([]claim, rapid.IntRange(1, 5).Draw(t, "members"))
	for i := range claims {
		plan := rapid.SampledFrom([]string{"a", "a", "b"}).Draw(t, "plan")
		claims[i] = claim{
			ID: fmt.Sprint("member", i), Started: int64(i), Plan: plan, Units: plans[plan],
			Held:       rapid.SliceOfDistinct(rapid.SampledFrom(plans[plan]), rapid.ID).Draw(t, "held"),
			Generation: rapid.Int32Range(1, 2).Draw(t, "generation"),
			Leaving:    rapid.IntRange(0, 5).Draw(t, "leaving") == 5,
		}
	}
	return claims
}

// settle lets members follow their shares for two rounds, which must be enough, and counts the units stopped.
func settle(t *rapid.T, claims []claim) (settled []claim, stopped int) {
	for range 2 {
		shares := assign(claims)
		claims = slices.DeleteFunc(slices.Clone(claims), func(c claim) bool { return c.Leaving })
		for i, c := range claims {
			units := slices.Sorted(slices.Values(shares[c.ID].Units))
			stopped += len(slices.DeleteFunc(slices.Clone(c.Held), func(unit string) bool { return slices.Contains(units, unit) }))
			claims[i].Held, claims[i].Generation = units, 3
		}
	}
	for id, share := range assign(claims) {
		at := slices.IndexFunc(claims, func(c claim) bool { return c.ID == id })
		if !slices.Equal(slices.Sorted(slices.Values(share.Units)), claims[at].Held) {
			t.Fatalf("still changing: %+v", claims)
		}
	}
	return claims, stopped
}

func TestNothingIsGivenOutWhileAnotherMemberHoldsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		claims := anyGroup(t)
		shares, owners := assign(rapid.Permutation(claims).Draw(t, "order")), map[string]claim{}
		for _, member := range claims {
			for _, unit := range shares[member.ID].Units {
				if _, taken := owners[unit]; taken || member.Leaving {
					t.Fatalf("%s is given to %s in %v", unit, member.ID, shares)
				}
				owners[unit] = member
				for _, other := range claims {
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
		claims, _ := settle(t, anyGroup(t))
		if len(claims) == 0 {
			return
		}
		newest, shares := claims[len(claims)-1], assign(claims)
		var held []string
		var loads []int
		for _, c := range claims {
			held = append(held, c.Held...)
			if superseded := c.Plan != newest.Plan; superseded != shares[c.ID].Superseded || superseded && len(c.Held) > 0 {
				t.Fatalf("%+v has the share %+v", c, shares[c.ID])
			} else if !superseded {
				loads = append(loads, len(c.Held))
			}
		}
		if slices.Sort(held); !slices.Equal(held, newest.Units) || slices.Max(loads)-slices.Min(loads) > 1 {
			t.Fatalf("%v are held in lots of %v", held, loads)
		}
	})
}

func TestOnlyUnitsThatMustMoveAreStopped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		claims := anyGroup(t)
		for i := range claims {
			claims[i].Plan, claims[i].Units, claims[i].Held, claims[i].Leaving = "a", claims[0].Units, nil, false
		}
		claims, _ = settle(t, claims)
		newcomer := claim{ID: "newcomer", Started: 99, Plan: "a", Units: claims[0].Units}
		if _, stopped := settle(t, append(slices.Clone(claims), newcomer)); stopped != len(newcomer.Units)/(len(claims)+1) {
			t.Fatalf("a newcomer to %+v stops %d units", claims, stopped)
		}
		dead := rapid.IntRange(0, len(claims)-1).Draw(t, "dead")
		if _, stopped := settle(t, slices.Delete(claims, dead, dead+1)); stopped != 0 {
			t.Fatalf("a death stops %d units", stopped)
		}
	})
}

// Both have had the same generation's share by now, in which the expelled member was told to let go.
func TestExpelledMemberThatIsStillDrainingDoesNotWinItsUnitBack(t *testing.T) {
	for _, started := range []int64{1, 3} {
		unit := []string{"orders"}
		shares := assign([]claim{
			{ID: "expelled", Started: started, Units: unit, Held: unit, Generation: 7, Revoked: map[string]int32{"orders": 5}},
			{ID: "successor", Started: 2, Units: unit, Held: unit, Generation: 7},
		})
		if len(shares["expelled"].Units) > 0 || !slices.Equal(shares["successor"].Units, unit) {
			t.Errorf("the shares are %v", shares)
		}
	}
}
