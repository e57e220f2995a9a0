package connector

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// manyNames in one database share a cursor, because each scans the whole oplog.
const manyNames = 8

// Plan gives each watched collection, present or future, exactly one worker.
type Plan struct {
	// Hash differs between plans that would publish different records.
	Hash  string
	Units []*Unit // by name

	settings Settings
	named    map[change.Namespace]*Unit
}

// Unit is the work of one worker: one cursor.
type Unit struct {
	Name string
	// Scope is a collection, a database or, when zero, the cluster.
	Scope change.Namespace
	// Selector holds at least the unit's collections.
	Selector change.Selector
	class    class
}

// class is what collections must have in common to share a cursor.
type class struct {
	pipeline     source.Pipeline
	fullDocument FullDocument // as far as the server is concerned
	before       bool
	keyOnly      bool
	copyOnly     bool
}

func (c CollectionSettings) class() class {
	shared := class{pipeline: c.Pipeline, fullDocument: c.FullDocument, before: c.Before != BeforeOff,
		keyOnly: c.Format.Traits().KeyOnly, copyOnly: c.Snapshot == SnapshotOnly}
	switch looksUp := c.FullDocument == DocumentLookup || c.FullDocument == documentAnyhow; {
	case looksUp && c.Pipeline.ReadsDocument():
		shared.fullDocument = DocumentLookup
	case c.FullDocument == DocumentLookup: // we do that ourselves
		shared.fullDocument = DocumentOff
	case c.FullDocument == DocumentRequired: // and enforce this, to name the collection
		shared.fullDocument = DocumentWhenAvailable
	}
	return shared
}

// CheckWatch checks the settings that say what to read.
func (s Settings) CheckWatch() error {
	if len(s.Watch) == 0 {
		return setting.Invalid("WATCH", errors.New("required: names or patterns such as shop.orders,logs.*"))
	}
	for _, pattern := range s.Watch {
		switch {
		case change.Namespace(pattern).Internal():
			return setting.Invalid("WATCH", fmt.Errorf("%s is internal or temporary, and is never watched", pattern))
		case s.Scope == ScopeCollection && !pattern.Exact():
			return setting.Invalid("SCOPE", fmt.Errorf("a collection's cursor cannot see the collections that %s will match: use auto, database or cluster", pattern))
		case s.Scope == ScopeDatabase && !pattern.OneDatabase():
			return setting.Invalid("SCOPE", fmt.Errorf("a database's cursor cannot see the databases that %s will match: use auto or cluster", pattern))
		}
	}
	if !slices.ContainsFunc(s.Watch, func(p change.Pattern) bool { return !s.Exclude.Covers(p) }) {
		return setting.Invalid("EXCLUDE", errors.New("it leaves nothing of WATCH"))
	}
	return nil
}

// crowded returns the databases in which many collections are named.
func (s Settings) crowded() (databases []string) {
	names := map[string]int{}
	for _, pattern := range s.Watch {
		if pattern.Exact() {
			if names[pattern.Database]++; names[pattern.Database] == manyNames+1 {
				databases = append(databases, pattern.Database)
			}
		}
	}
	return databases
}

// NewPlan lays out the workers. The names in the shared databases get no cursors of their own.
func NewPlan(settings Settings, shared []string) *Plan {
	p := &Plan{settings: settings, named: map[change.Namespace]*Unit{}}
	wide := settings.Scope == ScopeCluster || slices.ContainsFunc(settings.Watch, func(p change.Pattern) bool { return !p.OneDatabase() })
	scopes := map[change.Namespace]change.Patterns{}
	var dedicated change.Patterns
	for _, pattern := range settings.Watch {
		scope := change.Namespace{Database: pattern.Database}
		switch alone := settings.Scope == ScopeCollection || settings.Scope == ScopeAuto && !slices.Contains(shared, pattern.Database); {
		case settings.Exclude.Covers(pattern):
			continue
		case pattern.Exact() && alone:
			scope, dedicated = change.Namespace(pattern), append(dedicated, pattern)
		case wide:
			scope = change.Namespace{}
		}
		scopes[scope] = append(scopes[scope], pattern)
	}
	for scope, patterns := range scopes {
		p.addUnits(scope, patterns, dedicated)
	}
	slices.SortFunc(p.Units, func(a, b *Unit) int { return strings.Compare(a.Name, b.Name) })
	p.Hash = p.hash()
	return p
}

