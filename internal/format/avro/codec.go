package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	avrolib "github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
	"tailrace/internal/registry"
)

// Codec writes documents under one schema. One goroutine uses it at a time.
type Codec struct {
	schema string
	id     uint32
	root   *node

	// Scratch space for one document.
	values   []bsoncore.Value // a stack of records' fields, in the schema's order
	inexact  bool
	mismatch mismatch
}

// mismatch says why the last value failed. A union's failed tries cost no allocation.
type mismatch struct {
	path   [][]byte // innermost first
	found  bsoncore.Type
	wanted *node  // nil when fault says it all
	fault  string // what is wrong with the field
}

// New returns a Codec that is not yet registered.
func New(s Settings, subject Subject) (*Codec, error) {
	schema, err := s.schemaOf(subject)
	if err != nil {
		return nil, err
	}
	root, err := compile(schema)
	if err != nil {
		return nil, fmt.Errorf("compile the Avro schema: %w", err)
	}
	return &Codec{schema: schema, root: root}, nil
}

// Schema returns what has to be registered.
func (c *Codec) Schema() registry.Schema {
	return registry.Schema{Type: registry.Avro, Name: c.root.name, Text: c.schema}
}

// SetID has the codec name its schema in every value. Until then the id is 0.
func (c *Codec) SetID(id uint32) { c.id = id }

// AppendDocument appends the magic byte, the schema's id and the document.
// It is not exact when text in it was not; see extjson.
func (c *Codec) AppendDocument(dst []byte, document bsoncore.Document) (out []byte, exact bool, err error) {
	c.values = c.values[:0]
	c.inexact = false
	out, ok := c.append(binary.BigEndian.AppendUint32(append(dst, 0), c.id), c.root, rawbson.Document(document))
	clear(c.values[:cap(c.values)]) // or they would hold on to a cursor's batch
	if !ok {
		return dst, false, c.mismatch.error()
	}
	return out, !c.inexact, nil
}

func (m *mismatch) error() error {
	slices.Reverse(m.path)
	if m.wanted != nil {
		m.fault = fmt.Sprintf("holds a %s that the schema's %s cannot carry exactly", m.found, m.wanted.kind)
	}
	return fmt.Errorf("the document does not fit the Avro schema: its field %.200q %s; change the schema, add the field to TAILRACE_FIELDS_EXCLUDE, "+
		"or pass the event with `tailrace checkpoints skip`", bytes.Join(m.path, []byte(".")), m.fault)
}

func (c *Codec) refuse(name []byte, fault string) bool {
	c.mismatch = mismatch{path: append(c.mismatch.path[:0], name), fault: fault}
	return false
}

func (c *Codec) append(dst []byte, n *node, value bsoncore.Value) (_ []byte, ok bool) {
	switch {
	case n.kind == avrolib.Union:
		return c.union(dst, n, value)
	case n.kind == avrolib.Record && n.mode == "whole":
		return c.append(dst, n.fields[0].node, value)
	case n.kind == avrolib.Record && value.Type == bsoncore.TypeEmbeddedDocument:
		return c.record(dst, n, value.Data)
	case n.kind == avrolib.Array && value.Type == bsoncore.TypeArray, n.kind == avrolib.Map && value.Type == bsoncore.TypeEmbeddedDocument:
		return c.block(dst, n, value.Data)
	}
	dst, ok = c.scalar(dst, n, value)
	if !ok {
		c.mismatch = mismatch{path: c.mismatch.path[:0], found: value.Type, wanted: n}
	}
	return dst, ok
}

// union takes the first branch that carries the value, and a null branch for null.
func (c *Codec) union(dst []byte, n *node, value bsoncore.Value) ([]byte, bool) {
	isNull := func(branch *node) bool { return branch.kind == avrolib.Null }
	if at := slices.IndexFunc(n.branches, isNull); at >= 0 && rawbson.IsAbsent(value) {
		return appendLong(dst, int64(at)), true
	}
	c.mismatch = mismatch{path: c.mismatch.path[:0], found: value.Type, wanted: n}
	for i, branch := range n.branches {
		if isNull(branch) {
			continue
		}
		if out, ok := c.append(appendLong(dst, int64(i)), branch, value); ok {
			return out, true
		}
	}
	return dst, false
}

func (c *Codec) record(dst []byte, n *node, document []byte) (_ []byte, ok bool) {
	first := len(c.values)
	defer func() { c.values = c.values[:first] }()
	c.values = slices.Grow(c.values, len(n.fields))[:first+len(n.fields)]
	clear(c.values[first:])
	next := 0
	for name, value := range rawbson.Fields(document) {
		// Fields mostly come in the schema's order, which spares the map.
		at, known := next, next < len(n.fields) && n.fields[next].name == string(name)
		if !known {
			at, known = n.index[string(name)]
		}
		switch {
		case !known && n.mode == "open":
		case !known:
			return dst, c.refuse(name, "is not in the schema")
		case c.values[first+at].Type != 0:
			return dst, c.refuse(name, "occurs twice")
		default:
			c.values[first+at] = value
			next = at + 1
		}
	}
	for i := range n.fields {
		dst, ok = c.field(dst, &n.fields[i], c.values[first+i])
		if !ok {
			return dst, false
		}
	}
	return dst, true
}

func (c *Codec) field(dst []byte, f *field, value bsoncore.Value) (_ []byte, ok bool) {
	if value.Type == 0 {
		return append(dst, f.absent...), f.absent != nil || c.refuse([]byte(f.name), "is missing, and the schema has no default")
	}
	dst, ok = c.append(dst, f.node, value)
	if !ok {
		c.mismatch.path = append(c.mismatch.path, []byte(f.name))
	}
	return dst, ok
}

// block writes an array or a map as one block.
func (c *Codec) block(dst []byte, n *node, container []byte) (_ []byte, ok bool) {
	var count int64
	for range rawbson.Fields(container) {
		count++
	}
	if count > 0 {
		dst = appendLong(dst, count)
	}
	for name, value := range rawbson.Fields(container) {
		if n.kind == avrolib.Map {
			dst = c.appendText(dst, name)
		}
		dst, ok = c.append(dst, n.branches[0], value)
		if !ok {
			c.mismatch.path = append(c.mismatch.path, name)
			return dst, false
		}
	}
	return appendLong(dst, 0), true
}
