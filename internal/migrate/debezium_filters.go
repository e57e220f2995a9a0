package migrate

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/change"
)

// listCheck is the expectation that our patterns pick the collections that an option picks. It holds
// by construction but for letter case, which Debezium's expressions ignore.
type listCheck struct {
	option       string
	theirs, ours func(change.Namespace) bool
}

// debeziumCollections translates the capture scope and the include and exclude lists.
func (t *translation) debeziumCollections() {
	t.watch = everything
	switch scope, target := t.choose("capture.scope", "deployment", "database", "collection"), t.take("capture.target"); scope {
	case "database":
		t.watch = t.named("capture.target", cmp.Or(target, t.options["database.include.list"]), databaseName)
	case "collection":
		t.watch = t.named("capture.target", target, wholeName)
	}
	scope, literal := t.watch, t.choose("filters.match.mode", "regex", "literal") == "literal"
	var options []string
	var filters []func(change.Namespace) bool
	for _, list := range []struct {
		kind string
		part part
	}{{"database", databaseName}, {"collection", wholeName}} {
		option, excludes := list.kind+".include.list", list.kind+".exclude.list"
		include := len(t.leftOf("", option)) > 0
		if include {
			t.dismiss("", excludes, "the include list wins")
		} else {
			option = excludes
		}
		text := t.takeKnown(option)
		if text == "" {
			continue
		}
		var found change.Patterns
		if literal {
			for _, name := range items(text) {
				found = append(found, t.named(option, name, list.part)...)
			}
			found = t.narrowed(option, found)
		} else {
			found = t.listed(option, text, list.part)
			matches := ignoringCase(text, list.part)
			filters = append(filters, func(n change.Namespace) bool { return matches(n) == include })
		}
		options = append(options, option)
		if include {
			t.watch = found
		} else {
			t.exclude = append(t.exclude, found...)
		}
	}
	option := cmp.Or(strings.Join(options, " and "), "capture.target")
	t.setWatch(option)
	t.listChecks = append(t.listChecks, listCheck{option, func(n change.Namespace) bool {
		return scope.Match(n) && !slices.ContainsFunc(filters, func(passes func(change.Namespace) bool) bool { return !passes(n) })
	}, change.Selector{Include: t.watch, Exclude: t.exclude}.Match})
	if len(filters) == 0 {
		t.listChecks = nil
		return
	}
	t.check(option, remarkOnLetterCase)
}

const remarkOnLetterCase = "Debezium ignores letter case and Tailrace does not, so names must be spelt as in MongoDB; --import checks that"

// named returns the pattern of a literal name.
func (t *translation) named(option, name string, of part) change.Patterns {
	found, err := of.named(name)
	if err != nil {
		t.refuse(option, "%v", err)
	}
	return found
}

// narrowed returns the watched collections among some.
func (t *translation) narrowed(option string, patterns change.Patterns) change.Patterns {
	t.requireNames(option)
	found, err := intersect(patterns, t.watch)
	if err != nil {
		t.refuse(option, "%v", err)
	}
	return found
}

// listed returns the watched collections that a list of expressions matches.
func (t *translation) listed(option, list string, of part) (all change.Patterns) {
	t.requireNames(option)
	for _, text := range items(list) {
		all = append(all, t.matchingAsMeant(option, strings.TrimPrefix(text, "(?i)"), of, whole)...)
	}
	return simplify(all)
}

// ignoringCase matches as Debezium does.
func ignoringCase(list string, of part) func(change.Namespace) bool {
	var all []*regexp.Regexp
	for _, text := range items(list) {
		if compiled, err := regexp.Compile("(?i)" + whole(text)); err == nil { // listed has refused any other
			all = append(all, compiled)
		}
	}
	return func(n change.Namespace) bool {
		return slices.ContainsFunc(all, func(r *regexp.Regexp) bool { return r.MatchString(of.of(n)) })
	}
}

// checkListLater has the import check that patterns pick the watched collections that a list of expressions does.
func (t *translation) checkListLater(option, list string, patterns change.Patterns) {
	matches, watched := ignoringCase(list, wholeName), change.Selector{Include: t.watch, Exclude: t.exclude}
	t.listChecks = append(t.listChecks, listCheck{option,
		func(n change.Namespace) bool { return watched.Match(n) && matches(n) },
		func(n change.Namespace) bool { return watched.Match(n) && patterns.Match(n) }})
}

// fieldRule is the paths that a list has for some collections.
type fieldRule struct {
	where change.Patterns
	paths []string
}

func (t *translation) debeziumFields() {
	for _, rule := range t.fieldRules("field.exclude.list") {
		// These add up, but each needs a variable of its own.
		if t.allWatchedIn(rule.where) && t.variable("FIELDS_EXCLUDE").Value == "" {
			t.set("field.exclude.list", "FIELDS_EXCLUDE", strings.Join(rule.paths, ","))
		} else {
			t.addRule("field.exclude.list", "HIDE", rule.where, "FIELDS_EXCLUDE", strings.Join(rule.paths, ","))
		}
	}
	const option = "field.renames"
	var taken change.Patterns
	for _, rule := range t.fieldRules(option) {
		if taken.Overlaps(rule.where...) {
			t.refuse(option, "%s is renamed under two spellings of its name: give all of a collection's renames the same database.collection", rule.where)
		}
		taken = append(taken, rule.where...)
		var moved []string
		for i, item := range rule.paths {
			path, name, _ := strings.Cut(item, ":")
			if slices.ContainsFunc(moved, func(earlier string) bool { return strings.HasPrefix(path+".", earlier+".") }) {
				t.refuse(option, "%s follows a rename of itself or its parent: rename from the inside out, by the original names", path)
			}
			moved = append(moved, path, path[:strings.LastIndex(path, ".")+1]+name)
			rule.paths[i] = path + "=" + name
		}
		t.setWhere(option, "RENAME", rule.where, "FIELDS_RENAME", strings.Join(rule.paths, ","))
	}
}

// fieldRules reads a list of database.collection.path, whose first two parts can hold a *.
func (t *translation) fieldRules(option string) (rules []fieldRule) {
	var expressions []string
	paths := map[string][]string{}
	for _, item := range items(t.takeKnown(option)) {
		parts := strings.SplitN(item, ".", 3)
		if len(parts) < 3 {
			t.refuse(option, "%q is not database.collection.field", item)
			continue
		}
		expression := strings.ReplaceAll(parts[0]+`\.`+parts[1], "*", ".*")
		paths[expression] = append(paths[expression], parts[2])
		if len(paths[expression]) == 1 {
			expressions = append(expressions, expression)
		}
	}
	for _, expression := range expressions {
		where := t.watched(t.listed(option, expression, wholeName))
		t.checkListLater(option, expression, where)
		if len(where) > 0 {
			rules = append(rules, fieldRule{where, paths[expression]})
		} else if slices.ContainsFunc(t.watch, func(p change.Pattern) bool {
			return ignoringCase(expression, wholeName)(change.Namespace(p)) && !t.exclude.Covers(p)
		}) {
			t.refuse(option, "%s differs in letter case from what is watched: spell both as in MongoDB", expression)
		} else {
			t.obsolete(option, expression+" matches nothing that is watched")
		}
	}
	if slices.ContainsFunc(rules, func(rule fieldRule) bool { return !t.allWatchedIn(rule.where) }) {
		t.check(option, remarkOnLetterCase)
	}
	return rules
}
