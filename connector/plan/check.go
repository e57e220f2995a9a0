package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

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
	return s.checkTransactions()
}

// CheckServer refuses settings that a MongoDB release cannot serve.
func (s Settings) CheckServer(server mongodb.Server) error {
	tooOld := errors.New("stored images need MongoDB 6.0 or later, and this is 5.0")
	for _, profile := range s.Profiles {
		switch {
		case server.Major >= 6:
		case profile.FullDocument == DocumentWhenAvailable || profile.FullDocument == DocumentRequired:
			return setting.Invalid("FULL_DOCUMENT", fmt.Errorf("%w: use lookup", tooOld))
		case profile.Before != BeforeOff:
			return setting.Invalid("BEFORE", tooOld)
		}
	}
	return nil
}

// CheckCatalog refuses settings that cannot work for the watched collections that exist.
func (p *Plan) CheckCatalog(existing map[change.Namespace]source.Info) error {
	catalog := map[change.Namespace]source.Info{}
	maps.Copy(catalog, existing)
	for _, name := range p.Names() {
		info := catalog[name]
		if !info.Watchable() {
			return setting.Invalid("WATCH", errors.New(NotWatchable(name, info.Kind)))
		}
		catalog[name] = info
	}
	owners := map[string]change.Namespace{}
	names := slices.SortedFunc(maps.Keys(catalog), change.Namespace.Compare)
	for _, name := range names {
		topic := p.Settings.TopicOf(name, "")
		if err := p.Settings.CheckTopic(name, topic, owners[topic]); err != nil && catalog[name].Watchable() {
			return setting.Invalid("TOPIC", err)
		}
		owners[topic] = name
	}
	return p.Settings.checkRuleCase(names)
}

// An IdlePattern is a rule's name or pattern that matches no collection.
type IdlePattern struct {
	Variable string // without the prefix
	Pattern  change.Pattern
	profile  *Profile // one that has the rule
}

// IdlePatterns returns those that match none of some collections, once for each profile with their rule.
func (s Settings) IdlePatterns(existing []change.Namespace) (idle []IdlePattern) {
	for i, profile := range s.Profiles {
		for _, rule := range profile.Rules {
			for _, pattern := range rule.Match {
				if !slices.ContainsFunc(existing, pattern.Match) {
					idle = append(idle, IdlePattern{"RULE_" + rule.Name + "_MATCH", pattern, &s.Profiles[i]})
				}
			}
		}
	}
	return idle
}

// checkRuleCase refuses a rule whose masks miss a collection only by letter case.
func (s Settings) checkRuleCase(existing []change.Namespace) error {
	for _, idle := range s.IdlePatterns(existing) {
		alike := change.Pattern(lowerCase(change.Namespace(idle.Pattern)))
		missed := func(name change.Namespace) bool {
			return alike.Match(lowerCase(name)) && !s.For(name).Format.Hides(idle.profile.Format)
		}
		if at := slices.IndexFunc(existing, missed); at >= 0 {
			return setting.Invalid(idle.Variable, fmt.Errorf("%s differs in letter case from %s, whose fields it would not hide: "+
				"spell it as MongoDB does", idle.Pattern, existing[at]))
		}
	}
	return nil
}

// CheckTopic returns why a collection may not use a topic, which other, if not zero, uses too.
func (s Settings) CheckTopic(namespace change.Namespace, topic string, other change.Namespace) error {
	folds := func(n change.Namespace) bool { return s.For(n).Format.Traits().Folds }
	switch {
	case s.TransactionProfile(topic) != nil:
		return fmt.Errorf("%s would be published to %s, which is a transaction topic: change TAILRACE_TOPIC or TAILRACE_TRANSACTION_TOPIC", namespace, topic)
	case topic == s.CheckpointTopic || topic == s.Audit() && topic != "":
		return fmt.Errorf("%s would be published to %s, which is Tailrace's own topic: change TAILRACE_TOPIC, TAILRACE_AUDIT_TOPIC or TAILRACE_CHECKPOINT_TOPIC", namespace, topic)
	case s.takesDeadLetters(topic):
		return fmt.Errorf("%s would be published to %s, which takes dead letters: change TAILRACE_TOPIC or TAILRACE_DEAD_LETTER_TOPIC", namespace, topic)
	case folds(namespace) && folds(other) && s.For(namespace).sharesTopic() && s.For(other).sharesTopic():
	case other != (change.Namespace{}) && (folds(namespace) || folds(other)):
		return fmt.Errorf("%s and %s would share the topic %s, but a document topic belongs to one collection: "+
			"put {db} and {collection} in TAILRACE_TOPIC, or give both the document format and TAILRACE_KEY=namespace-id", other, namespace, topic)
	}
	return nil
}

// NotWatchable says why a view or a time-series collection is not published.
func NotWatchable(namespace change.Namespace, kind string) string {
	if kind == "timeseries" {
		kind = "time-series collection"
	}
	return fmt.Sprintf("%s is a %s, for which MongoDB has no change stream", namespace, kind)
}
