package config

import (
	"strings"

	"tailrace/connector"
	"tailrace/internal/setting"
)

// Shown returns the variables that are set, by their full names, with a
// placeholder for each secret. Load must have accepted the environment.
func Shown(environment []string) map[string]string {
	all := collect(environment)
	open := withoutSecrets[Config](all)
	shown := map[string]string{}
	for name, value := range all {
		// A URL can hold a login or a key.
		if open[name] == "" || secretOfCollections(name) || strings.HasSuffix(name, "_URL") && strings.ContainsAny(value, "@?") {
			value = setting.Secret(value).String()
		}
		shown[setting.Prefix+name] = value
	}
	return shown
}

// secretOfCollections reports whether a variable is a secret that a rule can set, under a rule or not.
func secretOfCollections(variable string) bool {
	for _, name := range Names[connector.CollectionSettings]() {
		if strings.HasSuffix(variable, name) && len(withoutSecrets[connector.CollectionSettings](variables{name: "set"})) == 0 {
			return true
		}
	}
	return false
}
