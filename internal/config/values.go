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

// variables has values by the names of their settings, and no empty value.
type variables map[string]string

// Values is the text of each setting that is given, in a file or by a variable.
type Values struct {
	// Overridden has a sentence for each line of the file that a variable takes the place of.
	Overridden []string

	general variables
	rules   map[string]variables // by name

	environment []string
	path        string
	lines       map[string]int // of the values that come from the file, by variable
}

// Read reads the text of a file, unless path is "", and then entries of the form NAME=value, which override it.
func Read(path string, text []byte, environment []string) (Values, error) {
	return read(fileReader{path: path}, text, environment)
}

func read(file fileReader, text []byte, environment []string) (Values, error) {
	values := Values{general: variables{}, rules: map[string]variables{}, environment: environment, path: file.path, lines: map[string]int{}}
	if file.path != "" {
		if err := file.read(text, environment, &values); err != nil {
			return Values{}, err
		}
	}
	if err := values.override(environment); err != nil {
		return Values{}, err
	}
	return values, nil
}

// groups yields the general values and each rule's, with the prefix of their variables.
func (v Values) groups(yield func(string, variables) bool) {
	more := yield("", v.general)
	for _, name := range slices.Sorted(maps.Keys(v.rules)) {
		more = more && yield(rulePrefix(name), v.rules[name])
	}
}

// Equal reports whether two give the same values, wherever those stand.
func (v Values) Equal(other Values) bool {
	return maps.Equal(v.general, other.general) && maps.EqualFunc(v.rules, other.rules, maps.Equal)
}

// Environment returns the values as entries of the form NAME=value.
func (v Values) Environment() (entries []string) {
	for prefix, group := range v.groups {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			entries = append(entries, setting.Prefix+prefix+name+"="+group[name])
		}
	}
	return entries
}

// subject matches where a *setting.Error names its variable, however it has been wrapped or joined since.
var subject = regexp.MustCompile(`(?m)(^|: )` + setting.Prefix + `(\S+): `)

// Locate returns an error that gives the line and the key of a setting which comes from the file, in place of its variable.
func (v Values) Locate(err error) error {
	if _, located := errors.AsType[*fileError](err); located || v.path == "" || !setting.IsError(err) {
		return err
	}
	return &fileError{cause: err, text: subject.ReplaceAllStringFunc(err.Error(), func(found string) string {
		parts := subject.FindStringSubmatch(found)
		return parts[1] + v.place(parts[2]) + ": "
	})}
}

// place returns where a variable's value comes from. The checks against a server
// name a setting without its rule, so there can be several places.
func (v Values) place(variable string) string {
	var places []string
	for prefix, group := range v.groups {
		for name := range group {
			if line, inFile := v.lines[prefix+name]; inFile && (prefix+name == variable || name == variable) {
				places = append(places, fmt.Sprintf("%s:%d: %s", v.path, line, strings.ToLower(name)))
			} else if prefix+name == variable || name == variable {
				places = append(places, setting.Prefix+prefix+name)
			}
		}
	}
	if len(places) == 0 {
		return v.path + ": " + strings.ToLower(variable)
	}
	return strings.Join(places, ", or ")
}

// fileError is a *setting.Error in the words of a file.
type fileError struct {
	text  string
	cause error
}

func (e *fileError) Error() string { return e.text }
func (e *fileError) Unwrap() error { return e.cause }

// FileError returns a *setting.Error about a file as a whole.
func FileError(path string, err error) error { return faultAt(path, 0, err) }

// faultAt returns the error for a line of a file or, with 0, for all of it.
func faultAt(path string, line int, err error) error {
	if line > 0 {
		path = fmt.Sprintf("%s:%d", path, line)
	}
	return &fileError{text: fmt.Sprintf("%s: %s", path, err), cause: setting.Invalid(pathVariable, err)}
}
