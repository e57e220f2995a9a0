package typed

import (
	"encoding/binary"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// The walk goes by offsets, which takes half the time of an iterator that returns slices.

// sizes has for each usual type the bytes that a value has beyond those which its own length counts.
var sizes = [256]struct {
	fixed   uint8
	counted bool
}{
	bsoncore.TypeDouble: {fixed: 8}, bsoncore.TypeObjectID: {fixed: 12}, bsoncore.TypeBoolean: {fixed: 1}, bsoncore.TypeDateTime: {fixed: 8},
	bsoncore.TypeInt32: {fixed: 4}, bsoncore.TypeInt64: {fixed: 8}, bsoncore.TypeDecimal128: {fixed: 16},
	bsoncore.TypeString: {4, true}, bsoncore.TypeEmbeddedDocument: {0, true}, bsoncore.TypeArray: {0, true},
}

// malformed is an offset past the end of any document.
const malformed = 1 << 62

// valueEnd returns the offset after the value that starts at an offset, or malformed.
func valueEnd(document []byte, kind bsoncore.Type, start int) int {
	size := int(sizes[kind].fixed)
	if sizes[kind].counted && start+4 <= len(document) {
		size += int(binary.LittleEndian.Uint32(document[start:]))
		if size < 5 {
			return malformed
		}
	} else if size == 0 && start <= len(document) {
		return rareEnd(document, kind, start)
	}
	if start+size >= len(document) {
		return malformed
	}
	return start + size
}

func rareEnd(document []byte, kind bsoncore.Type, start int) int {
	value, _, ok := bsoncore.ReadValue(document[start:], kind)
	if !ok || kind == bsoncore.TypeSymbol && len(value.Data) < 5 {
		return malformed
	}
	return start + len(value.Data)
}

// valueStart returns the offset after the name of the field that starts at an offset.
func valueStart(document []byte, at int) int {
	for at++; at < len(document) && document[at] != 0; {
		at++
	}
	return at + 1
}
