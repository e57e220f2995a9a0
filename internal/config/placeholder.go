package config

import (
	"maps"
	"slices"

	"tailrace/internal/setting"
)

// resolve replaces Kafka Connect's placeholders in every value.
func (v variables) resolve(environment []string) (err error) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		v[name], err = setting.Resolve(v[name], environment)
		if err != nil {
			return setting.Invalid(name, err)
		}
	}
	return nil
}
