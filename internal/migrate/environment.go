package migrate

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/setting"
)

// Environment returns the variables as config.Load takes them.
func (m *Migration) Environment() []string { return Entries(m.Variables) }

// Entries returns variables in the form NAME=value.
func Entries(variables []Variable) (all []string) {
	for _, v := range variables {
		all = append(all, setting.Prefix+v.Name+"="+v.Value)
	}
	return all
}

// settingOf returns the name of the setting to which an entry of an environment gives a value, or "".
func settingOf(entry string) string {
	name, value, _ := strings.Cut(strings.ToUpper(entry), "=")
	if name, ours := strings.CutPrefix(name, setting.Prefix); ours && strings.TrimSpace(value) != "" {
		return name
	}
	return ""
}

func has(environment []string, name string) bool {
	return slices.ContainsFunc(environment, func(entry string) bool { return settingOf(entry) == name })
}

// without returns the variables but for those that yield. MongoDB's address takes its login with it.
func (m *Migration) without(yields func(Variable) bool) []Variable {
	address := slices.ContainsFunc(m.Variables, func(v Variable) bool { return v.Name == "MONGO_URI" && yields(v) })
	return slices.DeleteFunc(slices.Clone(m.Variables), func(v Variable) bool {
		return yields(v) || address && (v.Name == "MONGO_USERNAME" || v.Name == "MONGO_PASSWORD")
	})
}

// Printed returns the variables to load on top of an environment. They lack
// the addresses and logins that would clash with the environment's, or spoil them.
func (m *Migration) Printed(environment []string) []Variable {
	hidden := func(name string) bool { return placeholder.MatchString(m.variable(name).Value) }
	return m.without(func(v Variable) bool {
		return has(environment, v.Name+"_FILE") || isLocal(v.Name) && has(environment, v.Name) && (hidden(v.Name) || v.Name == "MONGO_URI" && hidden("MONGO_PASSWORD"))
	})
}

// isLocal reports whether a setting depends on where Tailrace runs, or is one that a connector's file cannot give.
func isLocal(name string) bool {
	return slices.ContainsFunc([]string{"MONGO_URI*", "MONGO_USERNAME", "MONGO_PASSWORD*", "KAFKA_*", "SCHEMA_REGISTRY_*", "CHECKPOINT_TOPIC", "CONNECTOR_JAVA"},
		func(pattern string) bool { return change.Glob(pattern, name) })
}

// Settings returns the translated settings, with the addresses and logins that an environment has.
func (m *Migration) Settings(environment []string) (config.Config, error) {
	ours := m.without(func(v Variable) bool {
		return isLocal(v.Name) && (has(environment, v.Name) || has(environment, v.Name+"_FILE"))
	})
	for _, v := range ours {
		if found := foreignPlaceholder(v.Value); found != "" {
			return config.Config{}, setting.Invalid(v.Name, fmt.Errorf("%s cannot be resolved: set this variable, or put the value in %s", found, v.option))
		}
	}
	theirs := slices.DeleteFunc(slices.Clone(environment), func(entry string) bool { return settingOf(entry) != "" && !isLocal(settingOf(entry)) })
	settings, err := config.Load(append(theirs, Entries(ours)...))
	if err != nil {
		return settings, err
	}
	return settings, settings.ForCheckpoints()
}

// partition returns the source partition under which the connector stores its offset.
func (m *Migration) partition(settings config.Config) (map[string]string, error) {
	uri, err := setting.Reveal("MONGO_URI", settings.Mongo.URI, settings.Mongo.URIFile)
	if err != nil {
		return nil, err
	}
	resolved := Options{}
	for _, option := range []string{"topic.prefix", "offset.partition.name", "database", "collection"} {
		if resolved[option], err = setting.Resolve(m.options[option], os.Environ()); err != nil {
			return nil, fmt.Errorf("%s: %w", option, err)
		}
	}
	resolved["connection.uri"] = m.options["connection.uri"]
	return m.peer.offsets.partition(resolved, uri)
}
