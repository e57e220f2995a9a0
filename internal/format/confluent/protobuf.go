package confluent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/wire"
)

var protoWriter = wire.Protobuf.Writer

// The wire types.
const (
	varint    = 0
	eightByte = 1
	delimited = 2
	fourByte  = 5
)

func wireTypeOf(s *connectdata.Schema) int {
	switch {
	case s.Type == connectdata.Float64:
		return eightByte
	case s.Type == connectdata.Float32:
		return fourByte
	case s.Type == connectdata.Boolean || s.Type.Bits() > 0 && !s.IsTemporal():
		return varint
	}
	return delimited
}

func appendTag(dst []byte, number, wireType int) []byte {
	return binary.AppendUvarint(dst, uint64(number<<3|wireType))
}

// begin starts a field whose length end fills in.
func begin(dst []byte, number int) (_ []byte, start int) {
	dst = appendTag(dst, number, delimited)
	return protoWriter.Begin(dst, wire.Record), len(dst)
}

func end(dst []byte, start int) []byte { return protoWriter.End(dst, wire.Record, start, 0) }

func (m Mapping) appendMessage(dst []byte, s *connectdata.Scratch, of *message, v connectdata.Value) (_ []byte, err error) {
	number := 0
	for _, field := range v.Parts() {
		number++
		if dst, err = m.appendField(dst, s, &of.fields[number-1], number, m.field(field)); err != nil {
			return dst, err
		}
	}
	return dst, nil
}

func (m Mapping) appendField(dst []byte, s *connectdata.Scratch, f *protoField, number int, v connectdata.Value) ([]byte, error) {
	switch {
	case v.IsNull():
		return dst, nil
	case v.Schema.Type == connectdata.Array:
		return m.appendItems(dst, s, f, number, v)
	case v.Schema.Type == connectdata.Map:
		return m.appendEntries(dst, s, f.message, number, v)
	case f.label == optional || f.message != nil || f.wrapped || isLogical(v.Schema):
		return m.appendPresent(dst, s, f, number, v)
	}
	return appendUnlessZero(dst, s, number, v)
}

// appendItems packs numbers, as proto3 does.
func (m Mapping) appendItems(dst []byte, s *connectdata.Scratch, f *protoField, number int, v connectdata.Value) (_ []byte, err error) {
	packed, start := !f.wrapped && wireTypeOf(v.Schema.Items) != delimited, -1
	for _, item := range v.Parts() {
		if packed && start < 0 {
			dst, start = begin(dst, number)
		}
		switch {
		case item.IsNull():
			err = fmt.Errorf("the array %.200q holds null, which a repeated field of Protobuf cannot: add it to TAILRACE_FIELDS_EXCLUDE", f.name)
		case packed:
			dst, err = appendScalar(dst, s, item)
		default:
			dst, err = m.appendPresent(dst, s, f, number, item)
		}
		if err != nil {
			return dst, err
		}
	}
	if start >= 0 {
		dst = end(dst, start)
	}
	return dst, nil
}

func (m Mapping) appendEntries(dst []byte, s *connectdata.Scratch, entry *message, number int, v connectdata.Value) (_ []byte, err error) {
	for key, value := range v.Parts() {
		var start int
		if dst, start = begin(dst, number); len(key) > 0 {
			dst, _ = protoWriter.Key(dst, key)
		}
		if dst, err = m.appendField(dst, s, &entry.fields[1], 2, value); err != nil {
			return dst, err
		}
		dst = end(dst, start)
	}
	return dst, nil
}

// appendPresent appends a field even if its value is zero.
func (m Mapping) appendPresent(dst []byte, s *connectdata.Scratch, f *protoField, number int, v connectdata.Value) (_ []byte, err error) {
	if f.message == nil && !f.wrapped && !isLogical(v.Schema) {
		return appendScalar(appendTag(dst, number, wireTypeOf(v.Schema)), s, v)
	}
	dst, start := begin(dst, number)
	switch {
	case f.message != nil:
		dst, err = m.appendMessage(dst, s, f.message, v)
	case f.wrapped:
		dst, err = appendUnlessZero(dst, s, 1, v)
	case v.Schema.IsDecimal():
		dst, err = appendDecimal(dst, v)
	default:
		dst, err = appendTemporal(dst, v)
	}
	return end(dst, start), err
}

// appendUnlessZero leaves out what proto3 does: the zero value of each scalar, which is all zero bytes on the wire.
func appendUnlessZero(dst []byte, s *connectdata.Scratch, number int, v connectdata.Value) ([]byte, error) {
	tagged := appendTag(dst, number, wireTypeOf(v.Schema))
	full, err := appendScalar(tagged, s, v)
	if !slices.ContainsFunc(full[len(tagged):], func(b byte) bool { return b != 0 }) {
		return full[:len(dst)], err
	}
	return full, err
}

func appendScalar(dst []byte, s *connectdata.Scratch, v connectdata.Value) ([]byte, error) {
	switch v.Schema.Type {
	case connectdata.String:
		dst, _ = protoWriter.String(dst, v.Text(s))
		return dst, nil
	case connectdata.Bytes:
		data, err := v.Bytes()
		return protoWriter.Text(dst, data), err
	case connectdata.Boolean:
		return protoWriter.Boolean(dst, v.Bool()), nil
	case connectdata.Float32, connectdata.Float64:
		return appendFloat(dst, protoWriter, v), nil
	default:
		return binary.AppendUvarint(dst, uint64(v.Int())), nil
	}
}

// appendNumbers appends fields whose numbers count up from first.
func appendNumbers(dst []byte, first int, values ...int64) []byte {
	for i, n := range values {
		if n != 0 {
			dst = binary.AppendUvarint(appendTag(dst, first+i, varint), uint64(n))
		}
	}
	return dst
}

// appendDecimal gives the value's own count of digits as its precision.
func appendDecimal(dst []byte, v connectdata.Value) ([]byte, error) {
	data, err := v.Bytes()
	if err != nil {
		return dst, err
	}
	unscaled, exponent, _ := bson.NewDecimal128(v.BSON.Decimal128()).BigInt() // Bytes has checked it
	digits := len(unscaled.Abs(unscaled).String())
	return appendNumbers(protoWriter.Text(appendTag(dst, 1, delimited), data), 2, int64(digits), int64(-exponent)), nil
}

var errYear = errors.New("a date is outside the years that the protobuf converter takes, which are 1 to 9999 for a Timestamp and 1583 to 9999 for a Date")

func appendTemporal(dst []byte, v connectdata.Value) ([]byte, error) {
	const firstGregorian, last = 1583, 9999 // Java counts earlier days by the Julian calendar
	at := time.UnixMilli(v.Millis()).UTC()
	year, nanoseconds := at.Year(), int64(at.Nanosecond())
	switch name := v.Schema.Name; {
	case name == connectdata.TimeName:
		return appendNumbers(dst, 1, int64(at.Hour()), int64(at.Minute()), int64(at.Second()), nanoseconds), nil
	case year < 1 || year > last || name == connectdata.DateName && year < firstGregorian:
		return dst, errYear
	case name == connectdata.DateName:
		return appendNumbers(dst, 1, int64(year), int64(at.Month()), int64(at.Day())), nil
	}
	return appendNumbers(dst, 1, at.Unix(), nanoseconds), nil
}
