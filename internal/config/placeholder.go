package config

import (
	"maps"
	"slices"

	"tailrace/internal/setting"
)

// resolved returns the values with Kafka Connect's placeholders replaced.
func (v Values) resolved() (_ Values, err error) {
	v.general, v.rules = maps.Clone(v.general), maps.Clone(v.rules)
	for name, rule := range v.rules {
		v.rules[name] = maps.Clone(rule)
	}
	for prefix, group := range v.groups {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			group[name], err = setting.Resolve(group[name], v.environment)
			if err != nil {
				return v, setting.Invalid(prefix+name, err)
			}
		}
	}
	return v, nil
}
