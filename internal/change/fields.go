package change

import (
	"encoding/binary"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// These two run several times for each event, where the driver's own took a tenth of the bridge's time.

// NextField splits the first field off the fields of a document.
func NextField(fields []byte) (name []byte, value bsoncore.Value, rest []byte, ok bool) {
	end := 1
	for end < len(fields) && fields[end] != 0 {
		end++
	}
	if end >= len(fields) {
		return nil, value, nil, false
	}
	kind, name, rest := bsoncore.Type(fields[0]), fields[1:end], fields[end+1:]
	if len(rest) >= 4 && (kind == bsoncore.TypeString || kind == bsoncore.TypeEmbeddedDocument) {
		size := int(int32(binary.LittleEndian.Uint32(rest)))
		if kind == bsoncore.TypeString {
			size += 4
		}
		if size < 5 || size > len(rest) {
			return nil, value, nil, false
		}
		return name, bsoncore.Value{Type: kind, Data: rest[:size]}, rest[size:], true
	}
	value, rest, ok = bsoncore.ReadValue(rest, kind)
	return name, value, rest, ok
}

// Field returns a top-level field of a document. Its type is zero if there is none.
func Field(document bsoncore.Document, name string) bsoncore.Value {
	for rest := []byte(document[min(4, len(document)):]); len(rest) > 1; {
		found, value, next, ok := NextField(rest)
		if !ok {
			break
		}
		if string(found) == name {
			return value
		}
		rest = next
	}
	return bsoncore.Value{}
}
