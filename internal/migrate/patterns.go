package migrate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/change"
)

var everything = change.Patterns{{Database: "*", Collection: "*"}}

// part is the part of a namespace that a name or an expression speaks of.
type part int

const (
	wholeName part = iota
	databaseName
	collectionName
)

func (p part) of(n change.Namespace) string {
	return [...]string{n.String(), n.Database, n.Collection}[p]
}

// named returns the pattern of a literal name.
func (p part) named(name string) (change.Patterns, error) {
	pattern := change.Pattern{Database: "*", Collection: name}
	switch p {
	case databaseName:
		pattern = change.Pattern{Database: name, Collection: "*"}
	case wholeName:
		pattern.Database, pattern.Collection, _ = strings.Cut(name, ".")
	}
	if strings.Contains(name, "*") || !writable(pattern) {
		return nil, fmt.Errorf("%q is not a name that TAILRACE_WATCH can hold", name)
	}
	return change.Patterns{pattern}, nil
}

// writable reports whether a pattern survives in a list of them.
func writable(pattern change.Pattern) bool {
	var read change.Patterns
	return read.UnmarshalText([]byte(pattern.String())) == nil && slices.Equal(read, change.Patterns{pattern}) && !strings.ContainsAny(pattern.String(), marks)
}

// whole makes an expression match whole texts only.
func whole(expression string) string { return "^(?:" + expression + ")$" }

var (
	errAnyOne  = errors.New(`has a . that stands for any one character, which no pattern can say: write \. for a dot (\\. in JSON and .properties), or list the names`)
	errInexact = errors.New("matches what no list of names and * patterns can say exactly: list the names, or use .* alone")
)

// matching returns exactly the collections in scope in whose names an expression finds a match.
func (p part) matching(expression string, scope change.Patterns) (change.Patterns, error) {
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return nil, fmt.Errorf("is not an expression that Tailrace reads: %w", err)
	}
	return p.matchingCompiled(compiled, scope)
}

func (p part) matchingCompiled(compiled *regexp.Regexp, scope change.Patterns) (found change.Patterns, err error) {
	var open change.Patterns
	for _, pattern := range scope {
		switch known := p.of(change.Namespace(pattern)); {
		case strings.Contains(known, "*"):
			open = append(open, pattern)
		case compiled.MatchString(known):
			found = append(found, pattern)
		}
	}
	if len(open) == 0 {
		return found, nil
	}
	globs, err := globsOf(compiled.String())
	if err != nil {
		return nil, err
	}
	var candidates change.Patterns
	for _, glob := range globs {
		candidates = append(candidates, p.split(glob)...)
	}
	rest, err := intersect(candidates, open)
	return simplify(append(found, rest...)), err
}

// split returns the patterns, which may hold marks, of the namespaces whose part matches a glob.
func (p part) split(glob string) (patterns change.Patterns) {
	add := func(database, collection string) {
		if database == undotted { // as is every database's name
			database = "*"
		}
		if database != "" && collection != "" && !strings.Contains(database, ".") {
			patterns = append(patterns, change.Pattern{Database: tidy(database), Collection: tidy(collection)})
		}
	}
	switch p {
	case databaseName:
		add(glob, "*")
		return patterns
	case collectionName:
		add("*", glob)
		return patterns
	}
	// A namespace goes on after any start of its database's name.
	if start, found := strings.CutSuffix(glob, anyOne+"*"); found && !strings.ContainsAny(start, marks+".*") {
		glob = start + "*"
	}
	// The first dot of a namespace ends its database, and anything that can match a dot may be that one.
	for i := range len(glob) {
		switch piece := glob[i : i+1]; piece {
		case ".":
			add(glob[:i], glob[i+1:])
			return patterns
		case anyOne:
			add(glob[:i], glob[i+1:])
		case "*", unknowable:
			add(glob[:i+1], glob[i:])
		}
	}
	return patterns
}

var stars = regexp.MustCompile(`\*\*+`)

func tidy(glob string) string {
	glob = stars.ReplaceAllString(glob, "*")
	if strings.Trim(glob, "*") == anyOne && glob != anyOne { // no name is empty
		return "*"
	}
	return glob
}

var widen = strings.NewReplacer(anyOne, "*", undotted, "*", unknowable, "*")

func widened(p change.Pattern) change.Pattern {
	return change.Pattern{Database: widen.Replace(p.Database), Collection: widen.Replace(p.Collection)}
}

// intersect returns exactly what both lists match. The first may hold marks.
func intersect(patterns, scope change.Patterns) (change.Patterns, error) {
	var exact, inexact change.Patterns
	for _, pattern := range patterns {
		for _, within := range scope {
			both := change.Pattern{Database: commonGlob(pattern.Database, within.Database), Collection: commonGlob(pattern.Collection, within.Collection)}
			switch {
			case both.Database == "" || both.Collection == "":
			case writable(both):
				exact = append(exact, both)
			default:
				inexact = append(inexact, both)
			}
		}
	}
	for _, pattern := range inexact {
		switch {
		case exact.Covers(widened(pattern)):
		case strings.Contains(pattern.String(), anyOne) && !strings.ContainsAny(pattern.String(), undotted+unknowable):
			return nil, errAnyOne
		default:
			return nil, errInexact
		}
	}
	return simplify(exact), nil
}

// commonGlob returns the glob of the names that two match: "" for none, and one with
// marks where no single glob says it. Only the first may hold marks.
func commonGlob(glob, within string) string {
	wide := widen.Replace(glob)
	as := func(part string) change.Patterns { return change.Patterns{{Database: "d", Collection: part}} }
	switch {
	case !as(wide).Overlaps(as(within)...):
		return ""
	case wide == glob && as(glob).Covers(as(within)[0]):
		return within
	case !strings.Contains(within, "*") && !strings.ContainsAny(glob, undotted+unknowable):
		if regexp.MustCompile(strings.ReplaceAll(change.Regex(glob), anyOne, ".")).MatchString(within) {
			return within
		}
		return ""
	case as(within).Covers(as(wide)[0]):
		return glob
	}
	return unknowable
}

// simplify drops the patterns that others cover. Of equal ones it keeps the first.
func simplify(patterns change.Patterns) (kept change.Patterns) {
	if len(patterns) < 2 {
		return patterns
	}
	index := change.NewIndex(patterns)
	covered := func(place int, pattern change.Pattern) bool {
		for otherPlace, other := range index.Overlapping(pattern) {
			if other.Match(change.Namespace(pattern)) && (otherPlace < place || !pattern.Match(change.Namespace(other))) {
				return true
			}
		}
		return false
	}
	for place, pattern := range patterns {
		if !covered(place, pattern) {
			kept = append(kept, pattern)
		}
	}
	return kept
}
