package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

// mostKnownPlans bounds what a group remembers. An older plan counts as new again.
const mostKnownPlans = 64

// Inputs are the collections or topics that a member reads, as names in which *
// stands for any run of characters. They are empty for a member of the first release.
type Inputs struct {
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// InputsOf returns the inputs of a member that watches some collections.
func InputsOf(watched change.Selector) (inputs Inputs) {
	for _, pattern := range watched.Include {
		inputs.Include = append(inputs.Include, pattern.String())
	}
	for _, pattern := range watched.Exclude {
		inputs.Exclude = append(inputs.Exclude, pattern.String())
	}
	return inputs
}

// disjoint reports whether it is certain that nothing is among both.
func (i Inputs) disjoint(other Inputs) bool {
	excluded := slices.Concat(i.Exclude, other.Exclude)
	for _, a := range i.Include {
		for _, b := range other.Include {
			both, overlap := change.IntersectGlobs(a, b)
			if overlap && !slices.ContainsFunc(excluded, func(pattern string) bool { return change.Glob(pattern, both) }) {
				return false
			}
		}
	}
	return len(i.Include) > 0 && len(other.Include) > 0
}

// conflict says why a member is refused: it is not an instance of the connector
// that runs, with other settings, but a second connector under the same name.
func conflict(running subscription) string {
	return fmt.Sprintf("another connector runs under this name on %s, and reads nothing that this one does (%.200s): "+
		"choose another name, or to replace that connector stop it first", running.Instance, strings.Join(running.Inputs.Include, ","))
}

func nameTaken(conflict string) error { return setting.Invalid("NAME", errors.New(conflict)) }

// incumbent returns the oldest member of the plan that ran in the latest
// generation, if it still has one. Members are sorted newest first.
func incumbent(members []subscription) (subscription, bool) {
	latest := slices.MaxFunc(members, func(a, b subscription) int { return cmp.Compare(a.Generation, b.Generation) })
	for _, member := range slices.Backward(members) {
		if member.Plan == latest.Running {
			return member, true
		}
	}
	return members[len(members)-1], false
}

// choosePlan returns a member whose plan runs next, and why any member is
// refused, by id. Members are sorted newest first, and none is leaving.
//
// A plan that the group has not seen before replaces the one that runs. A known
// plan does not, since its member may merely have restarted: it runs once the
// others have left, which is how a rollback ends.
func choosePlan(members []subscription, known []string) (chosen subscription, conflicts map[string]string) {
	running, found := incumbent(members)
	conflicts = map[string]string{}
	var admitted []subscription
	for _, member := range members {
		// One that has been admitted before is of this connector, however far a reload has taken its inputs or the others'.
		if member.Running == "" && member.Plan != running.Plan && member.Inputs.disjoint(running.Inputs) {
			conflicts[member.ID] = conflict(running)
		} else {
			admitted = append(admitted, member)
		}
	}
	for _, member := range admitted {
		if !slices.Contains(known, member.Plan) {
			return member, conflicts
		}
	}
	if found {
		return running, conflicts
	}
	return admitted[0], conflicts
}

// knownPlans returns those that any member has seen.
func knownPlans(members []subscription) (known []string) {
	for _, member := range members {
		known = remember(known, member.Known...)
	}
	return known
}

// remember adds plans to a list that has the most recent last.
func remember(known []string, plans ...string) []string {
	for _, plan := range plans {
		known = append(slices.DeleteFunc(known, func(other string) bool { return other == plan }), plan)
	}
	return known[max(0, len(known)-mostKnownPlans):]
}
