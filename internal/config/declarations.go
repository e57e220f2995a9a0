package config

import (
	"cmp"
	"encoding"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"

	"tailrace/connector/plan"
	"tailrace/internal/setting"
)

// Setting is what a field of a settings struct declares with its type and its tags:
//
//	env         the name
//	envDefault  the default
//	help        one or two sentences
//	example     a value, as it is typed in a variable
//	reload      "no" if a running process cannot change it
//	section     a heading in the reference
//
// A field that holds a settings struct passes the last two on to the fields of that.
type Setting struct {
	Name          string // of the variable, without the prefix
	Default       string
	Help, Example string
	Section       string

	Kind    Kind
	Choices []string // for a list, those of an item
	Secret  bool

	ByRule       bool // it can differ by collection
	NeedsRestart bool

	parsed bool  // its type refuses some texts, and would say so of JSON that it does not take
	index  []int // of the field, in Config unless ByRule
}

// Kind is a kind of value, in the words of the reference.
type Kind string

// The kinds.
const (
	Text     Kind = "text"
	Switch   Kind = "true or false"
	Number   Kind = "a number"
	Size     Kind = "a size"
	Duration Kind = "a duration"
	List     Kind = "a list"
	Map      Kind = "a map"
	Document Kind = "JSON, or YAML in a file"
)

// Key returns the setting's name in a file.
func (s Setting) Key() string { return strings.ToLower(s.Name) }

func (s Setting) valueIn(config Config) any {
	return reflect.ValueOf(config).FieldByIndex(s.index).Interface()
}

// Settings returns every setting, section by section.
var Settings = sync.OnceValue(func() []Setting {
	whole := declaredBy(reflect.TypeFor[Config](), Setting{})
	all := slices.Concat(whole, declaredBy(reflect.TypeFor[plan.CollectionSettings](), Setting{Section: "Collections", ByRule: true}))
	sections := []string{whole[0].Section} // then what most people look for next
	for _, declared := range slices.Concat(all[len(whole):], whole) {
		sections = append(sections, declared.Section)
	}
	slices.SortStableFunc(all, func(a, b Setting) int { return slices.Index(sections, a.Section) - slices.Index(sections, b.Section) })
	return all
})

func declaredBy(settings reflect.Type, outer Setting) (all []Setting) {
	for field := range settings.Fields() {
		s := Setting{Name: field.Tag.Get("env"), Default: field.Tag.Get("envDefault"), Help: field.Tag.Get("help"), Example: field.Tag.Get("example"),
			Section: cmp.Or(field.Tag.Get("section"), outer.Section), Secret: field.Type == reflect.TypeFor[setting.Secret](),
			ByRule: outer.ByRule, NeedsRestart: outer.NeedsRestart || field.Tag.Get("reload") == "no", index: slices.Concat(outer.index, field.Index)}
		switch {
		case s.Name == "" && field.IsExported() && field.Type.Kind() == reflect.Struct:
			all = append(all, declaredBy(field.Type, s)...)
		case s.Name != "" && s.Name != "-":
			s.describe(field.Type)
			all = append(all, s)
		}
	}
	return all
}

// describe finds out which values a type takes by asking it to read some, so that its parser is the only account of them.
func (s *Setting) describe(t reflect.Type) {
	read := func(text string) error {
		if value, ok := reflect.New(t).Interface().(encoding.TextUnmarshaler); ok {
			return value.UnmarshalText([]byte(text))
		}
		return nil
	}
	nonsense := read("?")
	if refusal, ok := errors.AsType[*setting.ChoiceError](nonsense); ok {
		s.Choices = refusal.Choices
	}
	s.parsed = nonsense != nil
	switch {
	case t.Kind() == reflect.Bool:
		s.Kind, s.Choices = Switch, nil
	case t == reflect.TypeFor[setting.Bytes]():
		s.Kind = Size
	case t == reflect.TypeFor[setting.Duration]():
		s.Kind = Duration
	case t.Kind() == reflect.Int:
		s.Kind = Number
	case t.Kind() == reflect.Map:
		s.Kind = Map
	case s.parsed && (read("{}") == nil || read("[]") == nil):
		s.Kind = Document
	case t.Kind() == reflect.Slice:
		s.Kind = List
	default:
		s.Kind = Text
	}
}

// mayBeYAML reports whether a file can give the setting as a map or a list, which it then gets as JSON.
func (s Setting) mayBeYAML() bool {
	return s.Kind == Document || s.Kind == Text && s.parsed && len(s.Choices) == 0
}

// ruleMatch describes a rule's MATCH as if it were a setting.
var ruleMatch = Setting{Name: match, Kind: List, ByRule: true, Help: "The collections to which the rule applies, as names and patterns."}

// lookUp returns the setting with a name, or the zero Setting.
func lookUp(name string) Setting {
	if name == match {
		return ruleMatch
	}
	if at := slices.IndexFunc(Settings(), func(s Setting) bool { return s.Name == name }); at >= 0 {
		return Settings()[at]
	}
	return Setting{}
}

// names returns those of the settings that pass a test.
func names(test func(Setting) bool) (names []string) {
	for _, declared := range Settings() {
		if test(declared) {
			names = append(names, declared.Name)
		}
	}
	return names
}

func anywhere(Setting) bool { return true }
func byRule(s Setting) bool { return s.ByRule }
func secret(s Setting) bool { return s.Secret }

// ruleNames returns the names that a rule can have.
func ruleNames() []string { return append(names(byRule), match) }
