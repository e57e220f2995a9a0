package checkpoint

import (
	"slices"

	"tailrace/internal/change"
)

// mostEarlierPlans bounds the plan's record. Settings from before those count as new again.
const mostEarlierPlans = 32

// Plan says which settings the other records were laid out for.
type Plan struct {
	Hash string `json:"hash"`
	// Ready is false while collections are being handed to new workers.
	Ready bool `json:"ready"`
	// Earlier has the hashes of the plans before this one, oldest first.
	Earlier []string `json:"earlier,omitempty"`
	// Hidden has the paths that are kept out of records, by name or pattern.
	Hidden map[change.Namespace][]string `json:"hidden,omitempty"`
}

// Hashes returns those of the plans that have run, oldest first.
func (p Plan) Hashes() []string {
	if p.Hash == "" {
		return p.Earlier
	}
	hashes := append(slices.DeleteFunc(slices.Clone(p.Earlier), func(hash string) bool { return hash == p.Hash }), p.Hash)
	return hashes[max(0, len(hashes)-mostEarlierPlans):]
}

// withdrawn returns the record with which no worker runs until the next handover.
func (p Plan) withdrawn() *Plan { return &Plan{Earlier: p.Hashes(), Hidden: p.Hidden} }

// HiddenFor returns the paths that are hidden for a collection or a pattern:
// those of every entry that covers it, unless a narrower one does too.
func (p Plan) HiddenFor(name change.Namespace) (paths []string) {
	if paths, found := p.Hidden[name]; found {
		return paths
	}
	var covering []change.Namespace
	for pattern := range p.Hidden {
		if change.Pattern(pattern).Match(name) {
			covering = append(covering, pattern)
		}
	}
	for _, pattern := range covering {
		narrower := func(other change.Namespace) bool {
			return change.Pattern(pattern).Match(other) && !change.Pattern(other).Match(pattern)
		}
		if !slices.ContainsFunc(covering, narrower) {
			paths = append(paths, p.Hidden[pattern]...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
