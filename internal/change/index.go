package change

import (
	"iter"
	"strings"
)

// Index answers for a long list of patterns without reading all of it, as long
// as the patterns name their database or their collection.
type Index struct {
	patterns Patterns
	// Places in patterns, by each part's literal name, or under "*" if the part has a wildcard.
	byDatabase, byCollection map[string][]int
}

// NewIndex returns the index of a list, which must not change afterwards.
func NewIndex(patterns Patterns) Index {
	x := Index{patterns: patterns, byDatabase: map[string][]int{}, byCollection: map[string][]int{}}
	for i, pattern := range patterns {
		database, collection := indexKey(pattern.Database), indexKey(pattern.Collection)
		x.byDatabase[database] = append(x.byDatabase[database], i)
		x.byCollection[collection] = append(x.byCollection[collection], i)
	}
	return x
}

func indexKey(part string) string {
	if strings.Contains(part, "*") {
		return "*"
	}
	return part
}

// candidates yields the place of every pattern that overlaps p, and of as few others as it can.
func (x Index) candidates(p Pattern, yield func(int) bool) {
	var named, wild []int
	fewest := len(x.patterns)
	narrow := func(places map[string][]int, part string) {
		if count := len(places[part]) + len(places["*"]); indexKey(part) != "*" && count < fewest {
			named = places[part]
			wild = places["*"]
			fewest = count
		}
	}
	narrow(x.byDatabase, p.Database)
	narrow(x.byCollection, p.Collection)
	for i := range fewest {
		place := i
		switch {
		case fewest == len(x.patterns):
		case i < len(named):
			place = named[i]
		default:
			place = wild[i-len(named)]
		}
		if !yield(place) {
			return
		}
	}
}

// Overlapping yields the patterns that overlap p, each with its place in the list.
func (x Index) Overlapping(p Pattern) iter.Seq2[int, Pattern] {
	return func(yield func(int, Pattern) bool) {
		x.candidates(p, func(place int) bool { return !x.patterns[place].Overlaps(p) || yield(place, x.patterns[place]) })
	}
}

// Overlaps reports whether some collection could match both p and the list.
func (x Index) Overlaps(p Pattern) bool {
	for range x.Overlapping(p) {
		return true
	}
	return false
}

// Covers reports whether one of the patterns names all that p names.
func (x Index) Covers(p Pattern) bool {
	for _, other := range x.Overlapping(p) {
		if other.Match(Namespace(p)) {
			return true
		}
	}
	return false
}
