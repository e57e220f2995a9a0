// Package connectdata is Kafka Connect's data model: schemas, values, records
// and the converters that turn them into bytes. A value is BSON beside a schema,
// so a document that needs no change is never copied, and a record whose shape
// has been seen before allocates nothing. No error holds a value.
package connectdata

import (
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
)

// Type is one of Connect's types, spelt as JsonConverter does.
type Type string

// The types. A map's keys are always strings.
const (
	Boolean Type = "boolean"
	Int8    Type = "int8"
	Int16   Type = "int16"
	Int32   Type = "int32"
	Int64   Type = "int64"
	Float32 Type = "float"
	Float64 Type = "double"
	String  Type = "string"
	Bytes   Type = "bytes"
	Array   Type = "array"
	Map     Type = "map"
	Struct  Type = "struct"
	// Untyped is BSON on which Debezium fails, such as a MinKey or the items of
	// a mixed array. Only JSON without schemas holds it. Its schema's name says where it is.
	Untyped Type = "untyped"
)

// Bits is the size of a number, and 0 for any other type.
func (t Type) Bits() int {
	switch t {
	case Int8:
		return 8
	case Int16:
		return 16
	case Int32, Float32:
		return 32
	case Int64, Float64:
		return 64
	default:
		return 0
	}
}

// IsFloat reports whether the type is one of the two with fractions.
func (t Type) IsFloat() bool { return t == Float32 || t == Float64 }

// The names of the logical types.
const (
	DateName      = "org.apache.kafka.connect.data.Date"
	TimeName      = "org.apache.kafka.connect.data.Time"
	TimestampName = "org.apache.kafka.connect.data.Timestamp"
	DecimalName   = "org.apache.kafka.connect.data.Decimal"
)

// Schema describes a value. It never changes once a value has it, so its address can key a Memo.
type Schema struct {
	Type       Type
	Optional   bool
	Name       string
	Version    int // 0 for none
	Parameters []Parameter
	Default    bsoncore.Value // without a type for none
	Fields     []Field        // of a struct
	Items      *Schema        // of an array, or a map's values

	// Schemaless marks a value that Connect has no schema for. Such a struct is a Java map.
	Schemaless bool
	// Dialect is that of a string which Scratch.JSON may have made.
	Dialect *extjson.Dialect
}

// Parameter is one of a schema's properties.
type Parameter struct{ Name, Value string }

// Field is a part of a struct.
type Field struct {
	Name   string
	Schema *Schema
}

// NewField returns a field with a type that has no parts.
func NewField(name string, of Type, optional bool) Field {
	return Field{name, &Schema{Type: of, Optional: optional}}
}

// Temporal returns the schema of a Date, a Time or a Timestamp.
func Temporal(name string, optional bool) *Schema {
	schema := &Schema{Type: Int32, Optional: optional, Name: name, Version: 1}
	if name == TimestampName {
		schema.Type = Int64
	}
	return schema
}

// Decimal returns the schema of an optional decimal with so many digits after the point.
func Decimal(scale int) *Schema {
	return &Schema{Type: Bytes, Optional: true, Name: DecimalName, Version: 1, Parameters: []Parameter{{"scale", strconv.Itoa(scale)}}}
}

// IsTemporal reports whether the values are Dates, Times or Timestamps.
func (s *Schema) IsTemporal() bool {
	return s.Type.Bits() > 0 && (s.Name == TimestampName || s.Name == DateName || s.Name == TimeName)
}

// IsDecimal reports whether the values are decimals.
func (s *Schema) IsDecimal() bool { return s.Type == Bytes && s.Name == DecimalName }

// Index returns the place of a struct's field, or -1.
func (s *Schema) Index(name string) int {
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

// Basics returns a copy that is required, and has no default and no fields.
func (s *Schema) Basics() *Schema {
	basics := *s
	basics.Optional = false
	basics.Default = bsoncore.Value{}
	basics.Fields = nil
	return &basics
}

// has reports whether the schema, or any inside it, passes a test.
func (s *Schema) has(test func(*Schema) bool) bool {
	return test(s) || s.Items != nil && s.Items.has(test) || slices.ContainsFunc(s.Fields, func(f Field) bool { return f.Schema.has(test) })
}

// size is about the bytes that the schema takes, and so does what is derived from it.
func (s *Schema) size() (total int) {
	s.has(func(part *Schema) bool {
		total += 64 + len(part.Name) // most parts are shared
		for _, field := range part.Fields {
			total += len(field.Name)
		}
		return false
	})
	return total
}
