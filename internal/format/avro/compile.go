package avro

import (
	"fmt"

	avrolib "github.com/iskorotkov/avro/v2"
)

// node is a schema in the form that the encoder walks.
type node struct {
	kind    avrolib.Type
	name    string // of a record
	mode    string // its modeProperty
	logical avrolib.LogicalSchema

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
	schema, err := avrolib.ParseWithCache(text, "", &avrolib.SchemaCache{})
	if err != nil {
		return nil, err
	}
	return records{}.compile(schema)
}

// records holds the records compiled so far, which may refer to themselves.
type records map[string]*node

func (r records) compile(schema avrolib.Schema) (n *node, err error) {
	if reference, ok := schema.(*avrolib.RefSchema); ok {
		schema = reference.Schema()
	}
	n = &node{kind: schema.Type(), index: map[string]int{}}
	if s, ok := schema.(avrolib.PropertySchema); ok {
		n.mode, _ = s.Prop(modeProperty).(string)
	}
	if s, ok := schema.(avrolib.LogicalTypeSchema); ok {
		n.logical = s.Logical()
	}
	var inner []avrolib.Schema
	switch s := schema.(type) {
	case *avrolib.RecordSchema:
		return r.record(n, s)
	case *avrolib.EnumSchema:
		for i, symbol := range s.Symbols() {
			n.index[symbol] = i
		}
	case *avrolib.FixedSchema:
		n.size = s.Size()
	case *avrolib.UnionSchema:
		inner = s.Types()
	case *avrolib.ArraySchema:
		inner = []avrolib.Schema{s.Items()}
	case *avrolib.MapSchema:
		inner = []avrolib.Schema{s.Values()}
	}
	n.branches = make([]*node, len(inner))
	for i := 0; i < len(inner) && err == nil; i++ {
		n.branches[i], err = r.compile(inner[i])
	}
	return n, err
}

func (r records) record(n *node, schema *avrolib.RecordSchema) (_ *node, err error) {
	n.name = schema.FullName()
	if r[n.name] != nil {
		return r[n.name], nil
	}
	r[n.name] = n
	n.fields = make([]field, len(schema.Fields()))
	for i, from := range schema.Fields() {
		f := &n.fields[i]
		f.name, _ = from.Prop(nameProperty).(string)
		if f.name == "" {
			f.name = from.Name()
		}
		n.index[f.name] = i
		f.node, err = r.compile(from.Type())
		if err != nil {
			return nil, err
		}
		f.absent, err = encodeDefault(from)
		if err != nil {
			return nil, fmt.Errorf("the default of %s: %w", from.Name(), err)
		}
	}
	return n, nil
}

// encodeDefault returns a field's default or, failing that, its null.
func encodeDefault(f *avrolib.Field) ([]byte, error) {
	schema, prefix := f.Type(), []byte{}
	if union, ok := schema.(*avrolib.UnionSchema); ok {
		if _, null := union.Types().Get(string(avrolib.Null)); !f.HasDefault() && null >= 0 {
			return appendLong(nil, int64(null)), nil
		}
		schema = union.Types()[0]
		prefix = appendLong(nil, 0) // a default is of the first branch
	}
	switch {
	case schema.Type() == avrolib.Null:
		return prefix, nil
	case !f.HasDefault():
		return nil, nil
	}
	encoded, err := avrolib.Marshal(schema, f.Default())
	return append(prefix, encoded...), err
}
