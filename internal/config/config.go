// Package config reads the environment into the settings that each package
// declares. Every error is a *setting.Error that names its variable.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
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
	Connector plan.Settings
	Mongo     mongodb.Settings
	Kafka     broker.Settings
	Admin     admin.Settings
	Apply     apply.Settings

	unused error // about the first setting that has no effect
}

// variables holds the environment without the prefix, and without empty values.
type variables map[string]string

// Load reads entries of the form NAME=value.
func Load(environment []string) (Config, error) {
	var config Config
	all := collect(environment)
	if err := all.resolve(environment); err != nil {
		return config, err
	}
	rules, err := takeRules(all)
	if err != nil {
		return config, err
	}
	if err := refuseUnknown(all); err != nil {
		return config, err
	}
	config, err = parse[Config](all, "")
	if err != nil {
		return config, err
	}
	config.Connector.Profiles, err = profiles(config.Connector, all, rules)
	if err != nil {
		return config, err
	}
	config.unused = findUnused(config.Connector, all, rules)
	return config, nil
}

// injected matches what Kubernetes sets for a Service called tailrace, or tailrace-something.
var injected = regexp.MustCompile(`^(PORT|SERVICE_)|^\w+_(SERVICE_(HOST=|PORT)|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP))`)

func collect(environment []string) variables {
	all := variables{}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(strings.ToUpper(strings.TrimSpace(name)), setting.Prefix)
		value = strings.TrimSpace(value)
		if ours && value != "" && (strings.HasPrefix(name, "RULE_") || !injected.MatchString(name+"="+value)) {
			all[name] = value
		}
	}
	return all
}

// Names returns the variables that a settings struct declares, without the prefix.
func Names[Settings any]() (names []string) {
	fields, _ := env.GetFieldParams(new(Settings))
	for _, field := range fields {
		names = append(names, field.Key)
	}
	return names
}

func refuseUnknown(all variables) error {
	known := slices.Concat(Names[Config](), Names[plan.CollectionSettings]())
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !slices.Contains(known, name) {
			slices.Sort(known)
			return setting.Invalid(name, fmt.Errorf("no such setting; the names after %s are %s", setting.Prefix, strings.Join(known, ", ")))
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

// ForApply validates what writing topics into another MongoDB needs.
func (c Config) ForApply() error {
	return errors.Join(c.Connector.Validate(), c.Apply.Validate(), c.Mongo.Validate(), c.Kafka.Validate(), c.Admin.Validate())
}
