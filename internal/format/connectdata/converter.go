package connectdata

import (
	"errors"
	"fmt"
)

// Converter turns a key or a value into bytes. It is not called for a
// tombstone's value, so the schema is never nil.
type Converter interface {
	// Append appends a value of a record for some topic. With null set, the record gets none.
	Append(dst []byte, s *Scratch, topic string, v Value) (out []byte, null bool, err error)
}

// ByteArrayConverter is Connect's converter of that name.
type ByteArrayConverter struct{}

// Append implements Converter.
func (ByteArrayConverter) Append(dst []byte, _ *Scratch, _ string, v Value) (out []byte, null bool, err error) {
	if v.Schema.Type != Bytes || v.Schema.IsDecimal() && !v.IsNull() {
		return dst, false, fmt.Errorf("the bytes converter takes only bytes, and this is of type %s", v.Schema.Describe())
	}
	if v.IsNull() {
		return dst, true, nil
	}
	data, err := v.Bytes()
	return append(dst, data...), false, err
}

// Describe names the type in a message.
func (s *Schema) Describe() string {
	if s.IsTemporal() || s.IsDecimal() {
		return s.Name[len(DateName)-len("Date"):]
	}
	return string(s.Type)
}

var errNull = errors.New("it is null, and its schema is not optional")
