// Package connectdata types a BSON value as Debezium's transforms do when they
// turn it into Kafka Connect data, where the items of an array share one schema.
package connectdata

import (
	"bytes"
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// shape is the type of a value: of a document's fields, or of an array's items.
type shape struct {
	kind   bsoncore.Type
	fields []field
	index  map[string]int // into fields
	item   *shape         // nil for an empty array
	mixed  bool           // values of different Connect types have this place
}

type field struct {
	name []byte
	*shape
}

func shapeOf(value bsoncore.Value) *shape {
	s := &shape{kind: value.Type}
	for name, inner := range rawbson.Fields(rawbson.Contents(value)) {
		if value.Type == bsoncore.TypeArray {
			s.item = merge(s.item, shapeOf(inner))
		} else {
			s.add(field{name, shapeOf(inner)})
		}
	}
	return s
}

func (s *shape) add(f field) {
	if at, ok := s.index[string(f.name)]; ok {
		// Debezium keeps the later of two nested shapes, and fails on a field that
		// only the earlier has. Here that field follows the later one's.
		s.fields[at].shape = merge(f.shape, s.fields[at].shape)
		return
	}
	if s.index == nil {
		s.index = map[string]int{}
	}
	s.index[string(f.name)] = len(s.fields)
	s.fields = append(s.fields, f)
}

// merge widens first by second, and uses both up.
func merge(first, second *shape) *shape {
	switch {
	case first == nil || first.kind == bsoncore.TypeNull && second != nil:
		return second
	case second == nil || second.kind == bsoncore.TypeNull:
		return first
	}
	first.mixed = first.mixed || second.mixed || connectTypes[first.kind] != connectTypes[second.kind]
	first.item = merge(first.item, second.item)
	for _, f := range second.fields {
		first.add(f)
	}
	return first
}

// maxPadded bounds a value whose array items each have fields of their own,
// which padding makes quadratic.
const maxPadded = 64 << 20

var errTooWide = errors.New("the documents in one array have so many different fields that padding them with null exceeds 64 MiB: add the array to TAILRACE_FIELDS_EXCLUDE")

// Pad returns value with the documents of each array given the same fields in
// the same order, null where they lack one. Most values need no change.
func Pad(value bsoncore.Value) (bsoncore.Value, error) {
	if uniform(value) {
		return value, nil
	}
	value.Data = shapeOf(value).appendPadded(nil, value)
	if len(value.Data) > maxPadded {
		return bsoncore.Value{}, errTooWide
	}
	return value, nil
}

func (s *shape) appendPadded(dst []byte, value bsoncore.Value) []byte {
	if !rawbson.IsContainer(value) || len(dst) > maxPadded {
		return append(dst, value.Data...)
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	if value.Type == bsoncore.TypeArray {
		for index, item := range rawbson.Fields(value.Data) {
			dst = s.item.appendPadded(rawbson.AppendName(dst, item.Type, index), item)
		}
		return rawbson.End(dst, start)
	}
	values := make([]bsoncore.Value, len(s.fields))
	for name, inner := range rawbson.Fields(value.Data) {
		values[s.index[string(name)]] = inner
	}
	for i, f := range s.fields {
		if values[i].Type == 0 {
			values[i].Type = bsoncore.TypeNull
		}
		dst = f.appendPadded(rawbson.AppendName(dst, values[i].Type, f.name), values[i])
	}
	return rawbson.End(dst, start)
}

// uniform reports, without allocating, that padding would change nothing. It
// may say no for a value with arrays in arrays that needs none.
func uniform(value bsoncore.Value) bool {
	var previous bsoncore.Value
	for _, inner := range rawbson.Fields(rawbson.Contents(value)) {
		if !rawbson.IsContainer(inner) {
			continue
		}
		if !uniform(inner) {
			return false
		}
		if value.Type == bsoncore.TypeArray && previous.Type != 0 && !alike(previous, inner) {
			return false
		}
		previous = inner
	}
	return true
}

// alike reports whether two uniform values have the same fields in the same order.
func alike(a, b bsoncore.Value) bool {
	if !rawbson.IsContainer(a) || a.Type != b.Type {
		return !rawbson.IsContainer(a) && !rawbson.IsContainer(b)
	}
	if a.Type == bsoncore.TypeArray {
		return alike(firstContainer(a), firstContainer(b))
	}
	others := b.Data[4:]
	for name, inner := range rawbson.Fields(a.Data) {
		otherName, other, rest, ok := change.NextField(others)
		if !ok || !bytes.Equal(name, otherName) || !alike(inner, other) {
			return false
		}
		others = rest
	}
	return len(others) == 1
}

func firstContainer(array bsoncore.Value) bsoncore.Value {
	for _, item := range rawbson.Fields(array.Data) {
		if rawbson.IsContainer(item) {
			return item
		}
	}
	return bsoncore.Value{}
}
