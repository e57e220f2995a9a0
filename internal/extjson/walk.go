package extjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// ErrMalformed is the answer to bytes that are not BSON.
var ErrMalformed = errors.New("malformed BSON")

// UsualNaN is the bits that "NaN" stands for: the server's and most drivers'. Go's has a payload.
const UsualNaN = 0x7FF8 << 48

// maxDepth bounds the stack. MongoDB stores no more than 200 levels.
const maxDepth = 1000

// AppendDocument appends document as JSON. The JSON is not exact when a reader
// could not get the document back from it: invalid UTF-8 was replaced, a field
// has the name of an Extended JSON wrapper such as $date, a NaN is not the usual
// one, or a regular expression's options were put in order.
func (d *Dialect) AppendDocument(dst []byte, document bsoncore.Document) (out []byte, exact bool, err error) {
	return d.AppendValue(dst, bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: document})
}

// AppendValue is AppendDocument for a value of any type.
func (d *Dialect) AppendValue(dst []byte, value bsoncore.Value) (out []byte, exact bool, err error) {
	w := walker{Dialect: d, src: value.Data}
	// One step to about the final size spares a large document many copies.
	out, next := w.value(slices.Grow(dst, len(value.Data)+len(value.Data)/8), value.Type, 0, len(value.Data))
	if next == failed {
		return dst, false, ErrMalformed
	}
	return out, !w.inexact, nil
}

// walker's methods append the item that starts at src[at] and must end by
// src[end], and return the offset after it, or failed. They work on offsets so
// that a word-sized read may run past a nested value.
type walker struct {
	*Dialect
	src     []byte
	depth   int
	inexact bool
}

const failed = -1

// fixedSize is the number of bytes that a type needs at least.
var fixedSize = [256]uint8{
	bsoncore.TypeDouble: 8, bsoncore.TypeString: 5, bsoncore.TypeEmbeddedDocument: 5, bsoncore.TypeArray: 5,
	bsoncore.TypeBinary: 5, bsoncore.TypeObjectID: 12, bsoncore.TypeBoolean: 1, bsoncore.TypeDateTime: 8,
	bsoncore.TypeCodeWithScope: 14, bsoncore.TypeInt32: 4, bsoncore.TypeTimestamp: 8, bsoncore.TypeInt64: 8,
	bsoncore.TypeDecimal128: 16,
}

func (w *walker) value(dst []byte, t bsoncore.Type, at, end int) ([]byte, int) {
	if end-at < int(fixedSize[t]) {
		return dst, failed
	}
	data := w.src[at:]
	switch t {
	case bsoncore.TypeString:
		dst, at = w.text(append(dst, '"'), at, end)
		return append(dst, '"'), at
	case bsoncore.TypeEmbeddedDocument:
		return w.container(dst, '{', at, end)
	case bsoncore.TypeArray:
		return w.container(dst, '[', at, end)
	case bsoncore.TypeInt32:
		return w.forms[int32s].integer(dst, int64(int32(binary.LittleEndian.Uint32(data)))), at + 4
	case bsoncore.TypeInt64:
		return w.forms[int64s].integer(dst, int64(binary.LittleEndian.Uint64(data))), at + 8
	case bsoncore.TypeDouble:
		bits := binary.LittleEndian.Uint64(data)
		number := math.Float64frombits(bits)
		if math.IsNaN(number) && bits != UsualNaN {
			w.inexact = true
		}
		return w.AppendDouble(dst, number), at + 8
	case bsoncore.TypeDecimal128:
		return w.decimal(dst, readDecimal(data)), at + 16
	case bsoncore.TypeDateTime:
		return w.date(dst, int64(binary.LittleEndian.Uint64(data))), at + 8
	case bsoncore.TypeObjectID:
		f := &w.forms[objectID]
		return append(appendHex(append(dst, f.before...), data[:12]), f.after...), at + 12
	case bsoncore.TypeBoolean:
		if data[0] == 0 {
			return append(dst, "false"...), at + 1
		}
		return append(dst, "true"...), at + 1
	case bsoncore.TypeNull:
		return append(dst, "null"...), at
	default:
		return w.rareValue(dst, t, at, end)
	}
}

func (w *walker) container(dst []byte, bracket byte, at, end int) ([]byte, int) {
	size := w.length(at)
	if size < 5 || size > end-at || w.src[at+size-1] != 0 || w.depth == maxDepth {
		return dst, failed
	}
	w.depth++
	dst = append(dst, bracket)
	first, last := at+4, at+size-1
	for at = first; at < last; {
		if at != first {
			dst = appendSeparator(dst, w.comma)
		}
		t := bsoncore.Type(w.src[at])
		if bracket == '{' {
			dst, at = w.name(dst, at+1)
		} else {
			at = w.skipName(at + 1)
		}
		dst, at = w.value(dst, t, at, last)
		if at == failed {
			return dst, failed
		}
	}
	w.depth--
	return append(dst, bracket+'}'-'{'), last + 1
}

// appendSeparator spares a copy call for the one or two bytes of a separator.
func appendSeparator(dst []byte, separator string) []byte {
	if len(separator) == 1 {
		return append(dst, separator[0])
	}
	return append(dst, separator[0], ' ')
}

func (w *walker) length(at int) int { return int(int32(binary.LittleEndian.Uint32(w.src[at:]))) }

// skipName needs no bound, because container has seen the document's last NUL.
func (w *walker) skipName(at int) int {
	for w.src[at] != 0 {
		at++
	}
	return at + 1
}

func (w *walker) name(dst []byte, at int) ([]byte, int) {
	dst = append(dst, '"')
	if w.src[at] == '$' && w.extended && isWrapper(w.src[at:w.skipName(at)-1]) {
		w.inexact = true
		if w.identity {
			dst = append(dst, `\u0024`...)
			at++
		}
	}
	dst, n := copyASCII(dst, w.src[at:])
	at += n
	if w.src[at] != 0 {
		n = bytes.IndexByte(w.src[at:], 0)
		dst = w.escape(dst, w.src[at:at+n])
		at += n
	}
	return appendSeparator(append(dst, '"'), w.colon), at + 1
}

func isWrapper(name []byte) bool {
	switch string(name) {
	case "$oid", "$symbol", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$binary", "$uuid",
		"$code", "$scope", "$timestamp", "$regularExpression", "$dbPointer", "$date", "$minKey", "$maxKey", "$undefined":
		return true
	}
	return false
}

// text appends a length-prefixed string without quotes.
func (w *walker) text(dst []byte, at, end int) ([]byte, int) {
	if end-at < 5 {
		return dst, failed
	}
	size := w.length(at)
	at += 4
	if size < 1 || size > end-at || w.src[at+size-1] != 0 {
		return dst, failed
	}
	dst, n := copyASCII(dst, w.src[at:]) // the terminator stops it
	if n < size-1 {
		dst = w.escape(dst, w.src[at+n:at+size-1])
	}
	return dst, at + size
}

func (w *walker) escape(dst, text []byte) []byte {
	dst, valid := w.escaping.Append(dst, text)
	w.inexact = w.inexact || !valid
	return dst
}
