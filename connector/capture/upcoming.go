package capture

import (
	"iter"
	"strings"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

// Opening a topic takes several requests, for which the event loop waits. So when a
// document names a new one, those that the documents behind it name are opened with it.

// upcoming yields the new documents that are about to be published, each with its collection.
type upcoming iter.Seq2[*collection, *change.Event]

// upcomingInserts returns those among some events that FILTER lets through.
func (e *events) upcomingInserts(window []classified) upcoming {
	return func(yield func(*collection, *change.Event) bool) {
		for i := range window {
			c, event := window[i].collection, &window[i].event
			if c == nil || event.Op != change.Insert || !e.tracker.IsNew(c.Collection, event.Position) {
				continue
			}
			if c.Profile.Filter != "" && !e.lookups.matches.knownToMatch(c, event.Document) {
				continue
			}
			if !yield(c, event) {
				return
			}
		}
	}
}

func upcomingRows(c *collection, page source.Rows) upcoming {
	return func(yield func(*collection, *change.Event) bool) {
		_ = page.Each(func(_ int, row *change.Event) error { // each row meets its error in its turn
			if !yield(c, row) {
				return errSnapshotEnded
			}
			return nil
		})
	}
}

// withUpcoming returns a new topic, and after it the others that a collection is about to need and may have.
func (r *router) withUpcoming(c *collection, name string, users map[string]change.Namespace) []broker.TopicSpec {
	specs := []broker.TopicSpec{c.Profile.TopicSpec(name)}
	if r.upcoming == nil {
		return specs
	}
	alike := func(topic string) string { return strings.ReplaceAll(topic, ".", "_") } // to Kafka
	seen := map[string]bool{alike(name): true}
	var out format.Output // the writer's holds the record that is waiting
	for of, event := range r.upcoming {
		if len(c.routes)+len(specs) >= int(c.Profile.TopicLimit) {
			break
		}
		if of != c {
			continue
		}
		topic := c.encoder.TopicOf(&out, event)
		if topic == "" || c.routes[topic] != nil || seen[alike(topic)] {
			continue
		}
		seen[alike(topic)] = true
		if r.mayUse(c, broker.Topic{Name: topic}, users[topic]) == nil {
			specs = append(specs, c.Profile.TopicSpec(topic))
		}
	}
	return specs
}
