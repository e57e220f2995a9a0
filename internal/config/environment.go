package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// pathVariable stands for --config. It is no setting, since a file cannot name itself.
const pathVariable = "CONFIG"

// Path returns the file that an environment names, or "".
func Path(environment []string) string { return collect(environment)[pathVariable] }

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

// override gives the variables of an environment the place of what the file says.
func (v *Values) override(environment []string) error {
	all := collect(environment)
	delete(all, pathVariable)
	for name := range all {
		inner, isRule := strings.CutPrefix(name, "RULE_")
		if inner, isMatch := strings.CutSuffix(inner, "_"+match); isRule && isMatch && v.rules[inner] == nil {
			v.rules[inner] = variables{}
		}
	}
	for _, rule := range slices.Backward(slices.Sorted(maps.Keys(v.rules))) { // RULE_A_B before RULE_A
		v.take(all, rulePrefix(rule), ruleNames(), v.rules[rule])
	}
	v.take(all, "", names(anywhere), v.general)
	if len(all) > 0 {
		name := slices.Min(slices.Collect(maps.Keys(all)))
		return setting.Invalid(name, v.unknownVariable(name))
	}
	return nil
}

// take moves the variables with some names after a prefix into a group of values.
func (v *Values) take(all variables, prefix string, names []string, group variables) {
	for _, name := range names {
		value, set := all[prefix+name]
		if !set {
			continue
		}
		for _, form := range forms(name) {
			if line, inFile := v.lines[prefix+form]; inFile {
				v.Overridden = append(v.Overridden, fmt.Sprintf("%s overrides line %d of %s", setting.Prefix+prefix+name, line, v.path))
				delete(v.lines, prefix+form)
				delete(group, form)
			}
		}
		group[name] = value
		delete(all, prefix+name)
	}
}

func (v Values) unknownVariable(name string) error {
	for _, rule := range slices.Backward(slices.Sorted(maps.Keys(v.rules))) {
		if inner, found := strings.CutPrefix(name, rulePrefix(rule)); found && lookUp(inner).Name == "" {
			if nearest := setting.Nearest(inner, ruleNames()); nearest != "" {
				return noSuchSetting(setting.Prefix+rulePrefix(rule), nearest)
			}
		}
	}
	if strings.HasPrefix(name, "RULE_") {
		return errors.New("a rule is RULE_<NAME>_MATCH, with names or patterns, and RULE_<NAME>_<SETTING> for the settings " +
			"that can differ by collection, which `tailrace help settings` lists")
	}
	return noSuchSetting(setting.Prefix, setting.Nearest(name, append(names(anywhere), pathVariable)))
}

func noSuchSetting(prefix, nearest string) error {
	if nearest == "" {
		return errors.New("no such setting; `tailrace help settings` lists them")
	}
	return fmt.Errorf("no such setting; did you mean %s?", prefix+nearest)
}
