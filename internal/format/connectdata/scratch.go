package connectdata

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
)

// Scratch holds one goroutine's values until Reset, and what it has worked out
// about schemas for longer. The zero value works.
type Scratch struct {
	IDs SchemaIDs // which outlive the schemas, since those can be worked out again

	bytes  []byte // only grows, so a part cut from it stays intact
	values []Value
	text   []byte // the result of Value.Text
	err    error  // malformed BSON that Value.Text has met

	signature []byte
	shapes    map[string]*typing
	memos     map[any]any // a map[K]V for each *Memo[K, V]
	weight    int         // of shapes and memos, in bytes
}

const (
	// KeptBytes is the most that a buffer keeps after a large event has passed.
	KeptBytes  = 1 << 20
	keptWeight = 8 << 20
)

// Reset ends the life of all values.
func (s *Scratch) Reset() {
	if s.weight > keptWeight {
		*s = Scratch{IDs: s.IDs}
	}
	clear(s.values) // they point into events
	s.values = s.values[:0]
	s.bytes = Emptied(s.bytes)
	s.text = Emptied(s.text)
	s.signature = Emptied(s.signature)
	s.err = nil
}

// Emptied returns a buffer for its next use, or nil if it is far larger than its last one needed.
func Emptied(buffer []byte) []byte {
	if cap(buffer) > KeptBytes && len(buffer) < cap(buffer)/4 {
		return nil
	}
	return buffer[:0]
}

// Err reports malformed BSON in any string that has been read since Reset.
func (s *Scratch) Err() error { return s.err }

func (s *Scratch) render(dialect *extjson.Dialect, value bsoncore.Value) []byte {
	var err error
	s.text, _, err = dialect.AppendValue(s.text[:0], value)
	s.err = cmp.Or(s.err, err)
	return s.text
}

// Memo remembers the results of a function, in each Scratch that calls it.
type Memo[K comparable, V any] struct{ Make func(K) (V, error) }

// Of returns the function's result for a key, such as a schema.
func (m *Memo[K, V]) Of(s *Scratch, key K) (V, error) {
	known, _ := s.memos[m].(map[K]V)
	if value, found := known[key]; found {
		return value, nil
	}
	value, err := m.Make(key)
	if err != nil {
		return value, err
	}
	if s.memos == nil {
		s.memos = map[any]any{}
	}
	if known == nil {
		known = map[K]V{}
		s.memos[m] = known
	}
	known[key] = value
	switch key := any(key).(type) {
	case *Schema:
		s.weight += key.size()
	case string:
		s.weight += 256 + 2*len(key)
	default:
		s.weight += 1024
	}
	return value, nil
}

// Free returns the buffer to which Keep's argument is appended. Nothing else may use the Scratch between the two.
func (s *Scratch) Free() []byte { return s.bytes }

// Keep takes Free's buffer with something appended, and returns that as BSON of some type.
func (s *Scratch) Keep(of bsoncore.Type, grown []byte) bsoncore.Value {
	start := len(s.bytes)
	s.bytes = grown
	return bsoncore.Value{Type: of, Data: grown[start:len(grown):len(grown)]}
}

// Values returns room for so many values.
func (s *Scratch) Values(count int) []Value {
	start := len(s.values)
	s.values = append(s.values, make([]Value, count)...)
	return s.values[start:len(s.values):len(s.values)]
}

// The methods below make values. One that only goes into a struct or an array needs no schema.

// Bool makes a boolean.
func (s *Scratch) Bool(schema *Schema, b bool) Value {
	return Value{schema, s.Keep(bsoncore.TypeBoolean, bsoncore.AppendBoolean(s.bytes, b))}
}

// Int makes an integer, or a Date, a Time or a Timestamp from its milliseconds since 1970.
func (s *Scratch) Int(schema *Schema, n int64) Value {
	of := bsoncore.TypeInt64
	if schema != nil && schema.IsTemporal() {
		of = bsoncore.TypeDateTime
	}
	return Value{schema, s.Keep(of, bsoncore.AppendInt64(s.bytes, n))}
}

// Float makes a float or a double.
func (s *Scratch) Float(schema *Schema, f float64) Value {
	if schema.Type == Float32 {
		f = float64(float32(f))
	}
	return Value{schema, s.Keep(bsoncore.TypeDouble, bsoncore.AppendDouble(s.bytes, f))}
}

// String makes a string.
func (s *Scratch) String(schema *Schema, text string) Value {
	return Value{schema, s.Keep(bsoncore.TypeString, bsoncore.AppendString(s.bytes, text))}
}

// Text makes a string of what a function appends. That may read values, and must make none.
func (s *Scratch) Text(schema *Schema, write func(dst []byte) []byte) Value {
	return Value{schema, s.Keep(bsoncore.TypeString, appendText(s.bytes, write))}
}

func appendText(dst []byte, write func([]byte) []byte) []byte {
	start := len(dst)
	dst = append(write(append(dst, 0, 0, 0, 0)), 0)
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}

// JSON makes a string that holds some BSON in its schema's dialect.
// The text is not written until it is read, which spares unwrap from parsing it.
func (s *Scratch) JSON(schema *Schema, source bsoncore.Value) Value {
	start, dst := bsoncore.AppendDocumentStart(s.bytes)
	return Value{schema, s.Keep(bsoncore.TypeArray, rawbson.End(rawbson.AppendField(dst, []byte("0"), source), start))}
}

// Binary makes bytes.
func (s *Scratch) Binary(schema *Schema, data []byte) Value {
	return Value{schema, s.Keep(bsoncore.TypeBinary, bsoncore.AppendBinary(s.bytes, 0, data))}
}

// Array makes an array, or an empty map. The schemas of the items are not read.
func (s *Scratch) Array(schema *Schema, items ...Value) Value {
	start, dst := bsoncore.AppendDocumentStart(s.bytes)
	for i, item := range items {
		dst = append(strconv.AppendInt(append(dst, byte(cmp.Or(item.BSON.Type, bsoncore.TypeNull))), int64(i), 10), 0)
		dst = append(dst, item.BSON.Data...)
	}
	of := bsoncore.TypeArray
	if schema != nil && schema.Type == Map {
		of = bsoncore.TypeEmbeddedDocument
	}
	return Value{schema, s.Keep(of, rawbson.End(dst, start))}
}

// Struct makes a struct from a value for each of its fields. The schemas of those are not read.
func (s *Scratch) Struct(schema *Schema, values ...Value) Value {
	start, dst := bsoncore.AppendDocumentStart(s.bytes)
	for i, field := range schema.Fields {
		dst = append(bsoncore.AppendHeader(dst, cmp.Or(values[i].BSON.Type, bsoncore.TypeNull), field.Name), values[i].BSON.Data...)
	}
	return Value{schema, s.Keep(bsoncore.TypeEmbeddedDocument, rawbson.End(dst, start))}
}

// Required is the error for null in a field that is not optional.
func Required(field string) error {
	return fmt.Errorf("the field %.200q is required, and is null or missing", field)
}
