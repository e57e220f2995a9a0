// Package plan holds a connector's settings, and works out from them which
// worker reads which collection and where each starts. It does no I/O.
package plan

import (
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// manyNames in one database share a cursor, because each scans the whole oplog.
const manyNames = 8

// Plan gives each watched collection, present or future, exactly one worker.
type Plan struct {
	// Hash differs between plans that would publish different records.
	Hash     string
	Units    []*Unit // by name
	Settings Settings

	named        map[change.Namespace]*Unit
	transactions *Unit // of the collections with a transaction topic, or nil
}

// Unit is the work of one worker: one cursor.
type Unit struct {
	Name string
	// Scope is a collection, a database or, when zero, the cluster.
	Scope change.Namespace
	// Selector holds at least the unit's collections.
	Selector change.Selector
	Class    Class
	// SomeFold and AllFold say whether its collections can have, or all have, the document format.
	SomeFold, AllFold bool
}

// Class is what collections must have in common to share a cursor.
type Class struct {
	Pipeline     source.Pipeline
	FullDocument FullDocument // as far as the server is concerned
	Before       bool
	KeyOnly      bool
	SnapshotOnly bool
	Transactions bool // its collections have a transaction topic, and share the cursor whatever else they ask for
}

func (c CollectionSettings) class() Class {
	shared := Class{Pipeline: c.Pipeline, FullDocument: c.FullDocument, Before: c.Before != BeforeOff || c.Format.Unasked.Before,
		KeyOnly: c.needsOnlyKeys(), SnapshotOnly: c.Snapshot == SnapshotOnly, Transactions: c.TransactionTopic != ""}
	switch {
	case c.FullDocument.LooksUp() && c.Pipeline.ReadsDocument():
		shared.FullDocument = DocumentLookup
	case c.FullDocument == DocumentLookup: // we do that ourselves
		shared.FullDocument = DocumentOff
	case c.FullDocument == DocumentRequired: // and enforce this, to name the collection
		shared.FullDocument = DocumentWhenAvailable
	}
	return shared
}

// Folds reports whether a topic, folded by key, must equal its collection.
func (p *Profile) Folds() bool { return p.Format.Traits().Folds }

// Crowded returns the databases in which many collections are named.
func (s Settings) Crowded() (databases []string) {
	names := map[string]int{}
	for _, pattern := range s.Watch {
		if !pattern.Exact() {
			continue
		}
		names[pattern.Database]++
		if names[pattern.Database] == manyNames+1 {
			databases = append(databases, pattern.Database)
		}
	}
	return databases
}

// New lays out the workers. The names in the shared databases get no cursors of their own.
func New(settings Settings, shared []string) *Plan {
	p := &Plan{Settings: settings, named: map[change.Namespace]*Unit{}}
	wide := settings.Scope == ScopeCluster || slices.ContainsFunc(settings.Watch, func(p change.Pattern) bool { return !p.OneDatabase() })
	scopes := map[change.Namespace]change.Patterns{}
	var dedicated change.Patterns
	for _, pattern := range settings.Watch {
		scope := change.Namespace{Database: pattern.Database}
		switch alone := settings.Scope == ScopeCollection || settings.Scope == ScopeAuto && !slices.Contains(shared, pattern.Database); {
		case settings.Exclude.Covers(pattern):
			continue
		case pattern.Exact() && alone:
			scope = change.Namespace(pattern)
			dedicated = append(dedicated, pattern)
		case wide:
			scope = change.Namespace{}
		}
		scopes[scope] = append(scopes[scope], pattern)
	}
	for scope, patterns := range scopes {
		p.addUnits(scope, patterns, dedicated)
	}
	p.addTransactionUnit(dedicated)
	slices.SortFunc(p.Units, func(a, b *Unit) int { return strings.Compare(a.Name, b.Name) })
	p.Hash = p.hash()
	return p
}

// addUnits adds a unit for each class of collection that a scope's patterns can name.
func (p *Plan) addUnits(scope change.Namespace, patterns, dedicated change.Patterns) {
	profiles := map[Class][]*Profile{}
	for _, pattern := range patterns {
		for _, profile := range p.Settings.profilesOf(pattern) {
			if class := profile.class(); !class.Transactions {
				profiles[class] = append(profiles[class], profile)
			}
		}
	}
	for class, members := range profiles {
		unit := newUnit(scope, class, members)
		if len(profiles) > 1 {
			unit.Name += "#" + class.suffix()
		}
		for _, pattern := range patterns {
			if !pattern.Exact() || p.Settings.For(change.Namespace(pattern)).class() == class {
				unit.Selector.Include = append(unit.Selector.Include, pattern)
			}
		}
		if scope.Collection != "" {
			p.named[scope] = unit
		} else {
			unit.narrow(p.Settings, members, dedicated)
		}
		p.Units = append(p.Units, unit)
	}
}

func newUnit(scope change.Namespace, class Class, members []*Profile) *Unit {
	return &Unit{Name: scopeName(scope), Scope: scope, Class: class, SomeFold: slices.ContainsFunc(members, (*Profile).Folds),
		AllFold: !slices.ContainsFunc(members, func(member *Profile) bool { return !member.Folds() })}
}

// narrow takes from a shared unit's selector what certainly belongs to others.
func (u *Unit) narrow(settings Settings, members []*Profile, dedicated change.Patterns) {
	foreign := slices.Concat(settings.Exclude, dedicated)
	ours := map[string]bool{}
	for _, member := range members {
		for _, rule := range member.Rules {
			if !ours[rule.Name] {
				ours[rule.Name] = true
				u.Selector.Within = append(u.Selector.Within, rule.Match...)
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

// UnitOf returns the unit of a collection, or nil if it is not watched.
func (p *Plan) UnitOf(namespace change.Namespace) *Unit {
	if unit := p.named[namespace]; unit != nil || !p.Settings.Selector().Match(namespace) {
		return unit
	}
	class := p.Settings.For(namespace).class()
	if class.Transactions {
		return p.transactions
	}
	for _, unit := range p.Units {
		if unit.Class == class && unit.Selector.Match(namespace) {
			return unit
		}
	}
	return nil
}

// Names returns the collections that WATCH names outright.
func (p *Plan) Names() (names []change.Namespace) {
	for _, pattern := range p.Settings.Watch {
		if name := change.Namespace(pattern); pattern.Exact() && p.UnitOf(name) != nil {
			names = append(names, name)
		}
	}
	return names
}

// UnitNames returns the names of the units, in order.
func (p *Plan) UnitNames() (names []string) {
	for _, unit := range p.Units {
		names = append(names, unit.Name)
	}
	return names
}

// IsFirst reports whether a unit is the one that does what the connector must do
// only once: the handover, heartbeats and the audit of a pause.
func (p *Plan) IsFirst(unit *Unit) bool { return unit == p.Units[0] }

// AuditorOf returns the one unit that reports the drop of a database, if any cursor sees it.
func (p *Plan) AuditorOf(database string) *Unit {
	for _, unit := range p.Units {
		if unit.Scope.Collection == "" && unit.Selector.Include.Overlaps(change.Pattern{Database: database, Collection: "*"}) {
			return unit
		}
	}
	return nil
}
