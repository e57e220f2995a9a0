// Package confluent is Confluent's AvroConverter, ProtobufConverter and
// JsonSchemaConverter over Connect's data model. A schema is printed as those
// converters print it, so that the registry gives the id that it gave them. Where
// they fail, or would mix two types up, there is an error. The package does no
// I/O: it asks for an id with a MissingIDError.
package confluent

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
)

// Mapping is a converter's class, and those of its options that decide schemas and bytes. The zero values are the defaults.
type Mapping struct {
	Type       registry.Type
	KeepNulls  bool // ignore.default.for.nullables
	ScrubNames bool // scrub.invalid.names, in Avro and Protobuf

	NoMetadata bool // connect.meta.data=false, in Avro

	OptionalFields bool // optional.for.nullables, in Protobuf
	WrapperFields  bool // wrapper.for.nullables, in Protobuf

	NumericDecimals bool // decimal.format=numeric, in JSON Schema
	ClosedObjects   bool // object.additional.properties=false, in JSON Schema
	SinceJava19     bool // a copy of a HashMap is then smaller, which decides an order in JSON Schema
}

// form is what a Mapping makes of a schema.
type form struct {
	schema registry.Schema
	digest [sha256.Size]byte // of its text
	// write appends what follows the id.
	write func(dst []byte, s *connectdata.Scratch, v connectdata.Value) ([]byte, error)
}

var forms = connectdata.Memo[*connectdata.Schema, map[Mapping]*form]{
	Make: func(*connectdata.Schema) (map[Mapping]*form, error) { return map[Mapping]*form{}, nil },
}

func (m Mapping) formOf(s *connectdata.Scratch, schema *connectdata.Schema) (f *form, err error) {
	known, _ := forms.Of(s, schema) // it cannot fail
	if f = known[m]; f != nil {
		return f, nil
	}
	switch {
	case schema.Schemaless:
		err = errors.New("a transform has left it without a schema, which a registry's converter needs: keep tombstones from that transform with a predicate")
	case m.Type == registry.Avro:
		f, err = m.avro(schema)
	case m.Type == registry.Protobuf:
		f, err = m.protobuf(schema)
	default:
		f, err = m.jsonSchema(schema)
	}
	if err != nil {
		return nil, err
	}
	f.schema.Type = m.Type
	f.digest = sha256.Sum256([]byte(f.schema.Text))
	known[m] = f
	return f, nil
}

// field returns a struct's field as the converter reads it.
func (m Mapping) field(v connectdata.Value) connectdata.Value {
	if m.KeepNulls {
		return v
	}
	return v.OrDefault()
}

var errNull = errors.New("it has null where its schema is not optional")

// Converter writes the keys or the values of records, in the registry's wire format.
type Converter struct {
	mapping  Mapping
	part     registry.Part
	registry registry.Settings
	scope    string // differs wherever one topic and one schema can have another id
}

// NewConverter returns a Converter whose schemas belong in a registry.
func NewConverter(m Mapping, part registry.Part, r registry.Settings) *Converter {
	return &Converter{mapping: m, part: part, registry: r, scope: fmt.Sprint(part, " ", r.Strategy, " ", r.Normalize, " ", strings.Join(r.URLs, ","))}
}

// Append implements connectdata.Converter.
func (c *Converter) Append(dst []byte, s *connectdata.Scratch, topic string, v connectdata.Value) (out []byte, null bool, err error) {
	if v.IsNull() && c.mapping.Type != registry.JSONSchema { // which writes JSON's null
		return dst, true, nil
	}
	f, err := c.mapping.formOf(s, v.Schema)
	if err != nil {
		return dst, false, err
	}
	use := connectdata.SchemaUse{Scope: c.scope, Topic: topic, Digest: f.digest}
	id, known := s.IDs.Of(use)
	// A value that cannot be written registers no schema.
	if out, err = f.write(binary.BigEndian.AppendUint32(append(dst, 0), id), s, v); err != nil || known {
		return out, false, err
	}
	if f.schema.Name == "" && (c.registry.Strategy == registry.RecordName || c.registry.Strategy == registry.TopicRecordName) {
		return dst, false, fmt.Errorf("the subject strategy %s needs a required struct with a name, and this %s is none: use the strategy topic", c.registry.Strategy, c.part)
	}
	return dst, false, &MissingIDError{Registry: c.registry, Part: c.part, Subject: c.registry.Subject(topic, c.part, f.schema), Schema: f.schema, ids: &s.IDs, use: use}
}

// MissingIDError says that no record was made for want of a schema's id. Call Resolve, and make the record again.
type MissingIDError struct {
	Registry registry.Settings
	Part     registry.Part
	Subject  string
	Schema   registry.Schema

	ids *connectdata.SchemaIDs
	use connectdata.SchemaUse
}

func (e *MissingIDError) Error() string {
	return "the id of a schema of the subject " + e.Subject + " is not known yet"
}

// Resolve gives the schema its id, in the Scratch that lacked it.
func (e *MissingIDError) Resolve(id uint32) { e.ids.Set(e.use, id) }

// WithIDs runs convert until it lacks no id. Each that it lacks goes to resolve.
func WithIDs(convert func() error, resolve func(*MissingIDError) error) error {
	for {
		err := convert()
		missing, lacks := errors.AsType[*MissingIDError](err)
		if !lacks {
			return err
		}
		if err := resolve(missing); err != nil {
			return err
		}
	}
}
