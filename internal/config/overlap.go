package config

import (
	"fmt"
	"slices"

	"tailrace/internal/change"
)

const (
	// mostProfiles bounds the combinations of overlapping rules, which can double with each rule.
	mostProfiles = 1024
	// mostDeadEnds bounds the choices of patterns that are tried in vain, which can multiply with each rule.
	mostDeadEnds = 100_000
)

var errTooManyOverlaps = fmt.Errorf("the rules overlap in more than %d ways: make their patterns narrower", mostProfiles)

// combinations returns each set of rules that a watched collection could match exactly.
func combinations(watch change.Patterns, rules []rule) ([][]rule, error) {
	s := overlapSearch{rules: rules}
	for _, r := range rules {
		s.matches = append(s.matches, change.NewIndex(r.Match))
	}
	s.decide(choices{watch}, nil, nil)
	if s.exhausted() {
		return nil, errTooManyOverlaps
	}
	return s.found, nil
}

// choices are lists of patterns. A collection must match one pattern of each.
type choices []change.Patterns

// keeping returns the choices with only the patterns that pass a test, unless that empties a list.
func (c choices) keeping(test func(change.Pattern) bool) (kept choices, ok bool) {
	for _, list := range c {
		var left change.Patterns
		for _, pattern := range list {
			if test(pattern) {
				left = append(left, pattern)
			}
		}
		if len(left) == 0 {
			return nil, false
		}
		kept = append(kept, left)
	}
	return kept, true
}

// overlapSearch decides one rule after the other, and follows a decision only if
// some collection fits it. Each branch thus ends in a combination of its own.
type overlapSearch struct {
	rules   []rule
	matches []change.Index // of each rule

	found    [][]rule
	deadEnds int
}

func (s *overlapSearch) exhausted() bool {
	return len(s.found) > mostProfiles || s.deadEnds > mostDeadEnds
}

// decide goes on after the first rules, each of which is either matched or missed.
func (s *overlapSearch) decide(c choices, matched []rule, missed []change.Index) {
	next := len(matched) + len(missed)
	if s.exhausted() {
		return
	}
	if next == len(s.rules) {
		s.found = append(s.found, slices.Clone(matched))
		return
	}
	match := s.matches[next]
	if within, ok := c.keeping(match.Overlaps); ok {
		own := slices.DeleteFunc(slices.Clone(s.rules[next].Match), func(p change.Pattern) bool {
			return slices.ContainsFunc(missed, func(other change.Index) bool { return other.Covers(p) })
		})
		within = append(within, own)
		if s.possible(within) {
			s.decide(within, append(matched, s.rules[next]), missed)
		}
	}
	outside, ok := c.keeping(func(p change.Pattern) bool { return !match.Covers(p) })
	if ok && s.possible(outside) {
		s.decide(outside, matched, append(missed, match))
	}
}

// possible reports whether each list has a pattern such that they all overlap.
func (s *overlapSearch) possible(c choices) bool {
	if len(c) == 0 {
		return true
	}
	for _, pattern := range c[0] {
		if rest, ok := c[1:].keeping(pattern.Overlaps); ok && s.possible(rest) {
			return true
		}
		s.deadEnds++
		if s.exhausted() {
			break
		}
	}
	return false
}
