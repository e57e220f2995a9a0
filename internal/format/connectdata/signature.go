package connectdata

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// typing is what holds for all documents with one signature.
type typing struct {
	schema *Schema
	shape  *shape // nil unless Debezium's typing changes the BSON
}

// signer writes all of a value that its schema can depend on: names and types.
type signer struct {
	scales    bool // of decimals
	everyItem bool // else an item that is like the one before it is left out
}

func (g signer) append(dst []byte, value bsoncore.Value) []byte {
	dst = append(dst, byte(value.Type))
	if value.Type == bsoncore.TypeDecimal128 && g.scales {
		return append(dst, value.Data[15]&0x7f, value.Data[14]&0xfe) // the exponent's bits
	}
	if !rawbson.IsContainer(value) {
		return dst
	}
	previous := len(dst)
	for rest := value.Data[min(4, len(value.Data)):]; len(rest) > 1; {
		name, inner, next, ok := change.NextField(rest)
		if !ok {
			break
		}
		rest = next
		start := len(dst)
		dst = g.append(dst, inner)
		switch {
		case value.Type != bsoncore.TypeArray:
			dst = append(append(dst, name...), 0)
		case !g.everyItem && bytes.Equal(dst[previous:start], dst[start:]):
			dst = dst[:start]
		default:
			previous = start
		}
	}
	return append(dst, 0)
}

// typed returns the typing for s.signature, and calls infer only if it is new.
func (s *Scratch) typed(infer func() (*typing, error)) (*typing, error) {
	if known := s.shapes[string(s.signature)]; known != nil {
		return known, nil
	}
	found, err := infer()
	if err != nil {
		return nil, err
	}
	if s.shapes == nil {
		s.shapes = map[string]*typing{}
	}
	s.shapes[string(s.signature)] = found
	s.weight += len(s.signature) + found.schema.size()
	return found, nil
}
