package transform

import (
	"slices"

	"tailrace/internal/format/connectdata"
)

type predicate func(*scratch, *record) bool

func newHasHeaderKey(o *options) predicate {
	name := o.required("name")
	return func(_ *scratch, r *record) bool {
		return slices.ContainsFunc(r.Headers, func(h connectdata.Header) bool { return h.Name == name })
	}
}

func newRecordIsTombstone(*options) predicate {
	return func(_ *scratch, r *record) bool { return r.Value.IsNull() }
}

func newTopicNameMatches(o *options) predicate {
	pattern := o.pattern("pattern", o.required("pattern"))
	verdicts := &connectdata.Memo[string, bool]{Make: func(topic string) (bool, error) { return pattern.Matches(topic), nil }}
	return func(s *scratch, r *record) bool {
		matches, _ := verdicts.Of(s, r.Topic) // it cannot fail
		return matches
	}
}

func newFilter(*options) func(*scratch, *record) error {
	return func(*scratch, *record) error { return errDropped }
}
