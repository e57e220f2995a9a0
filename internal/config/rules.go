package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/setting"
)

// rule is the variables RULE_NAME_MATCH and RULE_NAME_SETTING.
type rule struct {
	plan.Rule
	settings variables
}

func (r rule) prefix() string { return rulePrefix(r.Name) }

func rulePrefix(name string) string { return "RULE_" + name + "_" }

// match is the one name in a rule that is no setting.
const match = "MATCH"

// parseRules returns the rules, the most specific last.
func (v Values) parseRules() (rules []rule, err error) {
	for _, name := range slices.Sorted(maps.Keys(v.rules)) {
		found := rule{Name: name, settings: maps.Clone(v.rules[name])}
		patterns, set := found.settings[match]
		if !set {
			return nil, setting.Invalid(found.prefix()+match, errors.New("required: the names or patterns of the rule's collections"))
		}
		if err := found.Match.UnmarshalText([]byte(patterns)); err != nil {
			return nil, setting.Invalid(found.prefix()+match, err)
		}
		delete(found.settings, match)
		if _, err := parse[plan.CollectionSettings](found.settings, found.prefix()); err != nil {
			return nil, err
		}
		rules = append(rules, found)
	}
	slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(a.specificity(), b.specificity()) })
	return rules, nil
}

// specificity is that of the rule's widest pattern.
func (r rule) specificity() int {
	least := math.MaxInt
	for _, pattern := range r.Match {
		least = min(least, pattern.Specificity())
	}
	return least
}

// profiles returns the settings for each combination of rules that a watched collection can match.
func profiles(whole plan.Settings, all variables, rules []rule) (result []plan.Profile, err error) {
	included, excluded := change.NewIndex(whole.Watch), change.NewIndex(whole.Exclude)
	watched := func(p change.Pattern) bool { return included.Overlaps(p) && !excluded.Covers(p) }
	for _, r := range rules {
		if unmatched := slices.IndexFunc(r.Match, func(p change.Pattern) bool { return !watched(p) }); len(whole.Watch) > 0 && (unmatched >= 0 || len(r.Match) == 0) {
			return nil, setting.Invalid(r.prefix()+match, fmt.Errorf("%q can match nothing that is watched", r.Match[max(unmatched, 0):min(unmatched+1, len(r.Match))].String()))
		}
	}
	watch := whole.Watch
	if len(watch) == 0 {
		watch = change.Patterns{{Database: "*", Collection: "*"}}
	}
	found, err := combinations(watch, rules)
	if err != nil {
		return nil, setting.Invalid(rules[0].prefix()+match, err)
	}
	for _, chosen := range found {
		profile, err := newProfile(whole, all, chosen)
		if err != nil {
			return nil, err
		}
		result = append(result, profile)
	}
	slices.SortStableFunc(result, func(a, b plan.Profile) int {
		return cmp.Or(cmp.Compare(len(b.Rules), len(a.Rules)), strings.Compare(fmt.Sprint(a.Rules), fmt.Sprint(b.Rules)))
	})
	return result, nil
}

func newProfile(whole plan.Settings, all variables, rules []rule) (profile plan.Profile, err error) {
	merged, origin := variables{}, map[string]string{}
	for _, name := range names(byRule) {
		if value, set := all[name]; set {
			merged[name] = value
		}
	}
	if _, err := parse[plan.CollectionSettings](merged, ""); err != nil {
		return profile, err
	}
	for _, r := range rules {
		profile.Rules = append(profile.Rules, r.Rule)
		for name, value := range r.settings {
			if addsUp := name == "FIELDS_EXCLUDE" || name == "FIELDS_MASK" || name == "TOPIC_CONFIG"; addsUp && merged[name] != "" {
				value = merged[name] + "," + value
			}
			merged[name] = value
			origin[name] = r.prefix()
		}
	}
	profile.CollectionSettings, err = parse[plan.CollectionSettings](merged, "")
	if err == nil {
		err = profile.Complete(whole)
	}
	if bad, ok := errors.AsType[*setting.Error](err); ok {
		return profile, setting.Invalid(origin[bad.Variable]+bad.Variable, bad.Err)
	}
	for _, name := range names(secret) {
		delete(merged, name)
	}
	profile.Variables = merged
	return profile, err
}
