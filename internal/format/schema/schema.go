// Package schema is the model of a typed record that every encoding shares. It
// has Avro's types, and says for each field which part of a document it holds.
// A Type does not change once it is in use.
package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Kind is one of Avro's types.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	String
	Bytes
	Fixed
	Enum
	Record
	Array
	Map
	Union
)

// KindNames has Avro's name for each kind.
var KindNames = []string{"null", "boolean", "int", "long", "float", "double", "string", "bytes", "fixed", "enum", "record", "array", "map", "union"}

func (k Kind) String() string { return KindNames[k] }

// Logical is the name of one of Avro's logical types.
type Logical string

// The logical types that take a value other than a plain number.
const (
	Millis      Logical = "timestamp-millis"
	Micros      Logical = "timestamp-micros"
	LocalMillis Logical = "local-timestamp-millis"
	LocalMicros Logical = "local-timestamp-micros"
	Date        Logical = "date"
	Decimal     Logical = "decimal"
)

// Mode steers how BSON becomes a string or a record. Readers need not know it.
type Mode string

// The modes of a string.
const (
	JSON        Mode = "json"     // any value, as relaxed Extended JSON
	Text        Mode = "text"     // any value, as plain JSON without quotes
	ObjectID    Mode = "objectId" // in hex
	UUID        Mode = "uuid"     // with dashes
	DecimalText Mode = "decimal"  // any Decimal128
)

// The modes of a record.
const (
	Whole   Mode = "whole"   // its one field stands for the whole value
	Open    Mode = "open"    // it ignores fields that it lacks
	Columns Mode = "columns" // each field holds only values that a reader could get back from it
)

// Type describes a value.
type Type struct {
	Kind    Kind
	Logical Logical
	Mode    Mode
	Name    string // the full name of a record, an enum or a fixed

	Precision, Scale int      // of a decimal
	Size             int      // of a fixed
	Symbols          []string // of an enum
	Fields           []Field  // of a record
	Branches         []*Type  // of a union, which only Avro can write; see Portable

	Items         *Type // of an array, or the values of a map
	OptionalItems bool
}

// Role says what a field holds, where that is not simply the value at its path.
type Role string

// The roles.
const (
	// Key is never null. For a value that it cannot hold it has another, which is the same for equal values.
	Key Role = "key"
	// Fallback is JSON text for the values that no other field with its path holds.
	Fallback Role = "fallback"
	// Extra is JSON text with the fields that have no column, of the document at its path.
	Extra Role = "extra"
	// Metadata holds the fact about the write that its path names.
	Metadata Role = "metadata"
)

// Roles has them all.
var Roles = []Role{Key, Fallback, Extra, Metadata}

// Field is a record's field. Where several have one path, the first that can hold a value gets it.
type Field struct {
	Name     string
	Number   int      // Protobuf's
	Path     []string // in the record's document
	Role     Role
	Type     *Type
	Optional bool

	// Default stands for a missing value, and AvroDefault is its encoding as Avro's own rules give it.
	Default     bsoncore.Value
	AvroDefault []byte
}

// JSONText holds any value.
var JSONText = &Type{Kind: String, Mode: JSON}

// IsCollection reports whether the type is an array or a map.
func (t *Type) IsCollection() bool { return t.Kind == Array || t.Kind == Map }

// Label names the type as MongoDB's users would, for the name of a sibling column.
func (t *Type) Label() string {
	switch {
	case t.IsCollection():
		return t.Kind.String() + "_" + t.Items.Label()
	case t.Kind == Record:
		return "document"
	case t.Mode == DecimalText:
		return "decimal_text"
	case t.Mode != "":
		return strings.ToLower(string(t.Mode))
	case t.Logical == Decimal:
		return "decimal"
	case t.Logical == Millis:
		return "date"
	case t.Kind == Bytes:
		return "binary"
	}
	return t.Kind.String()
}

// String describes the type for people.
func (t *Type) String() string {
	switch {
	case t.IsCollection():
		return t.Kind.String() + "<" + t.Items.String() + ">"
	case t.Logical == Decimal:
		return "decimal(" + strconv.Itoa(t.Precision) + "," + strconv.Itoa(t.Scale) + ")"
	case t.Logical == Millis:
		return "timestamp"
	case t.Kind == String && t.Mode != "":
		return "string (" + string(t.Mode) + ")"
	}
	return t.Kind.String()
}

// Check refuses a field whose path or type does not go with its role.
func (f Field) Check() error {
	plain := f.Type.Logical == "" && !f.Optional
	switch {
	case f.Role != "" && !slices.Contains(Roles, f.Role):
		return fmt.Errorf("the field %s has the unknown role %q", f.Name, f.Role)
	case len(f.Path) == 0 && f.Role != Extra:
		return fmt.Errorf("the field %s has an empty path", f.Name)
	case (f.Role == Extra || f.Role == Fallback) && f.Type.Mode != JSON:
		return fmt.Errorf("the field %s must be JSON text", f.Name)
	case f.Role == Key && (!plain || f.Type.Kind != Long && f.Type.Kind != String):
		return fmt.Errorf("the field %s must be a long or a string that is never null", f.Name)
	}
	return nil
}
