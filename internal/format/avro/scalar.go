package avro

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"unicode/utf8"

	avrolib "github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
)

// appendLong relies on Go's varint being Avro's zigzag.
func appendLong(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }

func appendBytes(dst, data []byte) []byte { return append(appendLong(dst, int64(len(data))), data...) }

func (c *Codec) scalar(dst []byte, n *node, value bsoncore.Value) ([]byte, bool) {
	switch n.kind {
	case avrolib.Null:
		return dst, rawbson.IsAbsent(value)
	case avrolib.Boolean:
		if value.Type == bsoncore.TypeBoolean {
			return append(dst, min(value.Data[0], 1)), true
		}
	case avrolib.Int, avrolib.Long:
		whole, ok := n.integer(value)
		return appendLong(dst, whole), ok && (n.kind == avrolib.Long || whole == int64(int32(whole)))
	case avrolib.Double:
		f, ok := exactDouble(value)
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f)), ok
	case avrolib.Float:
		f, ok := exactDouble(value)
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f))), ok && (float64(float32(f)) == f || math.IsNaN(f))
	case avrolib.String:
		return c.string(dst, n, value)
	case avrolib.Enum:
		text, _ := rawbson.Text(value)
		at, ok := n.index[string(text)]
		return appendLong(dst, int64(at)), ok
	case avrolib.Bytes:
		data, ok := n.bytes(value)
		return appendBytes(dst, data), ok
	case avrolib.Fixed:
		data, ok := n.bytes(value)
		return append(dst, data...), ok && len(data) == n.size
	}
	return dst, false
}

func (n *node) integer(value bsoncore.Value) (int64, bool) {
	switch value.Type {
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		return value.AsInt64(), true
	case bsoncore.TypeDouble:
		f := value.Double()
		return int64(f), f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64
	case bsoncore.TypeTimestamp:
		return int64(binary.LittleEndian.Uint64(value.Data)), n.logical == nil
	case bsoncore.TypeDateTime:
		if n.logical != nil {
			return inUnit(value.DateTime(), n.logical.Type())
		}
	}
	return 0, false
}

func inUnit(millis int64, unit avrolib.LogicalType) (int64, bool) {
	const perDay = 24 * 60 * 60 * 1000
	switch unit {
	case avrolib.TimestampMillis, avrolib.LocalTimestampMillis:
		return millis, true
	case avrolib.TimestampMicros, avrolib.LocalTimestampMicros:
		return millis * 1000, millis*1000/1000 == millis
	case avrolib.Date:
		return millis / perDay, millis%perDay == 0
	default:
		return 0, false
	}
}

func exactDouble(value bsoncore.Value) (float64, bool) {
	if value.Type == bsoncore.TypeInt32 || value.Type == bsoncore.TypeInt64 {
		f := float64(value.AsInt64())
		return f, f < math.MaxInt64 && int64(f) == value.AsInt64()
	}
	return value.DoubleOK()
}

func (c *Codec) string(dst []byte, n *node, value bsoncore.Value) ([]byte, bool) {
	if n.mode == "json" {
		return c.appendJSON(dst, extjson.Relaxed, value)
	}
	if text, ok := rawbson.Text(value); ok {
		return c.appendText(dst, text), true
	}
	subtype, data, _ := value.BinaryOK()
	isUUID := subtype == 4 && len(data) == 16
	if n.mode == "text" || isUUID || value.Type == bsoncore.TypeObjectID || value.Type == bsoncore.TypeDecimal128 {
		return c.appendJSON(dst, extjson.Plain, value)
	}
	return dst, false
}

func (c *Codec) appendText(dst, text []byte) []byte {
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\ufffd"))
		c.inexact = true
	}
	return appendBytes(dst, text)
}

// appendJSON writes a plain scalar without its quotes.
func (c *Codec) appendJSON(dst []byte, dialect *extjson.Dialect, value bsoncore.Value) ([]byte, bool) {
	start := len(dst)
	dst, exact, err := dialect.AppendValue(dst, value)
	if err != nil {
		return dst, false
	}
	if dialect == extjson.Plain && dst[start] == '"' {
		dst = append(dst[:start], dst[start+1:len(dst)-1]...)
	}
	c.inexact = c.inexact || !exact
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(dst, start, appendLong(length[:0], int64(len(dst)-start))...), true
}

func (n *node) bytes(value bsoncore.Value) ([]byte, bool) {
	if decimal, ok := n.logical.(*avrolib.DecimalLogicalSchema); ok {
		return unscaled(value, decimal, n.size)
	}
	if value.Type == bsoncore.TypeObjectID {
		return value.Data, true
	}
	_, data, ok := value.BinaryOK()
	return data, ok
}

// unscaled returns a number times 10^scale in two's complement, in at least size bytes.
func unscaled(value bsoncore.Value, decimal *avrolib.DecimalLogicalSchema, size int) ([]byte, bool) {
	if !value.IsNumber() {
		return nil, false
	}
	text, _, _ := extjson.Plain.AppendValue(nil, value)
	number, ok := new(big.Rat).SetString(string(bytes.Trim(text, `"`)))
	if !ok || !number.Mul(number, new(big.Rat).SetInt(powerOfTen(decimal.Scale()))).IsInt() {
		return nil, false
	}
	whole := number.Num()
	if whole.CmpAbs(powerOfTen(decimal.Precision())) >= 0 {
		return nil, false
	}
	size = max(size, whole.BitLen()/8+1)
	if whole.Sign() < 0 {
		whole.Add(whole, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return whole.FillBytes(make([]byte, size)), true
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
