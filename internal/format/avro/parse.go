package avro

import (
	"errors"
	"fmt"
	"slices"

	avrolib "github.com/iskorotkov/avro/v2"

	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
)

// Parse reads the text of a record's schema.
func Parse(text string) (*schema.Type, error) {
	// The library's own cache would let one schema see another's names.
	parsed, err := avrolib.ParseWithCache(text, "", &avrolib.SchemaCache{})
	if err != nil {
		return nil, err
	}
	if parsed.Type() != avrolib.Record {
		return nil, errors.New("a document's schema must be a record")
	}
	return records{}.convert(parsed)
}

// records holds the records converted so far, which may refer to themselves.
type records map[string]*schema.Type

func (r records) convert(from avrolib.Schema) (t *schema.Type, err error) {
	if reference, ok := from.(*avrolib.RefSchema); ok {
		from = reference.Schema()
	}
	kind := slices.Index(schema.KindNames, string(from.Type()))
	if kind < 0 {
		return nil, fmt.Errorf("no document fits the type %s", from.Type())
	}
	t = &schema.Type{Kind: schema.Kind(kind)}
	if s, ok := from.(avrolib.NamedSchema); ok {
		t.Name = s.FullName()
	}
	if s, ok := from.(avrolib.PropertySchema); ok && (t.Kind == schema.String || t.Kind == schema.Record) {
		mode, _ := s.Prop(wire.ModeProperty).(string)
		t.Mode = schema.Mode(mode)
	}
	if s, ok := from.(avrolib.LogicalTypeSchema); ok && s.Logical() != nil {
		t.Logical = schema.Logical(s.Logical().Type())
		if decimal, ok := s.Logical().(*avrolib.DecimalLogicalSchema); ok {
			t.Precision = decimal.Precision()
			t.Scale = decimal.Scale()
		}
	}
	switch s := from.(type) {
	case *avrolib.RecordSchema:
		return r.record(t, s)
	case *avrolib.EnumSchema:
		t.Symbols = s.Symbols()
	case *avrolib.FixedSchema:
		t.Size = s.Size()
	case *avrolib.UnionSchema:
		t.Branches = make([]*schema.Type, len(s.Types()))
		for i := 0; i < len(t.Branches) && err == nil; i++ {
			t.Branches[i], err = r.convert(s.Types()[i])
		}
	case *avrolib.ArraySchema:
		t.Items, t.OptionalItems, err = r.optional(s.Items())
	case *avrolib.MapSchema:
		t.Items, t.OptionalItems, err = r.optional(s.Values())
	}
	return t, err
}

// optional takes apart the usual union, of null and then one other type.
func (r records) optional(from avrolib.Schema) (t *schema.Type, optional bool, err error) {
	t, err = r.convert(from)
	if err == nil && len(t.Branches) == 2 && t.Branches[0].Kind == schema.Null {
		return t.Branches[1], true, nil
	}
	return t, false, err
}

func (r records) record(t *schema.Type, from *avrolib.RecordSchema) (*schema.Type, error) {
	if r[t.Name] != nil {
		return r[t.Name], nil
	}
	r[t.Name] = t
	for i, field := range from.Fields() {
		f, err := r.field(field)
		if err != nil {
			return nil, err
		}
		if i > 0 && t.Fields[i-1].Role == schema.Metadata && f.Role != schema.Metadata {
			return nil, fmt.Errorf("the field %s must come before the metadata fields", f.Name)
		}
		f.Number = schema.NumberFor(f.Name, t.Fields)
		t.Fields = append(t.Fields, f)
	}
	if t.Mode == schema.Whole && len(t.Fields) != 1 {
		return nil, fmt.Errorf("the record %s stands for a whole value, and so must have one field", t.Name)
	}
	return t, nil
}

func (r records) field(from *avrolib.Field) (f schema.Field, err error) {
	f = schema.Field{Name: from.Name(), Path: pathOf(from)}
	if role, _ := from.Prop(wire.ModeProperty).(string); slices.Contains(schema.Roles, schema.Role(role)) {
		f.Role = schema.Role(role)
	}
	f.Type, f.Optional, err = r.optional(from.Type())
	if err != nil {
		return f, err
	}
	f.AvroDefault, err = encodeDefault(from)
	if err != nil {
		return f, fmt.Errorf("the default of %s: %w", from.Name(), err)
	}
	if from.HasDefault() && from.Default() != nil {
		f.Default = asBSON(f.Type, from.Default())
	}
	return f, f.Check()
}

func pathOf(f *avrolib.Field) (path []string) {
	switch given := f.Prop(wire.PathProperty).(type) {
	case string:
		if given != "" {
			return []string{given}
		}
	case []any:
		for _, name := range given {
			path = append(path, fmt.Sprint(name))
		}
		return path
	}
	return []string{f.Name()}
}
