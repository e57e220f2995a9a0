package capture

import (
	"fmt"
	"maps"
	"slices"

	"tailrace/connector/progress"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

// collection is a collection's progress, and what the loop needs to publish it.
type collection struct {
	*progress.Collection
	traits         format.Traits
	looksUp        bool // we, and not the server, look up the documents of its updates
	info           source.Info
	skipsDeletes   bool     // its pipeline does
	filterFields   []string // the top-level fields that its FILTER reads, or nil if that may be any
	decidingFields []string // those, and the ones that its topic and key come from

	encoder  *format.Encoder
	route    *publish.Route            // to its own topic, if it has one
	routes   map[string]*publish.Route // to the topics that its records name
	pageRows int                       // how many documents made a page in the last round
}

// progress returns nil for a collection that has no record, as the tracker expects.
func (c *collection) progress() *progress.Collection {
	if c == nil {
		return nil
	}
	return c.Collection
}

// subject names an event's document for people. An _id is never masked.
func (c *collection) subject(event *change.Event) string {
	if event.Key == nil {
		return fmt.Sprintf("the %s of %s", event.Op, c.Namespace)
	}
	return fmt.Sprintf("the %s of document %.200s in %s", event.Op, format.AppendIdentity(nil, event.ID()), c.Namespace)
}

// collections is those of a worker that have a record.
type collections map[change.Namespace]*collection

func (all collections) sorted() []*collection {
	return slices.SortedFunc(maps.Values(all), func(a, b *collection) int { return a.Namespace.Compare(b.Namespace) })
}

// running returns those that are not parked.
func (all collections) running() []*collection {
	return slices.DeleteFunc(all.sorted(), (*collection).Parked)
}

func (all collections) anyParked() bool {
	for _, c := range all {
		if c.Parked() {
			return true
		}
	}
	return false
}

// onlyTrying reports whether none has got anywhere yet.
func (all collections) onlyTrying() bool {
	for _, c := range all {
		if c.Flowing() {
			return false
		}
	}
	return true
}

func sortedNames[Value any](byName map[change.Namespace]Value) []change.Namespace {
	return slices.SortedFunc(maps.Keys(byName), change.Namespace.Compare)
}
