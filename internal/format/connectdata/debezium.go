package connectdata

import (
	"bytes"
	"cmp"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// DebeziumTyping types BSON as Debezium's transforms do.
type DebeziumTyping struct {
	Name              string     // of the outermost struct; "" for none
	Optional          bool       // of the outermost struct; all else is optional
	ArraysAsDocuments bool       // array.encoding=document
	Names             Adjustment // of fields. Debezium then also makes an empty array null
}

// Value types a value. The documents of each array get the same fields in the same order, null where they lack one.
func (t DebeziumTyping) Value(s *Scratch, value bsoncore.Value) (Value, error) {
	if schema := debeziumScalars[value.Type]; schema != nil && value.Type != bsoncore.TypeRegex {
		return Value{schema, value}, nil
	}
	s.signature = append(append(append(append(s.signature[:0], 'd'), t.Names...), 0), t.Name...)
	s.signature = strconv.AppendBool(strconv.AppendBool(append(s.signature, 0), t.Optional), t.ArraysAsDocuments)
	s.signature = signer{everyItem: t.ArraysAsDocuments}.append(s.signature, value)
	typed, err := s.typed(func() (*typing, error) { return t.infer(value) })
	if err != nil {
		return Value{}, err
	}
	if typed.shape == nil {
		return Value{typed.schema, value}, nil
	}
	padded, err := typed.shape.pad(s, value)
	return Value{typed.schema, padded}, err
}

func (t DebeziumTyping) infer(value bsoncore.Value) (*typing, error) {
	found := shapeOf(value, t.ArraysAsDocuments)
	if t.Names.changes() {
		found.adjust(t.Names)
	}
	padded, err := found.pad(new(Scratch), value)
	if err != nil {
		return nil, err
	}
	names := maxPadded
	typed := &typing{schema: found.schema(t.Name, t.Optional, &names)}
	if padded.Type != value.Type || !bytes.Equal(padded.Data, value.Data) {
		typed.shape = found
	}
	return typed, nil
}

var (
	optionalString    = &Schema{Type: String, Optional: true}
	optionalTimestamp = Temporal(TimestampName, true)

	// commonScalars are the types on which the two connectors agree.
	commonScalars = [256]*Schema{
		bsoncore.TypeDateTime: optionalTimestamp, bsoncore.TypeTimestamp: optionalTimestamp,
		bsoncore.TypeDouble:  {Type: Float64, Optional: true},
		bsoncore.TypeBinary:  {Type: Bytes, Optional: true},
		bsoncore.TypeInt32:   {Type: Int32, Optional: true},
		bsoncore.TypeInt64:   {Type: Int64, Optional: true},
		bsoncore.TypeBoolean: {Type: Boolean, Optional: true},
	}
	debeziumScalars = func() [256]*Schema {
		all := commonScalars
		for _, of := range []bsoncore.Type{bsoncore.TypeNull, bsoncore.TypeString, bsoncore.TypeSymbol, bsoncore.TypeJavaScript, bsoncore.TypeObjectID, bsoncore.TypeDecimal128} {
			all[of] = optionalString
		}
		all[bsoncore.TypeRegex] = &Schema{Type: Struct, Optional: true, Name: "io.debezium.mongodb.regex", Fields: []Field{{"regex", optionalString}, {"options", optionalString}}}
		return all
	}()
)

// schema returns a shape's schema. Each struct's name repeats its parent's, so
// names counts down the bytes that they may still take.
func (p *shape) schema(name string, optional bool, names *int) *Schema {
	*names -= len(name)
	switch {
	case p == nil:
		return optionalString
	case p.isScalar():
		return debeziumScalars[p.kind]
	case p.mixed || *names < 0 || !rawbson.IsContainer(bsoncore.Value{Type: p.kind}):
		return &Schema{Type: Untyped, Optional: true, Name: name}
	case p.kind == bsoncore.TypeArray:
		return &Schema{Type: Array, Optional: true, Items: p.item.schema(name, optional, names)}
	}
	schema := &Schema{Type: Struct, Optional: optional, Fields: make([]Field, len(p.fields))}
	if len(p.fields) > 0 || p.named {
		schema.Name = name
	}
	for i, f := range p.fields {
		inner := f.published
		if !f.isScalar() && *names >= 0 {
			inner = cmp.Or(name, "null") + "." + f.published // Java spells the missing name of a key's schema as "null"
		}
		schema.Fields[i] = Field{f.published, f.schema(inner, true, names)}
	}
	return schema
}

func (p *shape) isScalar() bool { return !p.mixed && debeziumScalars[p.kind] != nil }
