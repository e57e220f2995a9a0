package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tailrace/internal/change"
)

// Allocations stand in for time, which a test cannot measure on a busy machine.
func TestMorePatternsInEachRuleDoNotMultiplyTheWork(t *testing.T) {
	allocations := func(patterns int) float64 {
		var entries []string
		for rule := range 7 {
			var match []string
			for pattern := range patterns {
				match = append(match, fmt.Sprintf("shop.*word%d_%d*", rule, pattern))
			}
			entries = append(entries, fmt.Sprintf("RULE_R%d_MATCH=%s", rule, strings.Join(match, ",")))
		}
		return testing.AllocsPerRun(1, func() {
			if got := len(mustLoad(t, entries...).Profiles); got != 1<<7 {
				t.Errorf("%d profiles", got)
			}
		})
	}
	if one, five := allocations(1), allocations(5); five > 5*one {
		t.Errorf("one pattern in each rule takes %.0f allocations, and five take %.0f", one, five)
	}
}

// The combinations are part of the plan's hash, so the search may find no other
// than trying every choice of patterns does.
func TestCombinationsAreThoseOfEveryChoiceOfPatterns(t *testing.T) {
	part := rapid.StringMatching(`[ab*]{1,3}`)
	lists := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) change.Pattern {
		return change.Pattern{Database: rapid.SampledFrom([]string{"a", "a", "b", "*"}).Draw(t, "database"), Collection: part.Draw(t, "collection")}
	}), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		watch, rules := lists.Draw(t, "watch"), make([]rule, rapid.IntRange(0, 5).Draw(t, "rules"))
		for i := range rules {
			rules[i].Name, rules[i].Match = fmt.Sprint(i), lists.Draw(t, "match")
		}
		want := map[string]bool{}
		for _, pattern := range watch {
			tryEveryChoice(change.Patterns{pattern}, rules, nil, nil, want)
		}
		found, err := combinations(watch, rules)
		var got []string
		for _, chosen := range found {
			got = append(got, fmt.Sprint(chosen))
		}
		slices.Sort(got)
		if err != nil || !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
			t.Fatalf("got %v, %v\nwant %v", got, err, want)
		}
	})
}

func tryEveryChoice(patterns change.Patterns, open, chosen, refused []rule, found map[string]bool) {
	switch {
	case slices.ContainsFunc(refused, func(r rule) bool { return slices.ContainsFunc(patterns, r.Match.Covers) }):
	case len(open) == 0:
		found[fmt.Sprint(chosen)] = true
	default:
		for _, pattern := range open[0].Match {
			if !slices.ContainsFunc(patterns, func(p change.Pattern) bool { return !p.Overlaps(pattern) }) {
				tryEveryChoice(append(slices.Clip(patterns), pattern), open[1:], append(slices.Clip(chosen), open[0]), refused, found)
			}
		}
		tryEveryChoice(patterns, open[1:], chosen, append(slices.Clip(refused), open[0]), found)
	}
}
