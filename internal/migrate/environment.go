package migrate

import (
	"fmt"
	"slices"
	"strings"
	"tailrace/internal/config"
	"tailrace/internal/setting"
)

// Environment returns the variables as config.Load takes them.
func (m *Migration) Environment() (entries []string) {
	for _, v := range m.Variables {
		entries = append(entries, setting.Prefix+v.Name+"="+v.Value)
	}
	return entries
}

// Printed returns the variables to load on top of an environment. They lack the
// file's address where that would clash with the environment's, or spoil it.
func (m *Migration) Printed(environment []string) []Variable {
	has := func(name string) bool {
		return slices.ContainsFunc(environment, func(entry string) bool {
			value, found := strings.CutPrefix(strings.ToUpper(entry), setting.Prefix+name+"=")
			return found && strings.TrimSpace(value) != ""
		})
	}
	return slices.DeleteFunc(slices.Clone(m.Variables), func(v Variable) bool {
		return v.Name == "MONGO_URI" && (has("MONGO_URI_FILE") || has("MONGO_URI") && placeholder.MatchString(v.Value))
	})
}

// Settings returns the translated settings, with the addresses and logins that an environment has.
func (m *Migration) Settings(environment []string) (config.Config, error) {
	all := m.Environment()
	for _, entry := range environment {
		switch name, value, _ := strings.Cut(strings.ToUpper(entry), "="); {
		case strings.TrimSpace(value) == "":
		case name == setting.Prefix+"MONGO_URI_FILE":
			all = append(slices.DeleteFunc(all, func(ours string) bool { return strings.HasPrefix(ours, setting.Prefix+"MONGO_URI=") }), entry)
		case name == setting.Prefix+"MONGO_URI" || name == setting.Prefix+"CHECKPOINT_TOPIC" || strings.HasPrefix(name, setting.Prefix+"KAFKA_"):
			all = append(all, entry)
		}
	}
	for _, v := range m.Variables {
		if v.Name != "MONGO_URI" && placeholder.MatchString(v.Value) {
			return config.Config{}, setting.Invalid(v.Name, fmt.Errorf("positions cannot move while %s holds a placeholder: put its value in the file", v.option))
		}
	}
	settings, err := config.Load(all)
	if err != nil {
		return settings, err
	}
	return settings, settings.ForCheckpoints()
}

func (m *Migration) partition(settings config.Config) (map[string]string, error) {
	uri, err := setting.Reveal("MONGO_URI", settings.Mongo.URI, settings.Mongo.URIFile)
	if err != nil {
		return nil, err
	}
	return m.peer.offsets.partition(m.options, uri)
}
