// Package transform has Kafka Connect's transforms and predicates, and
// Debezium's, over Connect's data model. Each gives the record that its Java
// class gives. An error names the transform and the field, and holds no value.
package transform

import (
	"errors"
	"fmt"
	"slices"

	"tailrace/internal/format/connectdata"
)

// The data model's names are used on most lines here.
type (
	scratch = connectdata.Scratch
	record  = connectdata.Record
	schema  = connectdata.Schema
	value   = connectdata.Value
)

// Chain is transforms in the order in which they apply. The zero value has
// none. It never changes, so goroutines can share it.
type Chain struct {
	text  string
	steps []step
}

// step is a transform with its predicate.
type step struct {
	name  string // for errors
	kind  *kind
	apply func(*scratch, *record) error
	when  predicate // nil for every record
	hides bool      // it masks or removes fields
}

// errDropped is how a transform drops a record.
var errDropped = errors.New("dropped")

// Apply transforms a record in place, and reports whether it is still to be published.
func (c Chain) Apply(s *connectdata.Scratch, r *connectdata.Record) (kept bool, err error) {
	for i := range c.steps {
		step, topic := &c.steps[i], r.Topic
		if step.when != nil && !step.when(s, r) {
			continue
		}
		if err := step.apply(s, r); errors.Is(err, errDropped) {
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("%s fails: %w", step.name, err)
		}
		if !step.kind.routes || r.Topic != topic {
			r.Tombstone = nil
		}
	}
	return true, nil
}

// Route returns the topic that the routers give an ordinary record, which is no tombstone.
func (c Chain) Route(topic string) string {
	if !c.has(func(s step) bool { return s.kind.routes }) {
		return topic
	}
	var s scratch
	for _, step := range c.steps {
		r := record{Topic: topic, Value: s.Struct(&schema{Type: connectdata.Struct})}
		if step.kind.routes && (step.when == nil || step.when(&s, &r)) && step.apply(&s, &r) == nil {
			topic = r.Topic
		}
	}
	return topic
}

func (c Chain) has(test func(step) bool) bool { return slices.ContainsFunc(c.steps, test) }

// IsEmpty reports whether there is no transform.
func (c Chain) IsEmpty() bool { return len(c.steps) == 0 }

// OnlyRoutes reports whether Route tells all that the chain does.
func (c Chain) OnlyRoutes() bool {
	return !c.has(func(s step) bool { return s.kind.name != regexRouter || s.when != nil })
}

// Hides reports whether a transform masks or removes fields.
func (c Chain) Hides() bool { return c.has(func(s step) bool { return s.hides }) }

// IsOutbox reports whether every record goes through the outbox router.
func (c Chain) IsOutbox() bool {
	return c.has(func(s step) bool { return s.kind.name == OutboxRouter && s.when == nil })
}

// Check refuses a chain that can work for no record. It is told whether they are
// Debezium's, and whether they have been through its outbox router already.
func (c Chain) Check(debezium, outbox bool) error {
	for _, step := range c.steps {
		outbox = outbox || step.kind.name == OutboxRouter
		switch {
		case step.kind.readsEnvelope && !debezium:
			return fmt.Errorf("%s needs TAILRACE_FORMAT=debezium", step.name)
		case step.kind.name == timestampRouter && step.when == nil && !outbox:
			return fmt.Errorf("%s would fail on every record, as it does in Connect, because only %s gives a record a timestamp", step.name, OutboxRouter)
		}
	}
	return nil
}

// String returns the text that the chain was read from.
func (c Chain) String() string { return c.text }
