// Package config reads a YAML file and the environment into the settings that
// each package declares. Every error is a *setting.Error that names its variable.
package config

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"

	"tailrace/connector/plan"
	"tailrace/internal/admin"
	"tailrace/internal/apply"
	"tailrace/internal/broker"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
)

// Config is all settings. Load checks the form of each; a command then
// validates the parts that it uses.
type Config struct {
	Connector plan.Settings    `section:"The connector"`
	Mongo     mongodb.Settings `section:"MongoDB" reload:"no"`
	Kafka     broker.Settings  `section:"Kafka" reload:"no"`
	Admin     admin.Settings   `section:"HTTP" reload:"no"`
	Log       LogSettings      `section:"The log"`
	Apply     apply.Settings   `section:"Apply"`

	unused error // about the first setting that has no effect
}

// Load reads entries of the form NAME=value.
func Load(environment []string) (Config, error) {
	values, err := Read("", nil, environment)
	if err != nil {
		return Config{}, err
	}
	return values.Load()
}

// Load checks the form of each value.
func (v Values) Load() (Config, error) {
	v, err := v.resolved()
	if err != nil {
		return Config{}, err
	}
	rules, err := v.parseRules()
	if err != nil {
		return Config{}, err
	}
	config, err := parse[Config](v.general, "")
	if err != nil {
		return config, err
	}
	config.Connector.Profiles, err = profiles(config.Connector, v.general, rules)
	if err != nil {
		return config, err
	}
	config.unused = findUnused(config.Connector, v.general, rules)
	return config, nil
}

// CheckReload returns an error for a setting that differs from those of a running process, and cannot change in one.
func (c Config) CheckReload(running Config) error {
	for _, declared := range Settings() {
		if declared.NeedsRestart && !reflect.DeepEqual(declared.valueIn(c), declared.valueIn(running)) {
			return setting.Invalid(declared.Name, errors.New("it cannot change in a running process: put it back, or restart"))
		}
	}
	return nil
}

// parse reads a settings struct. The library's errors name a Go field, so after
// one, each variable is read alone to find the one at fault.
func parse[Settings any](all variables, prefix string) (Settings, error) {
	settings, err := env.ParseAsWithOptions[Settings](env.Options{Environment: all})
	if err == nil {
		return settings, nil
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		var malformed env.ParseError
		if _, err := env.ParseAsWithOptions[Settings](env.Options{Environment: variables{name: all[name]}}); errors.As(err, &malformed) {
			return settings, setting.Invalid(prefix+name, malformed.Err)
		}
	}
	return settings, err
}

// ForCollections validates which collections are watched, and that some can use each of their settings.
func (c Config) ForCollections() error { return cmp.Or(c.Connector.CheckWatch(), c.unused) }

// ForRun validates what reading MongoDB and publishing it needs.
func (c Config) ForRun() error {
	return errors.Join(c.Connector.Validate(), c.ForCollections(), c.Mongo.Validate(), c.Kafka.Validate(), c.Admin.Validate())
}

// ForCheckpoints validates what working on stored positions needs.
func (c Config) ForCheckpoints() error {
	return errors.Join(c.Connector.Validate(), c.Kafka.Validate())
}

// ForAll validates, without a server, for each of run and apply that the settings are meant for.
func (c Config) ForAll() error {
	if c.Apply.Set() || len(c.Apply.Topics) > 0 {
		if err := cmp.Or(c.ForApply(), c.checkTarget()); err != nil || len(c.Connector.Watch) == 0 {
			return err
		}
	}
	if err := c.ForRun(); err != nil {
		return err
	}
	return plan.New(c.Connector, nil).CheckCatalog(nil) // of the collections that WATCH names outright
}

func (c Config) checkTarget() error {
	if uri, _ := setting.Reveal("APPLY_URI", c.Apply.URI, c.Apply.URIFile); strings.HasPrefix(uri, "mongodb+srv://") { // parsing that form asks DNS
		return nil
	}
	return c.Apply.CheckTarget()
}

// ForApply validates what writing topics into another MongoDB needs.
func (c Config) ForApply() error {
	return errors.Join(c.Connector.Validate(), c.Apply.Validate(), c.Mongo.Validate(), c.Kafka.Validate(), c.Admin.Validate())
}
