package format

import (
	"tailrace/internal/change"
	"tailrace/internal/registry"
)

// Subject is a schema and the name under which it is registered.
type Subject struct {
	Name   string
	Schema registry.Schema
}

// Subjects returns those of a version's values and keys in a collection's topic. Each is nil where there is nothing to register.
func (s Settings) Subjects(namespace change.Namespace, topic string, version *Version) (value, key *Subject) {
	if s.Route != "" { // the subject is the collection's, whatever topics its documents name
		topic = legalPart(namespace.String())
	}
	subject := func(part registry.Part, schema *registry.Schema) *Subject {
		if schema == nil {
			return nil
		}
		return &Subject{Name: s.Registry.Subject(topic, part, *schema), Schema: *schema}
	}
	return subject(registry.Value, version.Value), subject(registry.Key, version.Key)
}
