package wire

import (
	"encoding/binary"
	"math"

	"tailrace/internal/format/schema"
)

// Avro is Avro's binary encoding in Confluent's wire format.
var Avro = &Encoding{
	Language: "AVRO",
	Adapt:    func(record *schema.Type) *schema.Type { return record },
	Print:    printAvro,
	Around:   confluentHeader,
	Writer:   &avroWriter{},
}

// avroWriter relies on Go's signed varint being Avro's zigzag.
type avroWriter struct{}

// AvroBranch returns what precedes the value of a union's branch.
func AvroBranch(index int) []byte { return binary.AppendVarint(nil, int64(index)) }

func avroFrame(optional bool) Frame {
	if optional {
		return Frame{Null: AvroBranch(0), Present: AvroBranch(1)}
	}
	return Frame{}
}

func (*avroWriter) Field(f *schema.Field) Frame { return avroFrame(f.Optional) }

func (*avroWriter) Items(_ *schema.Field, collection *schema.Type) Frame {
	return avroFrame(collection.OptionalItems)
}

func (*avroWriter) Begin(dst []byte, c Container) []byte {
	if c == Array || c == Map {
		return append(dst, 0)
	}
	return dst
}

// End makes one block of all the items. Without any, the count is also the end.
func (*avroWriter) End(dst []byte, _ Container, start, count int) []byte {
	if count == 0 {
		return dst
	}
	return append(putVarint(dst, start, uint64(count)<<1), 0)
}

func (w *avroWriter) Key(dst, key []byte) ([]byte, bool) { return w.String(dst, key) }

func (*avroWriter) Boolean(dst []byte, b bool) []byte { return appendBit(dst, b) }

func (*avroWriter) Long(dst []byte, _ *schema.Type, n int64) []byte {
	return binary.AppendVarint(dst, n)
}

func (*avroWriter) Double(dst []byte, t *schema.Type, f float64) ([]byte, bool) {
	return appendIEEE(dst, t, f), true
}

func (w *avroWriter) String(dst, text []byte) ([]byte, bool) {
	if out, ok := appendShortASCII(dst, text, 1); ok {
		return out, true
	}
	text, valid := asUTF8(text)
	return w.Text(dst, text), valid
}

func (*avroWriter) Text(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))<<1), text...)
}

func (w *avroWriter) Bytes(dst []byte, t *schema.Type, data []byte) []byte {
	if t.Kind == schema.Fixed {
		return append(dst, data...)
	}
	return w.Text(dst, data)
}

func (*avroWriter) Enum(dst, _ []byte, index int) []byte {
	return binary.AppendVarint(dst, int64(index))
}

func appendBit(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

func appendIEEE(dst []byte, t *schema.Type, f float64) []byte {
	if t.Kind == schema.Float {
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f)))
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
}
