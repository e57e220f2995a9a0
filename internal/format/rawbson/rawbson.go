// Package rawbson reads and builds well-formed BSON in place, without the
// allocations of the driver's own iterators.
package rawbson

import (
	"iter"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// Fields yields the fields of a document or the items of an array. Nil has none.
func Fields(container []byte) iter.Seq2[[]byte, bsoncore.Value] {
	return func(yield func([]byte, bsoncore.Value) bool) {
		for rest := container[min(4, len(container)):]; len(rest) > 1; {
			name, value, next, ok := change.NextField(rest)
			if !ok || !yield(name, value) {
				return
			}
			rest = next
		}
	}
}

// IsContainer reports whether value is a document or an array.
func IsContainer(value bsoncore.Value) bool {
	return value.Type == bsoncore.TypeEmbeddedDocument || value.Type == bsoncore.TypeArray
}

// Contents returns the bytes of a document or an array, and nil for any other value.
func Contents(value bsoncore.Value) []byte {
	if !IsContainer(value) {
		return nil
	}
	return value.Data
}

// IsAbsent reports whether a lookup found nothing, or null.
func IsAbsent(value bsoncore.Value) bool {
	return value.Type == 0 || value.Type == bsoncore.TypeNull || value.Type == bsoncore.TypeUndefined
}

// Text returns the bytes of a string or a symbol.
func Text(value bsoncore.Value) (text []byte, ok bool) {
	if value.Type != bsoncore.TypeString && value.Type != bsoncore.TypeSymbol {
		return nil, false
	}
	return value.Data[4 : len(value.Data)-1], true
}

// Document returns document as a value.
func Document(document []byte) bsoncore.Value {
	return bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: document}
}

// AppendName starts a field.
func AppendName(dst []byte, kind bsoncore.Type, name []byte) []byte {
	return append(append(append(dst, byte(kind)), name...), 0)
}

// AppendField appends a whole field.
func AppendField(dst, name []byte, value bsoncore.Value) []byte {
	return append(AppendName(dst, value.Type, name), value.Data...)
}

// End closes the document or array that began at start.
func End(dst []byte, start int32) []byte {
	dst = append(dst, 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}

// With returns a copy of a document in which a field has another value, in the same place.
func With(document bsoncore.Document, name string, value bsoncore.Value) bsoncore.Document {
	start, dst := bsoncore.AppendDocumentStart(nil)
	for field, old := range Fields(document) {
		if string(field) == name {
			old = value
		}
		dst = AppendField(dst, field, old)
	}
	return End(dst, start)
}
