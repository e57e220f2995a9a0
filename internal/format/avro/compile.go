package avro

import (
	"fmt"

	hamba "github.com/hamba/avro/v2"
)

// node is a schema in the form that the encoder walks.
type node struct {
	kind    hamba.Type
	name    string // of a record
	mode    string // its modeProperty
	logical hamba.LogicalSchema

	fields   []field
	index    map[string]int // of a record's fields, or an enum's symbols
	branches []*node        // of a union; or an array's item, or a map's value
	size     int            // of a fixed
}

type field struct {
	name string // in MongoDB
	*node
	absent []byte // what stands for a missing value; nil when there must be one
}

func compile(text string) (*node, error) {
	// The library's own cache would let one schema see another's names.
	schema, err := hamba.ParseWithCache(text, "", &hamba.SchemaCache{})
	if err != nil {
		return nil, err
	}
	return records{}.compile(schema)
}

// records holds the records compiled so far, which may refer to themselves.
type records map[string]*node

func (r records) compile(schema hamba.Schema) (n *node, err error) {
	if reference, ok := schema.(*hamba.RefSchema); ok {
		schema = reference.Schema()
	}
	n = &node{kind: schema.Type(), index: map[string]int{}}
	if s, ok := schema.(hamba.PropertySchema); ok {
		n.mode, _ = s.Prop(modeProperty).(string)
	}
	if s, ok := schema.(hamba.LogicalTypeSchema); ok {
		n.logical = s.Logical()
	}
	var inner []hamba.Schema
	switch s := schema.(type) {
	case *hamba.RecordSchema:
		return r.record(n, s)
	case *hamba.EnumSchema:
		for i, symbol := range s.Symbols() {
			n.index[symbol] = i
		}
	case *hamba.FixedSchema:
		n.size = s.Size()
	case *hamba.UnionSchema:
		inner = s.Types()
	case *hamba.ArraySchema:
		inner = []hamba.Schema{s.Items()}
	case *hamba.MapSchema:
		inner = []hamba.Schema{s.Values()}
	}
	n.branches = make([]*node, len(inner))
	for i := 0; i < len(inner) && err == nil; i++ {
		n.branches[i], err = r.compile(inner[i])
	}
	return n, err
}

func (r records) record(n *node, schema *hamba.RecordSchema) (_ *node, err error) {
	if n.name = schema.FullName(); r[n.name] != nil {
		return r[n.name], nil
	}
	r[n.name], n.fields = n, make([]field, len(schema.Fields()))
	for i, from := range schema.Fields() {
		f := &n.fields[i]
		if f.name, _ = from.Prop(nameProperty).(string); f.name == "" {
			f.name = from.Name()
		}
		n.index[f.name] = i
		if f.node, err = r.compile(from.Type()); err != nil {
			return nil, err
		}
		if f.absent, err = encodeDefault(from); err != nil {
			return nil, fmt.Errorf("the default of %s: %w", from.Name(), err)
		}
	}
	return n, nil
}

// encodeDefault returns a field's default or, failing that, its null.
func encodeDefault(f *hamba.Field) ([]byte, error) {
	schema, prefix := f.Type(), []byte{}
	if union, ok := schema.(*hamba.UnionSchema); ok {
		if _, null := union.Types().Get(string(hamba.Null)); !f.HasDefault() && null >= 0 {
			return appendLong(nil, int64(null)), nil
		}
		schema, prefix = union.Types()[0], appendLong(nil, 0) // a default is of the first branch
	}
	switch {
	case schema.Type() == hamba.Null:
		return prefix, nil
	case !f.HasDefault():
		return nil, nil
	}
	encoded, err := hamba.Marshal(schema, f.Default())
	return append(prefix, encoded...), err
}
