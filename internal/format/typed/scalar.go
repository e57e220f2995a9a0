package typed

import (
	"encoding/binary"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
)

func (w *Walker) scalar(dst []byte, n *node, value bsoncore.Value) ([]byte, bool) {
	switch n.Kind {
	case schema.String:
		return w.string(dst, n, value)
	case schema.Int, schema.Long:
		if whole, ok := integer(n.Type, value); ok {
			return w.writer.Long(dst, n.Type, whole), true
		}
	case schema.Float, schema.Double:
		if f, ok := exactDouble(n.Type, value); ok {
			return w.writer.Double(dst, n.Type, f)
		}
	case schema.Boolean:
		if value.Type == bsoncore.TypeBoolean {
			return w.writer.Boolean(dst, value.Data[0] != 0), true
		}
	case schema.Enum:
		text, _ := rawbson.Text(value)
		if at := slices.IndexFunc(n.Symbols, func(symbol string) bool { return symbol == string(text) }); at >= 0 {
			return w.writer.Enum(dst, text, at), true
		}
	case schema.Bytes, schema.Fixed:
		if data, ok := w.bytes(n.Type, value); ok && (n.Kind == schema.Bytes || len(data) == n.Size) {
			return w.writer.Bytes(dst, n.Type, data), true
		}
	default:
		return dst, rawbson.IsAbsent(value)
	}
	return dst, false
}

func integer(t *schema.Type, value bsoncore.Value) (whole int64, ok bool) {
	switch value.Type {
	case bsoncore.TypeInt32:
		return int64(int32(binary.LittleEndian.Uint32(value.Data))), true
	case bsoncore.TypeInt64:
		whole, ok = int64(binary.LittleEndian.Uint64(value.Data)), true
	case bsoncore.TypeDouble:
		f := value.Double()
		whole, ok = int64(f), f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64
	case bsoncore.TypeTimestamp:
		whole, ok = int64(binary.LittleEndian.Uint64(value.Data)), t.Logical == ""
	case bsoncore.TypeDateTime:
		whole, ok = inUnit(int64(binary.LittleEndian.Uint64(value.Data)), t.Logical)
	default:
	}
	return whole, ok && (t.Kind == schema.Long || whole == int64(int32(whole)))
}

func inUnit(millis int64, unit schema.Logical) (int64, bool) {
	const perDay = 24 * 60 * 60 * 1000
	switch unit {
	case schema.Millis, schema.LocalMillis:
		return millis, true
	case schema.Micros, schema.LocalMicros:
		return millis * 1000, millis*1000/1000 == millis
	case schema.Date:
		return millis / perDay, millis%perDay == 0
	default:
		return 0, false
	}
}

func exactDouble(t *schema.Type, value bsoncore.Value) (f float64, ok bool) {
	switch value.Type {
	case bsoncore.TypeDouble:
		f, ok = math.Float64frombits(binary.LittleEndian.Uint64(value.Data)), true
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		f = float64(value.AsInt64())
		ok = f < math.MaxInt64 && int64(f) == value.AsInt64()
	default:
	}
	return f, ok && (t.Kind == schema.Double || float64(float32(f)) == f || math.IsNaN(f))
}

func (w *Walker) string(dst []byte, n *node, value bsoncore.Value) ([]byte, bool) {
	if n.Mode == schema.JSON {
		return w.json(dst, extjson.Relaxed, value)
	}
	if text, ok := rawbson.Text(value); ok {
		dst, ok = w.writer.String(dst, text)
		w.inexact = w.inexact || !ok
		return dst, true
	}
	if value.Type == bsoncore.TypeObjectID {
		w.text = extjson.AppendObjectID(w.text[:0], value.Data)
		return w.writer.Text(dst, w.text), true
	}
	if n.Mode == schema.Text || value.Type == bsoncore.TypeDecimal128 || isUUID(value) {
		return w.json(dst, extjson.Plain, value)
	}
	return dst, false
}

// json writes a plain scalar without its quotes.
func (w *Walker) json(dst []byte, dialect *extjson.Dialect, value bsoncore.Value) ([]byte, bool) {
	text, exact, err := dialect.AppendValue(w.text[:0], value)
	if err != nil {
		return dst, false
	}
	w.text = text
	w.inexact = w.inexact || !exact
	if dialect == extjson.Plain && text[0] == '"' {
		text = text[1 : len(text)-1]
	}
	return w.writer.Text(dst, text), true
}

func (w *Walker) bytes(t *schema.Type, value bsoncore.Value) ([]byte, bool) {
	switch {
	case t.Logical == schema.Decimal && (t.Precision > mostDigits || value.Type == bsoncore.TypeDouble):
		return bigUnscaled(t, value)
	case t.Logical == schema.Decimal:
		number, ok := scaled(t, value)
		w.text = number.appendTwosComplement(w.text[:0], t.Size)
		return w.text, ok
	case value.Type == bsoncore.TypeObjectID:
		return value.Data, true
	}
	_, data, ok := value.BinaryOK()
	return data, ok
}
