package oplog

import (
	"encoding/binary"
	"math"
	"math/bits"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// A resume token is a row of values in KeyString, the encoding of the server's
// indexes, written in hex. Equal numbers have one spelling there whatever their
// type, so type bits beside the token tell which each had.

// The first byte of each kind of value in KeyString.
const (
	keyEnd       = 0x04
	keyNull      = 0x14
	keyNumber    = 0x1E // before a field's name; its value starts with one of the next three
	keyNegative  = 0x28 // less the count of bytes
	keyZero      = 0x29
	keyPositive  = 0x2A // plus the count of bytes
	keyString    = 0x3C
	keyDocument  = 0x46
	keyArray     = 0x50
	keyBinary    = 0x5A
	keyObjectID  = 0x64
	keyFalse     = 0x6E // and true is the next
	keyDate      = 0x78
	keyTimestamp = 0x82
)

// keyKinds has the types that are known, each with the byte that stands before a field's name.
var keyKinds = [256]byte{
	bsoncore.TypeNull: keyNull, bsoncore.TypeInt32: keyNumber, bsoncore.TypeInt64: keyNumber, bsoncore.TypeDouble: keyNumber,
	bsoncore.TypeString: keyString, bsoncore.TypeEmbeddedDocument: keyDocument, bsoncore.TypeArray: keyArray, bsoncore.TypeBinary: keyBinary,
	bsoncore.TypeObjectID: keyObjectID, bsoncore.TypeBoolean: keyFalse, bsoncore.TypeDateTime: keyDate, bsoncore.TypeTimestamp: keyTimestamp,
}

// The type bits of a number, lowest first. A string has one bit, which is zero.
const (
	bitsInt32  = 0b00
	bitsDouble = 0b01
	bitsInt64  = 0b10
)

// The kinds of token.
const highWaterMark, eventToken = 0, 128

// token writes one resume token at a time.
type token struct {
	version int64

	hex      []byte // what it is appended to
	typeBits []byte
	bitCount int
	anyBit   bool // is set
}

// highWaterMark returns the token that the server gives for having come to a cluster time.
func (t *token) highWaterMark(time bson.Timestamp) change.Position {
	t.begin(nil, time, highWaterMark, 0)
	t.byte(keyEnd)
	return change.Position(t.hex)
}

// appendID appends an event's _id field. index is the operation's place in an applyOps.
func (t *token) appendID(dst []byte, time bson.Timestamp, index int, uuid []byte, op *operation, key bsoncore.Document) (_ []byte, ok bool) {
	dst = append(dst, "\x03_id\x00"...)
	id := int32(len(dst))
	dst = append(dst, "size\x02_data\x00size"...)
	text := len(dst)
	t.begin(dst, time, eventToken, index)
	t.hex = append(t.hex, "5A10"...)
	t.bytes(uuid[4:])
	if t.version == 1 {
		ok = t.document(key)
	} else {
		t.hex = append(t.hex, op.inToken...)
		t.bits(0, 1)
		ok = t.document(key)
		t.byte(0)
	}
	t.byte(keyEnd)
	dst = append(t.hex, 0)
	t.hex = nil
	binary.LittleEndian.PutUint32(dst[text-4:], uint32(len(dst)-text))

	const hasLength, mostTypeBytes = 0x80, 0x7F
	switch count := len(t.typeBits); {
	case !t.anyBit:
	case count == 1 && t.typeBits[0] < hasLength:
		dst = bsoncore.AppendBinaryElement(dst, "_typeBits", 0, t.typeBits)
	default:
		ok = ok && count <= mostTypeBytes
		dst = bsoncore.AppendInt32(bsoncore.AppendHeader(dst, bsoncore.TypeBinary, "_typeBits"), int32(1+count))
		dst = append(append(dst, 0, hasLength|byte(count)), t.typeBits...)
	}
	return rawbson.End(dst, id), ok
}

func (t *token) begin(dst []byte, time bson.Timestamp, kind int64, index int) {
	t.hex = dst
	t.typeBits = t.typeBits[:0]
	t.bitCount = 0
	t.anyBit = false
	t.byte(keyTimestamp)
	t.last(uint64(time.T)<<32|uint64(time.I), 8)
	t.integer(t.version)
	t.integer(kind)
	t.integer(int64(index))
	t.bits(bitsInt32, 3*2)
	t.byte(keyFalse) // it is no invalidate
}

func (t *token) document(document []byte) bool {
	t.byte(keyDocument)
	ok := eachField(document, func(name []byte, value bsoncore.Value) bool {
		t.byte(keyKinds[value.Type])
		t.bytes(name)
		t.byte(0)
		return t.value(value)
	})
	t.byte(0)
	return ok
}

// value reports whether it knows how the server writes a value.
func (t *token) value(value bsoncore.Value) (ok bool) {
	switch value.Type {
	case bsoncore.TypeObjectID, bsoncore.TypeNull:
		t.byte(keyKinds[value.Type])
		t.bytes(value.Data)
		return true
	case bsoncore.TypeString:
		return t.string(value)
	case bsoncore.TypeInt32:
		t.bits(bitsInt32, 2)
		t.integer(int64(value.Int32()))
		return true
	case bsoncore.TypeInt64:
		t.bits(bitsInt64, 2)
		t.integer(value.Int64())
		return value.Int64() != math.MinInt64
	case bsoncore.TypeDouble: // only whole numbers, which are written as integers are
		number := value.Double()
		t.bits(bitsDouble, 2)
		t.integer(int64(number))
		return math.Abs(number) < 1<<63 && math.Float64bits(float64(int64(number))) == math.Float64bits(number)
	case bsoncore.TypeBinary:
		if len(value.Data) < 5 || len(value.Data)-5 >= 0xFF {
			return false
		}
		t.byte(keyBinary)
		t.byte(value.Data[0])
		t.bytes(value.Data[4:])
		return true
	case bsoncore.TypeBoolean:
		t.byte(keyFalse + value.Data[0])
		return value.Data[0] <= 1
	case bsoncore.TypeDateTime:
		t.byte(keyDate)
		t.last(binary.LittleEndian.Uint64(value.Data)^1<<63, 8)
		return true
	case bsoncore.TypeTimestamp:
		t.byte(keyTimestamp)
		t.last(binary.LittleEndian.Uint64(value.Data), 8)
		return true
	case bsoncore.TypeEmbeddedDocument:
		return t.document(value.Data)
	case bsoncore.TypeArray:
		t.byte(keyArray)
		ok = eachField(value.Data, func(_ []byte, item bsoncore.Value) bool { return t.value(item) })
		t.byte(0)
	}
	return ok
}

func (t *token) string(value bsoncore.Value) bool {
	text, ok := textOf(value)
	t.bits(0, 1)
	t.byte(keyString)
	for _, b := range text {
		t.byte(b)
		if b == 0 {
			t.byte(0xFF)
		}
	}
	t.byte(0)
	return ok
}

// integer writes twice the magnitude, in as few bytes as it takes. The lowest bit would announce a fraction.
func (t *token) integer(number int64) {
	doubled := uint64(max(number, -number)) << 1
	count := (bits.Len64(doubled) + 7) / 8
	switch {
	case number == 0:
		t.byte(keyZero)
	case number < 0:
		t.byte(keyNegative - byte(count))
		t.last(^doubled, count)
	default:
		t.byte(keyPositive + byte(count))
		t.last(doubled, count)
	}
}

// last writes the last bytes of a big-endian number.
func (t *token) last(number uint64, count int) {
	var all [8]byte
	binary.BigEndian.PutUint64(all[:], number)
	t.bytes(all[8-count:])
}

const hexDigits = "0123456789ABCDEF"

func (t *token) byte(b byte) { t.hex = append(t.hex, hexDigits[b>>4], hexDigits[b&15]) }

func (t *token) bytes(raw []byte) {
	hex := t.hex
	for _, b := range raw {
		hex = append(hex, hexDigits[b>>4], hexDigits[b&15])
	}
	t.hex = hex
}

// bits adds so many type bits, up to 8.
func (t *token) bits(value uint16, count int) {
	at := t.bitCount / 8
	value <<= t.bitCount % 8
	t.bitCount += count
	if 8*len(t.typeBits) < t.bitCount {
		t.typeBits = append(t.typeBits, 0)
	}
	t.anyBit = t.anyBit || value != 0
	t.typeBits[at] |= byte(value)
	t.typeBits[len(t.typeBits)-1] |= byte(value >> 8)
}
