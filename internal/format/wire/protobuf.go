package wire

import (
	"encoding/binary"
	"strconv"

	"tailrace/internal/format/schema"
)

// Protobuf is Protocol Buffers in Confluent's wire format.
var Protobuf = &Encoding{
	Language: "PROTOBUF",
	Adapt:    func(record *schema.Type) *schema.Type { return wrapper{}.record(schema.Portable(record)) },
	Print:    printProtobuf,
	Around: func(id uint32, text string) (before, after []byte) {
		before, _ = confluentHeader(id, text)
		return append(before, 0), nil // the record is the file's first message
	},
	Writer: &protobufWriter{},
}

// A repeated field cannot be null, so a message lists those that are empty in a field of its own.
const (
	EmptyName   = "_empty"
	emptyNumber = 2047
)

// wrapper gives a message of their own to items that Protobuf cannot repeat: arrays, maps and
// those that may be null. It has the copy of each record.
type wrapper map[*schema.Type]*schema.Type

func (w wrapper) record(t *schema.Type) *schema.Type {
	if w[t] == nil {
		copied := *t
		copied.Fields = nil
		for _, f := range t.Fields {
			f.Type = w.of(f.Type, t.Name+"_"+strconv.Itoa(f.Number))
			copied.Fields = append(copied.Fields, f)
		}
		w[t] = &copied
	}
	return w[t]
}

func (w wrapper) of(t *schema.Type, name string) *schema.Type {
	if t.Kind == schema.Record {
		return w.record(t)
	}
	if !t.IsCollection() {
		return t
	}
	name += "_Item"
	items := w.of(t.Items, name)
	if items.IsCollection() || t.OptionalItems {
		value := schema.Field{Name: "value", Number: 1, Type: items, Optional: t.OptionalItems}
		items = &schema.Type{Kind: schema.Record, Mode: schema.Whole, Name: name, Fields: []schema.Field{value}}
	}
	return &schema.Type{Kind: t.Kind, Items: items}
}

type protobufWriter struct{}

// The wire types.
const (
	varint    = 0
	eightByte = 1
	delimited = 2
	fourByte  = 5
)

// isTimestamp reports whether the type is a google.protobuf.Timestamp.
func isTimestamp(t *schema.Type) bool {
	return t.Logical == schema.Millis || t.Logical == schema.Micros
}

func tag(number, wireType int) []byte { return binary.AppendUvarint(nil, uint64(number<<3|wireType)) }

func tagOf(number int, t *schema.Type) []byte {
	switch {
	case t.Kind == schema.Double:
		return tag(number, eightByte)
	case t.Kind == schema.Float:
		return tag(number, fourByte)
	case t.Kind == schema.Boolean, t.Kind == schema.Int, t.Kind == schema.Long && !isTimestamp(t):
		return tag(number, varint)
	}
	return tag(number, delimited)
}

func (*protobufWriter) Field(f *schema.Field) Frame {
	if f.Type.IsCollection() {
		return Frame{}
	}
	return Frame{Present: tagOf(f.Number, f.Type)}
}

func (w *protobufWriter) Items(f *schema.Field, collection *schema.Type) Frame {
	frame := Frame{Present: tagOf(f.Number, collection.Items)}
	if collection.Kind == schema.Map {
		frame = Frame{Separator: tag(f.Number, delimited), Present: tagOf(2, collection.Items)}
	}
	if f.Optional {
		frame.Empty = w.Text(tag(emptyNumber, delimited), []byte(f.Name))
	}
	return frame
}

func (*protobufWriter) Begin(dst []byte, c Container) []byte {
	if c == Record || c == Entry {
		return append(dst, 0)
	}
	return dst
}

func (*protobufWriter) End(dst []byte, c Container, start, _ int) []byte {
	if c == Record || c == Entry {
		return putVarint(dst, start, uint64(len(dst)-start-1))
	}
	return dst
}

func (w *protobufWriter) Key(dst, key []byte) ([]byte, bool) {
	return w.String(append(dst, 1<<3|delimited), key)
}

func (*protobufWriter) Boolean(dst []byte, b bool) []byte { return appendBit(dst, b) }

func (w *protobufWriter) Long(dst []byte, t *schema.Type, n int64) []byte {
	if !isTimestamp(t) {
		return binary.AppendUvarint(dst, uint64(n))
	}
	perSecond := int64(1e3)
	if t.Logical == schema.Micros {
		perSecond = 1e6
	}
	seconds, rest := n/perSecond, n%perSecond
	if rest < 0 { // nanoseconds count forward, also before 1970
		seconds--
		rest += perSecond
	}
	start := len(dst)
	dst = appendVarintField(w.Begin(dst, Record), 1, seconds)
	return w.End(appendVarintField(dst, 2, rest*(1e9/perSecond)), Record, start, 0)
}

func appendVarintField(dst []byte, number byte, n int64) []byte {
	if n == 0 {
		return dst
	}
	return binary.AppendUvarint(append(dst, number<<3|varint), uint64(n))
}

func (*protobufWriter) Double(dst []byte, t *schema.Type, f float64) ([]byte, bool) {
	return appendIEEE(dst, t, f), true
}

func (w *protobufWriter) String(dst, text []byte) ([]byte, bool) {
	if out, ok := appendShortASCII(dst, text, 0); ok {
		return out, true
	}
	text, valid := asUTF8(text)
	return w.Text(dst, text), valid
}

func (*protobufWriter) Text(dst, text []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// Bytes writes a decimal as a confluent.type.Decimal.
func (w *protobufWriter) Bytes(dst []byte, t *schema.Type, data []byte) []byte {
	if t.Logical != schema.Decimal {
		return w.Text(dst, data)
	}
	start := len(dst)
	dst = w.Text(append(w.Begin(dst, Record), 1<<3|delimited), data)
	dst = appendVarintField(dst, 2, int64(t.Precision))
	return w.End(appendVarintField(dst, 3, int64(t.Scale)), Record, start, 0)
}

func (w *protobufWriter) Enum(dst, symbol []byte, _ int) []byte { return w.Text(dst, symbol) }
