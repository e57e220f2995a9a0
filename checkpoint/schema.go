package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Schema is the columns that have been inferred for a topic. They belong to the
// topic and not to a collection: its readers keep them whatever becomes of the
// collection or its position. So a Schema only ever grows, and nothing deletes it.
type Schema struct {
	// SameAs, if set, is the topic whose Schema stands for this one. The other fields are then empty.
	SameAs string `json:"sameAs,omitempty"`

	Columns  json.RawMessage `json:"columns,omitempty"` // of every version, in the form of internal/format
	Subject  string          `json:"subject,omitempty"` // of the latest version's values, if it has one
	Versions []SchemaVersion `json:"versions,omitempty"`
}

// SchemaVersion is one change of a Schema.
type SchemaVersion struct {
	Number int      `json:"number"`
	Digest string   `json:"digest"` // of Columns as the change left them
	Added  []string `json:"added"`  // the columns, for the audit topic
}

// With returns the schema after a change.
func (s Schema) With(number int, columns json.RawMessage, added []string) Schema {
	s.Columns = columns
	s.Versions = append(slices.Clone(s.Versions), SchemaVersion{number, fmt.Sprintf("%.6x", sha256.Sum256(columns)), added})
	return s
}

// extends reports whether the schema has been through each of another's changes.
func (s Schema) extends(other Schema) bool {
	sameDigest := func(a, b SchemaVersion) bool { return a.Digest == b.Digest }
	return other.SameAs == "" && len(s.Versions) >= len(other.Versions) && slices.EqualFunc(s.Versions[:len(other.Versions)], other.Versions, sameDigest)
}

// Schemas is by topic. Where documents name their topics, it is by the template.
type Schemas map[string]Schema

// Of returns a topic's schema, and the topic under which that is stored.
func (all Schemas) Of(topic string) (home string, schema Schema) {
	home = cmp.Or(all[topic].SameAs, topic)
	return home, all[home]
}

// Extending returns the records by which a topic's schema becomes what extend makes of it.
// A topic that has none yet takes up the one that its subject has, if there is one.
func (all Schemas) Extending(topic string, extend func(Schema) (Schema, error)) (Schemas, error) {
	changed := Schemas{}
	home, schema := all.Of(topic)
	extended, err := extend(schema)
	if schema.Columns == nil && err == nil {
		if other := all.withSubject(extended.Subject); other != "" {
			home = other
			changed[topic] = Schema{SameAs: home}
			extended, err = extend(all[home])
		}
	}
	if len(extended.Versions) > len(all[home].Versions) {
		changed[home] = extended
	}
	return changed, err
}

// withSubject returns the topic whose schema is registered under a subject, or "".
func (all Schemas) withSubject(subject string) string {
	for _, topic := range slices.Sorted(maps.Keys(all)) {
		if subject != "" && all[topic].Subject == subject {
			return topic
		}
	}
	return ""
}

// importing returns those of an export's schemas that may replace these. An
// older or a different one would break the readers of the topic that is here.
func (all Schemas) importing(exported Schemas) Schemas {
	taken := Schemas{}
	for topic, schema := range exported {
		if schema.extends(all[topic]) {
			taken[topic] = schema
		}
	}
	return taken
}

// SchemaIDs is what a collection's records have last been written under.
type SchemaIDs struct {
	// Topic has the Schema that Version is of. Both are empty where the schema is not inferred.
	Topic   string `json:"topic,omitempty"`
	Version int    `json:"version,omitempty"`
	// Digest is of the registry's address, the subjects and the texts. The ids hold only for those.
	Digest string `json:"digest,omitempty"`
	Key    uint32 `json:"key,omitempty"`
	// Values has an id for each version that the collection has used. It is replaced, and never changed.
	Values map[int]uint32 `json:"values,omitempty"`
}

// In returns the ids if they are of a topic's Schema, and otherwise none.
func (ids SchemaIDs) In(topic string) SchemaIDs {
	if ids.Topic != topic {
		return SchemaIDs{Topic: topic}
	}
	return ids
}

// With returns the ids after a version has been taken up. An id is 0 where nothing is registered.
func (ids SchemaIDs) With(version int, digest string, value, key uint32) SchemaIDs {
	values := map[int]uint32{}
	maps.Copy(values, ids.Values)
	if value != 0 {
		values[version] = value
	}
	return SchemaIDs{Topic: ids.Topic, Version: version, Digest: digest, Key: key, Values: values}
}

// SchemaRole is the role of the producer that stores schemas.
const SchemaRole = "schema"

// EditSchemas takes the stored schemas, and returns those to store, if any.
type EditSchemas func(stored Schemas) (Schemas, error)

// UpdateSchemas commits an edit, unless another has come between its reading and
// its writing. After an error the edit may or may not be stored, and can be tried again.
//
// Workers on several instances may share a topic, so all use one transactional id.
// Each reads after it has taken the id, and whoever takes that next fences it.
func (a *Admin) UpdateSchemas(ctx context.Context, edit EditSchemas) (err error) {
	select {
	case a.updating <- struct{}{}:
		defer func() { <-a.updating }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if a.schemaProducer == nil {
		a.schemaProducer, err = a.producer(ctx, SchemaRole)
		if err != nil {
			return err
		}
	}
	state, err := a.Load(ctx)
	if err != nil {
		return err
	}
	changed, err := edit(state.Schemas)
	if err != nil || len(changed) == 0 {
		return err
	}
	if err := Commit(ctx, a.schemaProducer, a.Records(Changes{Schemas: changed})); err != nil {
		a.schemaProducer = nil
		return fmt.Errorf("store a schema in the checkpoint topic: %w", err)
	}
	return nil
}
