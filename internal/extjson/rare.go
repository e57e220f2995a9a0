package extjson

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// rareValue keeps the less usual types out of the walker's inner loop.
func (w *walker) rareValue(dst []byte, t bsoncore.Type, at, end int) ([]byte, int) {
	switch t {
	case bsoncore.TypeTimestamp:
		return w.timestamp(dst, binary.LittleEndian.Uint64(w.src[at:])), at + 8
	case bsoncore.TypeBinary:
		return w.binary(dst, at, end)
	case bsoncore.TypeRegex:
		return w.regex(dst, at, end)
	case bsoncore.TypeSymbol:
		return w.wrappedText(dst, &w.forms[symbol], at, end)
	case bsoncore.TypeJavaScript:
		return w.wrappedText(dst, &w.forms[code], at, end)
	case bsoncore.TypeCodeWithScope:
		return w.codeWithScope(dst, at, end)
	case bsoncore.TypeDBPointer:
		return w.pointer(dst, at, end)
	case bsoncore.TypeUndefined:
		return append(dst, w.forms[undefined].before...), at
	case bsoncore.TypeMinKey:
		return append(dst, w.forms[minKey].before...), at
	case bsoncore.TypeMaxKey:
		return append(dst, w.forms[maxKey].before...), at
	default:
		return dst, failed
	}
}

func (w *walker) timestamp(dst []byte, both uint64) []byte {
	f, seconds := &w.forms[timestamp], both>>32
	if f.between == "" { // a form of one part takes milliseconds
		return f.integer(dst, int64(seconds)*1000)
	}
	dst = strconv.AppendUint(append(dst, f.before...), seconds, 10)
	dst = strconv.AppendUint(append(dst, f.between...), both&(1<<32-1), 10)
	return append(dst, f.after...)
}

func (w *walker) wrappedText(dst []byte, f *form, at, end int) ([]byte, int) {
	dst, at = w.text(append(dst, f.before...), at, end)
	return append(dst, f.after...), at
}

func (w *walker) binary(dst []byte, at, end int) ([]byte, int) {
	size, subtype := w.length(at), w.src[at+4]
	at += 5
	if size < 0 || size > end-at {
		return dst, failed
	}
	data := w.src[at : at+size]
	if f := &w.forms[uuid]; subtype == bson.TypeBinaryUUID && size == 16 && f.before != "" {
		return append(appendUUID(append(dst, f.before...), data), f.after...), at + size
	}
	if subtype == bson.TypeBinaryBinaryOld {
		// This subtype repeats its length, which the server does not check.
		if size >= 4 && w.length(at) == size-4 {
			data = data[4:]
		} else {
			w.inexact = true
		}
	}
	f := &w.forms[binaryData]
	dst = base64.StdEncoding.AppendEncode(append(dst, f.before...), data)
	if f.between != "" {
		digits := hexDigits(w.upperHex)
		dst = append(append(dst, f.between...), digits[subtype>>4], digits[subtype&15])
	}
	return append(dst, f.after...), at + size
}

func appendUUID(dst, id []byte) []byte {
	dst = appendHex(dst, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = appendHex(append(dst, '-'), group)
	}
	return dst
}

func (w *walker) regex(dst []byte, at, end int) ([]byte, int) {
	pattern, rest, _ := bytes.Cut(w.src[at:end], []byte{0})
	options, rest, ok := bytes.Cut(rest, []byte{0})
	if !ok {
		return dst, failed
	}
	f := &w.forms[regex]
	dst = append(w.escape(append(dst, f.before...), pattern), f.between...)
	start := len(dst)
	dst = w.escape(dst, options)
	// Extended JSON wants the options in order. The server compares them as they are.
	if !w.identity && len(bytes.Trim(options, "ilmsux")) == 0 && !slices.IsSorted(options) {
		w.inexact = true
		slices.Sort(dst[start:])
	}
	return append(dst, f.after...), end - len(rest)
}

func (w *walker) codeWithScope(dst []byte, at, end int) ([]byte, int) {
	f, stated := &w.forms[codeWithScope], at+w.length(at)
	dst, at = w.text(append(dst, f.before...), at+4, end)
	if at == failed {
		return dst, failed
	}
	dst, at = w.value(append(dst, f.between...), bsoncore.TypeEmbeddedDocument, at, end)
	if at != stated {
		return dst, failed
	}
	return append(dst, f.after...), at
}

func (w *walker) pointer(dst []byte, at, end int) ([]byte, int) {
	f := &w.forms[pointer]
	dst, at = w.text(append(dst, f.before...), at, end-12)
	if at == failed {
		return dst, failed
	}
	return append(appendHex(append(dst, f.between...), w.src[at:at+12]), f.after...), at + 12
}

func hexDigits(upper bool) string {
	if upper {
		return "0123456789ABCDEF"
	}
	return "0123456789abcdef"
}

var hexPairs = func() (pairs [256]uint16) {
	digits := hexDigits(false)
	for b := range pairs {
		pairs[b] = uint16(digits[b>>4]) | uint16(digits[b&15])<<8
	}
	return pairs
}()

// appendHex takes an even number of bytes.
func appendHex(dst, data []byte) []byte {
	for ; len(data) >= 2; data = data[2:] {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(hexPairs[data[0]])|uint32(hexPairs[data[1]])<<16)
	}
	return dst
}
