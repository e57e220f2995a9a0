package infer

import (
	"bytes"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// longestField is the longest name, in bytes, that gets a column.
const longestField = 128

// isMapKey reports whether a field's name looks like a value, as the keys of a map do, or could not be stored.
func isMapKey(name []byte) bool {
	if len(name) > longestField || !utf8.Valid(name) {
		return true
	}
	var digits, hexLetters, dateLetters, letters int
	for _, b := range name {
		switch lower := b | 0x20; {
		case b >= '0' && b <= '9':
			digits++
		case lower >= 'a' && lower <= 'f':
			hexLetters++
		case b == 'T' || b == 'Z' || b == 'W' || b == 'Q':
			dateLetters++
		case lower >= 'a' && lower <= 'z' || b >= utf8.RuneSelf:
			letters++
		}
	}
	switch {
	case digits >= 5: // most ids and dates, whatever stands around them
		return true
	case digits > 0 && hexLetters+letters == 0 && (dateLetters == 0 || name[0] <= '9'): // 42, 2027-W01, 10.0.0.1
		return true
	case letters+dateLetters == 0 && digits+hexLetters >= 16: // an ObjectId, a UUID or a hash
		return true
	}
	return bytes.IndexByte(name, '@') > 0 && bytes.IndexByte(name, '.') > 0
}

// hasOnlyMapKeys reports whether a document is used as a map, to judge by its own names.
func hasOnlyMapKeys(document []byte) bool {
	for name := range rawbson.Fields(document) {
		if !isMapKey(name) {
			return false
		}
	}
	return true
}

// areMaps reports whether some documents, or arrays of them, have too little in common to be one record.
func areMaps(values []bsoncore.Value) bool {
	counts, widest := map[string]int{}, 0
	var visit func(value bsoncore.Value)
	visit = func(value bsoncore.Value) {
		width := 0
		for name, inner := range rawbson.Fields(rawbson.Contents(value)) {
			if value.Type == bsoncore.TypeArray {
				visit(inner)
			} else if !isMapKey(name) {
				counts[string(name)]++
				width++
			}
		}
		widest = max(widest, width)
	}
	for _, value := range values {
		visit(value)
	}
	rare := 0
	for _, count := range counts {
		if count <= 2 {
			rare++
		}
	}
	const fewestKeys = 24
	names := len(counts)
	return names > MostNestedColumns || names >= fewestKeys && names > 3*widest && 2*rare > names
}
