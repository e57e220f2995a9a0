package connectdata

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
)

// AppendString appends value as Connect's StringConverter writes it. Where Java
// would print a memory address or a local time, this is the value's JSON.
func AppendString(dst []byte, value bsoncore.Value) (_ []byte, err error) {
	if text, ok := rawbson.Text(value); ok {
		return append(dst, text...), nil
	}
	if value.Type != bsoncore.TypeEmbeddedDocument {
		start := len(dst)
		dst, _, err = extjson.Connect.AppendValue(dst, value)
		return append(dst[:start], bytes.Trim(dst[start:], `"`)...), err
	}
	dst = append(dst, "Struct{"...)
	first := len(dst)
	for name, inner := range rawbson.Fields(value.Data) {
		if rawbson.IsAbsent(inner) {
			continue
		}
		if len(dst) > first {
			dst = append(dst, ',')
		}
		dst, err = AppendString(append(append(dst, name...), '='), inner)
		if err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}
