package migrate

import (
	"fmt"
	"slices"

	"tailrace/internal/change"
)

// set gives a variable a value, or with "" takes it away.
func (t *translation) set(option, name, value string) {
	t.Variables = slices.DeleteFunc(t.Variables, func(v Variable) bool { return v.Name == name })
	if value != "" {
		t.Variables = append(t.Variables, Variable{name, value, option})
	}
}

func (m *Migration) variable(name string) Variable {
	if at := slices.IndexFunc(m.Variables, func(v Variable) bool { return v.Name == name }); at >= 0 {
		return m.Variables[at]
	}
	return Variable{}
}

// setWhere gives a variable a value for some of the watched collections.
func (t *translation) setWhere(option, kind string, where change.Patterns, name, value string) {
	switch {
	case len(where) == 0:
	case t.allWatchedIn(where):
		t.set(option, name, value)
	default:
		t.addRule(option, kind, where, name, value)
	}
}

func (t *translation) addRule(option, kind string, where change.Patterns, name, value string) {
	t.rules[kind]++
	prefix := fmt.Sprintf("RULE_%s%d_", kind, t.rules[kind])
	t.set(option, prefix+"MATCH", where.String())
	t.set(option, prefix+name, value)
}

func (t *translation) allWatchedIn(where change.Patterns) bool {
	index := change.NewIndex(where)
	return !slices.ContainsFunc(t.watch, func(p change.Pattern) bool { return !index.Covers(p) })
}

// watched drops the patterns that can match nothing watched, which no rule may have.
func (t *translation) watched(patterns change.Patterns) change.Patterns {
	watch, exclude := change.NewIndex(t.watch), change.NewIndex(t.exclude)
	return slices.DeleteFunc(slices.Clone(patterns), func(p change.Pattern) bool { return !watch.Overlaps(p) || exclude.Covers(p) })
}

// setWatch prints the collections, once they are settled.
func (t *translation) setWatch(option string) {
	t.watch = t.watched(t.watch)
	watch := change.NewIndex(t.watch)
	t.exclude = slices.DeleteFunc(t.exclude, func(p change.Pattern) bool { return !watch.Overlaps(p) })
	if len(t.watch) == 0 && len(t.refusals) == 0 {
		t.refuse(option, "no collection is left to watch; if a name is spelt in two ways, mind that Tailrace tells upper from lower case")
	}
	t.set(option, "WATCH", t.watch.String())
	t.set(option, "EXCLUDE", t.exclude.String())
}
