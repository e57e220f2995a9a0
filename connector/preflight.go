package connector

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// Preflight plans the workers and checks the settings against MongoDB, which it
// only reads. It returns a *setting.Error for settings that cannot work there.
func Preflight(ctx context.Context, settings Settings, reader source.Reader) (*Plan, error) {
	if err := reader.Inspect(ctx); err != nil {
		return nil, err
	}
	if err := checkVersion(settings, reader.Server); err != nil {
		return nil, err
	}
	var shared []string
	for _, database := range settings.crowded() {
		allowed, err := reader.MayWatch(ctx, change.Namespace{Database: database})
		if err != nil {
			return nil, err
		}
		if allowed {
			shared = append(shared, database)
		}
	}
	plan := NewPlan(settings, shared)
	catalog, err := reader.Catalog(ctx, settings.Selector())
	if err != nil {
		return nil, err
	}
	if err := plan.checkCollections(catalog); err != nil {
		return nil, err
	}
	if err := settings.checkRuleCase(slices.SortedFunc(maps.Keys(catalog), change.Namespace.Compare)); err != nil {
		return nil, err
	}
	checked := map[source.Pipeline]bool{"": true}
	for _, unit := range plan.Units {
		if pipeline := unit.class.pipeline; !checked[pipeline] {
			checked[pipeline] = true
			if err := reader.CheckPipeline(ctx, source.Spec{Scope: unit.Scope, Pipeline: pipeline}); err != nil {
				return nil, err
			}
		}
	}
	return plan, nil
}

func checkVersion(settings Settings, server mongodb.Server) error {
	tooOld := errors.New("stored images need MongoDB 6.0 or later, and this is 5.0")
	for _, profile := range settings.Profiles {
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

func (p *Plan) checkCollections(catalog map[change.Namespace]source.Info) error {
	for _, name := range p.Names() {
		info := catalog[name]
		if !info.Watchable() {
			return setting.Invalid("WATCH", errors.New(notWatchable(name, info.Kind)))
		}
		catalog[name] = info
	}
	owners := map[string]change.Namespace{}
	for _, name := range slices.SortedFunc(maps.Keys(catalog), change.Namespace.Compare) {
		profile := p.settings.For(name)
		topic, _ := profile.Format.Topic(profile.Topic, p.settings.Name, name)
		if err := p.settings.checkTopic(name, topic, owners[topic]); err != nil && catalog[name].Watchable() {
			return setting.Invalid("TOPIC", err)
		}
		owners[topic] = name
	}
	return nil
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
	lower := func(n change.Namespace) change.Namespace {
		return change.Namespace{Database: strings.ToLower(n.Database), Collection: strings.ToLower(n.Collection)}
	}
	for _, idle := range s.IdlePatterns(existing) {
		alike := change.Pattern(lower(change.Namespace(idle.Pattern)))
		missed := func(name change.Namespace) bool {
			return alike.Match(lower(name)) && !s.For(name).Format.Hides(idle.profile.Format)
		}
		if at := slices.IndexFunc(existing, missed); at >= 0 {
			return setting.Invalid(idle.Variable, fmt.Errorf("%s differs in letter case from %s, whose fields it would not hide: "+
				"spell it as MongoDB does", idle.Pattern, existing[at]))
		}
	}
	return nil
}

// checkTopic returns why a collection may not use a topic, which other, if not zero, uses too.
func (s Settings) checkTopic(namespace change.Namespace, topic string, other change.Namespace) error {
	folds := func(n change.Namespace) bool { return s.For(n).Format.Traits().Folds }
	switch {
	case topic == s.CheckpointTopic || topic == s.Audit() && topic != "":
		return fmt.Errorf("%s would be published to %s, which is Tailrace's own topic: change TAILRACE_TOPIC, TAILRACE_AUDIT_TOPIC or TAILRACE_CHECKPOINT_TOPIC", namespace, topic)
	case other != (change.Namespace{}) && (folds(namespace) || folds(other)):
		return fmt.Errorf("%s and %s would share the topic %s, but a document topic belongs to one collection: put {db} and {collection} in TAILRACE_TOPIC", other, namespace, topic)
	}
	return nil
}

func notWatchable(namespace change.Namespace, kind string) string {
	if kind == "timeseries" {
		kind = "time-series collection"
	}
	return fmt.Sprintf("%s is a %s, for which MongoDB has no change stream", namespace, kind)
}
