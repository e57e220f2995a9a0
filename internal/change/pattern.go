package change

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// Pattern is a namespace in whose two parts * stands for any run of characters.
type Pattern Namespace

// ParsePattern reads "shop.orders", "logs.*" or "tenant_*.users".
func ParsePattern(text string) (Pattern, error) {
	if text == "*" {
		text = "*.*"
	}
	name, err := ParseNamespace(text)
	name = Namespace{strings.TrimSpace(name.Database), strings.TrimSpace(name.Collection)}
	switch {
	case err != nil:
		return Pattern{}, fmt.Errorf("%w; write a name such as shop.orders or a pattern such as shop.*", err)
	case strings.ContainsAny(name.Database, `/\ "$`) || strings.Contains(name.Collection, "$"):
		return Pattern{}, fmt.Errorf("%q holds a character that MongoDB forbids in a name; the only wildcard is *", text)
	}
	return Pattern(name), nil
}

func (p Pattern) String() string { return Namespace(p).String() }

// MarshalText implements encoding.TextMarshaler.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// Exact reports whether the pattern names one collection.
func (p Pattern) Exact() bool { return p.OneDatabase() && !strings.Contains(p.Collection, "*") }

// OneDatabase reports whether the pattern stays inside one database.
func (p Pattern) OneDatabase() bool { return !strings.Contains(p.Database, "*") }

// Match reports whether the pattern names a collection.
func (p Pattern) Match(n Namespace) bool {
	return Glob(p.Database, n.Database) && Glob(p.Collection, n.Collection)
}

// Overlaps reports whether some collection could match both patterns.
func (p Pattern) Overlaps(other Pattern) bool {
	_, overlaps := p.Intersect(other)
	return overlaps
}

// Intersect returns a pattern whose collections match both patterns, if there are any.
func (p Pattern) Intersect(other Pattern) (Pattern, bool) {
	database, databasesOverlap := IntersectGlobs(p.Database, other.Database)
	collection, collectionsOverlap := IntersectGlobs(p.Collection, other.Collection)
	return Pattern{database, collection}, databasesOverlap && collectionsOverlap
}

// Regex returns a regular expression for one part of a pattern.
func Regex(part string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(part), `\*`, ".*") + `\z`
}

// Patterns names every collection that one of its patterns names.
type Patterns []Pattern

// UnmarshalText implements encoding.TextUnmarshaler.
func (ps *Patterns) UnmarshalText(text []byte) error {
	var items setting.List
	if err := items.UnmarshalText(text); err != nil {
		return err
	}
	*ps = nil
	for _, item := range items {
		pattern, err := ParsePattern(item)
		if err != nil {
			return err
		}
		*ps = append(*ps, pattern)
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (ps Patterns) MarshalText() ([]byte, error) { return []byte(ps.String()), nil }

func (ps Patterns) String() string {
	items := make([]string, len(ps))
	for i, pattern := range ps {
		items[i] = pattern.String()
	}
	return strings.Join(items, ",")
}

// Match reports whether one of the patterns names a collection.
func (ps Patterns) Match(n Namespace) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return p.Match(n) })
}

// Covers reports whether one of the patterns names all that other names.
func (ps Patterns) Covers(other Pattern) bool { return ps.Match(Namespace(other)) }

// Overlaps reports whether some collection could match both lists.
func (ps Patterns) Overlaps(others ...Pattern) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return slices.ContainsFunc(others, p.Overlaps) })
}

// Open reports whether collections that nobody has named can match.
func (ps Patterns) Open() bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool { return !p.Exact() })
}

// Selector is a set of collections. It never holds an internal one.
type Selector struct {
	Include Patterns `json:"include"`
	Within  Patterns `json:"within,omitempty"` // when set, a collection must match this too
	Exclude Patterns `json:"exclude,omitempty"`
}

// Match reports whether the set holds a collection.
func (s Selector) Match(n Namespace) bool {
	return n.Collection != "" && s.Include.Match(n) && (len(s.Within) == 0 || s.Within.Match(n)) &&
		!s.Exclude.Match(n) && !n.Internal()
}

// Specificity is the number of a pattern's literal characters. A name outranks any pattern.
func (p Pattern) Specificity() int {
	if p.Exact() {
		return math.MaxInt
	}
	return len(strings.ReplaceAll(p.String(), "*", ""))
}
