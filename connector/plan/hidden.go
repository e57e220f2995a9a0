package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format/fields"
	"tailrace/internal/setting"
)

// A path that has been hidden is published only once FIELDS_UNMASK confirms it,
// whether the settings have changed or the collection has a new name. What
// FIELDS_INCLUDE leaves out is hidden too, and is one entry in each list of paths.

// Hidden returns the paths that the masks, the exclusions and the pipeline keep out of records.
func (c *CollectionSettings) Hidden() []string {
	return union(c.Format.Fields.Hidden(), c.Format.Projection.Removed)
}

// Unconfirmed returns those of some paths that the settings would publish without having been told to.
func (c *CollectionSettings) Unconfirmed(paths []string) []string {
	return union(c.Format.Fields.Reveals(paths, slices.Concat(c.Format.Projection.Removed, c.Format.Fields.Unmask)))
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// HiddenAnywhere returns the paths that are hidden for any collection.
func (s Settings) HiddenAnywhere() (paths []string) {
	for i := range s.Profiles {
		paths = union(paths, s.Profiles[i].Hidden())
	}
	return paths
}

// HidesUnevenly reports whether some collection would publish a path that is hidden for another.
func (s Settings) HidesUnevenly() bool {
	hidden := s.HiddenAnywhere()
	return slices.ContainsFunc(s.Profiles, func(profile Profile) bool { return len(profile.Unconfirmed(hidden)) > 0 })
}

// HiddenButForCase returns the paths that would be hidden for a collection if rules ignored letter case.
func (s Settings) HiddenButForCase(namespace change.Namespace) (paths []string) {
	lower := lowerCase(namespace)
	misses := func(rule Rule) bool {
		return !slices.ContainsFunc(rule.Match, func(p change.Pattern) bool { return change.Pattern(lowerCase(change.Namespace(p))).Match(lower) })
	}
	for i := range s.Profiles {
		profile := &s.Profiles[i]
		if hidden := profile.Format.Fields.Hidden(); len(hidden) > 0 && !slices.ContainsFunc(profile.Rules, misses) {
			paths = union(paths, hidden)
		}
	}
	return paths
}

func lowerCase(n change.Namespace) change.Namespace {
	return change.Namespace{Database: strings.ToLower(n.Database), Collection: strings.ToLower(n.Collection)}
}

// patterns returns what is watched, and each part of it that a rule matches.
func (s Settings) patterns() change.Patterns {
	matched := map[string]change.Patterns{}
	for _, profile := range s.Profiles {
		for _, rule := range profile.Rules {
			matched[rule.Name] = rule.Match
		}
	}
	return slices.Concat(s.Watch, s.watchedParts(slices.Concat(slices.Collect(maps.Values(matched))...), s.Watch))
}

// watchedParts returns the overlaps between two lists that are watched.
func (s Settings) watchedParts(some, others change.Patterns) (parts change.Patterns) {
	for _, pattern := range some {
		for _, other := range others {
			if part, overlap := pattern.Intersect(other); overlap && s.Selector().Match(change.Namespace(part)) {
				parts = append(parts, part)
			}
		}
	}
	slices.SortFunc(parts, func(a, b change.Pattern) int { return change.Namespace(a).Compare(change.Namespace(b)) })
	return slices.Compact(parts)
}

// CheckHidden returns a *setting.Error if the settings would publish a path that a stored plan hides.
func (s Settings) CheckHidden(stored checkpoint.Plan) error {
	if len(stored.Hidden) == 0 {
		return nil
	}
	var earlier change.Patterns
	for pattern := range stored.Hidden {
		earlier = append(earlier, change.Pattern(pattern))
	}
	// A pattern stands for those of its collections that no narrower rule matches.
	for _, part := range s.watchedParts(earlier, s.patterns()) {
		name := change.Namespace(part)
		if paths := s.For(name).Unconfirmed(stored.HiddenFor(name)); len(paths) > 0 {
			return setting.Invalid("FIELDS_UNMASK", fmt.Errorf("these settings would publish %s of %s, which the connector has been hiding: "+
				"hide that again, or confirm it with TAILRACE_FIELDS_UNMASK=%s", strings.Join(paths, ","), part, fields.Confirmation(paths...)))
		}
	}
	return nil
}

// hiddenAfter returns what the plan's record says is hidden. It keeps what the
// stored one says of collections that are not watched now, for when they return.
func (s Settings) hiddenAfter(stored checkpoint.Plan) map[change.Namespace][]string {
	hidden := maps.Clone(stored.Hidden)
	maps.DeleteFunc(hidden, func(pattern change.Namespace, _ []string) bool { return s.Selector().Match(pattern) })
	if len(s.HiddenAnywhere()) == 0 && len(hidden) == 0 {
		return nil
	}
	if hidden == nil {
		hidden = map[change.Namespace][]string{}
	}
	for _, pattern := range s.patterns() {
		if name := change.Namespace(pattern); s.Selector().Match(name) {
			hidden[name] = s.For(name).Hidden()
		}
	}
	return hidden
}

// IsStored reports whether the stored state is laid out for the plan. The first
// release did not store what is hidden, so its record takes one more handover.
func (p *Plan) IsStored(stored checkpoint.Plan) bool {
	return stored.Hash == p.Hash && stored.Ready && (stored.Hidden != nil || len(p.Settings.HiddenAnywhere()) == 0)
}

// withheld returns what a collection may not publish after a handover, given
// what is known to have been hidden of the one that has its name now.
func (s Settings) withheld(old checkpoint.State, namespace change.Namespace, hidden []string) []string {
	if old.Position(namespace) != "" { // its stream shows every rename
		hidden = nil
	}
	return s.For(namespace).Unconfirmed(slices.Concat(old.Collections[namespace].Withheld, hidden))
}

// hiddenByUUID returns what was hidden of each collection that the state knows, under whatever name it has now.
func hiddenByUUID(old checkpoint.State) map[string][]string {
	hidden := map[string][]string{}
	for namespace, record := range old.Collections {
		hidden[record.UUID] = union(hidden[record.UUID], old.Plan.HiddenFor(namespace), record.Withheld)
		for _, renamed := range record.Renamed {
			hidden[renamed.UUID] = union(hidden[renamed.UUID], renamed.Hidden)
		}
	}
	delete(hidden, "")
	return hidden
}
