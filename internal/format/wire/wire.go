// Package wire has the four typed encodings: for each, a Writer of its values
// and a printer of its schema language. It knows the schema model, and nothing
// of BSON or of where a schema comes from.
package wire

import (
	"encoding/binary"
	"slices"

	"tailrace/internal/format/schema"
)

// Encoding is one way to write typed records.
type Encoding struct {
	// Language is the registry's schemaType, or "" if records carry their schema.
	Language string
	// Adapt returns a record as the encoding can express it. The rest take its result.
	Adapt func(record *schema.Type) *schema.Type
	// Print returns the schema's text. Only Connect's shows the version, unless that is 0.
	Print func(record *schema.Type, version int) string
	// Around returns what comes before and after each record of a schema.
	Around func(id uint32, text string) (before, after []byte)
	Writer Writer
}

// Container is a value that holds others.
type Container uint8

// The containers.
const (
	Root Container = iota // the outermost record
	Record
	Array
	Map
	Entry // of a map; its key comes first
)

// Frame is the bytes that go with a field or an item, whatever its value.
type Frame struct {
	Separator []byte // before each item of an array or entry of a map
	Present   []byte // before the value
	Null      []byte // in place of an optional value
	Empty     []byte // after an array or a map without items
}

// Writer appends values that fit their types. It has no state and allocates
// nothing. A record is Begin, each field's Frame and value in the schema's order, and End.
type Writer interface {
	// Field returns the frame of a record's field.
	Field(f *schema.Field) Frame
	// Items returns the frame of the items of an array or a map, which is in the field f.
	Items(f *schema.Field, collection *schema.Type) Frame
	Begin(dst []byte, c Container) []byte
	// End closes the container for which Begin got start bytes. Count is the items of an array or a map.
	End(dst []byte, c Container, start, count int) []byte
	// Key appends the key of a map's entry, and reports whether it was UTF-8.
	Key(dst, key []byte) (out []byte, valid bool)

	Boolean(dst []byte, b bool) []byte
	// Long appends an int or a long, in the unit of its logical type.
	Long(dst []byte, t *schema.Type, n int64) []byte
	// Double appends a float or a double. It fails where the encoding has no NaN or infinity.
	Double(dst []byte, t *schema.Type, f float64) (out []byte, ok bool)
	// String replaces what is not UTF-8, and reports whether all of it was.
	String(dst, text []byte) (out []byte, valid bool)
	// Text appends a string that is known to be UTF-8.
	Text(dst, text []byte) []byte
	// Bytes appends bytes or a fixed. Those of a decimal are its unscaled value in two's complement.
	Bytes(dst []byte, t *schema.Type, data []byte) []byte
	// Enum appends a symbol, which is the one at an index.
	Enum(dst, symbol []byte, index int) []byte
}

// HeaderSize is the magic byte and the schema id of Confluent's wire format.
const HeaderSize = 5

func confluentHeader(id uint32, _ string) (before, after []byte) {
	return binary.BigEndian.AppendUint32([]byte{0}, id), nil
}

// putVarint writes n over the one byte that was left for it at start, and moves what follows if that is too little.
func putVarint(dst []byte, start int, n uint64) []byte {
	if n < 0x80 {
		dst[start] = byte(n)
		return dst
	}
	var space [binary.MaxVarintLen64]byte
	return slices.Replace(dst, start, start+1, binary.AppendUvarint(space[:0], n)...)
}