// addUnits adds a unit for each class of collection that a scope's patterns can name.
func (p *Plan) addUnits(scope change.Namespace, patterns, dedicated change.Patterns) {
	profiles := map[class][]*Profile{}
	for _, pattern := range patterns {
		for _, profile := range p.settings.profilesOf(pattern) {
			profiles[profile.class()] = append(profiles[profile.class()], profile)
		}
	}
	for class, members := range profiles {
		unit := &Unit{Name: scopeName(scope), Scope: scope, class: class}
		if len(profiles) > 1 {
			unit.Name += "#" + digest(class)[:6]
		}
		for _, pattern := range patterns {
			if !pattern.Exact() || p.settings.For(change.Namespace(pattern)).class() == class {
				unit.Selector.Include = append(unit.Selector.Include, pattern)
			}
		}
		if scope.Collection != "" {
			p.named[scope] = unit
		} else {
			unit.narrow(p.settings, members, dedicated)
		}
		p.Units = append(p.Units, unit)
	}
}

// narrow takes from a shared unit's selector what certainly belongs to others.
func (u *Unit) narrow(settings Settings, members []*Profile, dedicated change.Patterns) {
	foreign := slices.Concat(settings.Exclude, dedicated)
	ours := map[string]bool{}
	for _, member := range members {
		for _, rule := range member.Rules {
			if !ours[rule.Name] {
				ours[rule.Name], u.Selector.Within = true, append(u.Selector.Within, rule.Match...)
			}
		}
	}
	if slices.ContainsFunc(members, func(member *Profile) bool { return len(member.Rules) == 0 }) {
		u.Selector.Within = nil
	}
	for _, profile := range settings.Profiles {
		for _, rule := range profile.Rules {
			if !ours[rule.Name] {
				foreign = append(foreign, rule.Match...)
			}
		}
	}
	for _, pattern := range foreign {
		if u.Selector.Include.Overlaps(pattern) && !u.Selector.Exclude.Covers(pattern) {
			u.Selector.Exclude = append(u.Selector.Exclude, pattern)
		}
	}
}

// profilesOf returns the profiles that a pattern's collections can have.
func (s Settings) profilesOf(pattern change.Pattern) (profiles []*Profile) {
	if pattern.Exact() {
		return []*Profile{s.For(change.Namespace(pattern))}
	}
	for i, profile := range s.Profiles {
		if !slices.ContainsFunc(profile.Rules, func(rule Rule) bool { return !rule.Match.Overlaps(pattern) }) {
			profiles = append(profiles, &s.Profiles[i])
		}
	}
	return profiles
}

func scopeName(scope change.Namespace) string {
	switch {
	case scope.Database == "":
		return "*.*"
	case scope.Collection == "":
		return scope.Database + ".*"
	}
	return scope.String()
}

// UnitOf returns the unit of a collection, or nil if it is not watched.
func (p *Plan) UnitOf(namespace change.Namespace) *Unit {
	if unit := p.named[namespace]; unit != nil || !p.settings.Selector().Match(namespace) {
		return unit
	}
	class := p.settings.For(namespace).class()
	for _, unit := range p.Units {
		if unit.class == class && unit.Selector.Match(namespace) {
			return unit
		}
	}
	return nil
}

// Names returns the collections that WATCH names outright.
func (p *Plan) Names() (names []change.Namespace) {
	for _, pattern := range p.settings.Watch {
		if name := change.Namespace(pattern); pattern.Exact() && p.UnitOf(name) != nil {
			names = append(names, name)
		}
	}
	return names
}

func (p *Plan) unitNames() (names []string) {
	for _, unit := range p.Units {
		names = append(names, unit.Name)
	}
	return names
}

func (p *Plan) hash() string {
	sorted := func(patterns change.Patterns) []string {
		return slices.Sorted(strings.SplitSeq(patterns.String(), ","))
	}
	s := p.settings
	lines := []string{fmt.Sprint(p.unitNames(), sorted(s.Watch), sorted(s.Exclude), s.Audit(), s.Delivery, s.OnHistoryLost)}
	for _, profile := range s.Profiles {
		for _, name := range slices.Sorted(maps.Keys(profile.Variables)) {
			lines = append(lines, name+"="+profile.Variables[name])
		}
		lines = append(lines, fmt.Sprint(profile.Rules))
	}
	return digest(lines)[:16]
}

func digest[T class | []string](value T) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", value)))
}
