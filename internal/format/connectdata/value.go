package connectdata

import (
	"bytes"
	"errors"
	"iter"
	"math/big"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/jdk"
	"tailrace/internal/format/rawbson"
)

// Record is a SourceRecord on its way through the transforms.
type Record struct {
	Topic      string
	Key, Value Value
	Headers    []Header
	Time       time.Time     // zero, as both connectors leave it, unless a transform sets it
	Pinned     bool          // to partition 0, as Debezium's heartbeat is
	Java       *extjson.Java // that the connector ran on, for a transform that writes JSON
	// Tombstone is the record that follows a delete, for as long as the two share
	// their headers. In Connect they do until a transform copies the delete.
	Tombstone *Record
}

// Header is a record's header.
type Header struct {
	Name  string
	Value Value
}

// Value is a key, a value, or a part of one. The zero Value is a tombstone's:
// null, without a schema. A struct's BSON has exactly its schema's fields, in order.
type Value struct {
	Schema *Schema
	BSON   bsoncore.Value
}

// IsNull reports whether there is no value. The other methods need one, of their type.
func (v Value) IsNull() bool { return rawbson.IsAbsent(v.BSON) }

// OrDefault returns the schema's default in place of null.
func (v Value) OrDefault() Value {
	if v.Schema != nil && v.IsNull() {
		v.BSON = v.Schema.Default
	}
	return v
}

// Bool returns a boolean.
func (v Value) Bool() bool { return v.BSON.Boolean() }

// Float returns a float or a double.
func (v Value) Float() float64 { return v.BSON.Double() }

// Int returns an integer: for a Date its days, and for a Time or a Timestamp its milliseconds.
func (v Value) Int() int64 {
	switch {
	case v.BSON.Type == bsoncore.TypeInt32 || v.BSON.Type == bsoncore.TypeInt64:
		return v.BSON.AsInt64()
	case v.Schema.Name == DateName:
		return v.Millis() / jdk.Day
	default:
		return v.Millis()
	}
}

// Millis returns a Date, a Time or a Timestamp in milliseconds since 1970.
func (v Value) Millis() int64 {
	if seconds, _, ok := v.BSON.TimestampOK(); ok {
		return int64(seconds) * 1000
	}
	return v.BSON.DateTime()
}

// Text returns a string, which is valid until the next call with the same Scratch.
func (v Value) Text(s *Scratch) []byte {
	switch v.BSON.Type {
	case bsoncore.TypeString, bsoncore.TypeSymbol, bsoncore.TypeJavaScript:
		return v.BSON.Data[4 : len(v.BSON.Data)-1]
	case bsoncore.TypeArray:
		source, _ := v.Source()
		return s.render(v.Schema.Dialect, source)
	default: // an ObjectId or a decimal
		return bytes.Trim(s.render(extjson.Connect, v.BSON), `"`)
	}
}

// Source returns the BSON of a string that Scratch.JSON has made.
func (v Value) Source() (source bsoncore.Value, ok bool) {
	if v.Schema != nil && v.Schema.Type == String {
		for _, source := range rawbson.Fields(rawbson.Contents(v.BSON)) {
			return source, true
		}
	}
	return source, false
}

var errScale = errors.New("a decimal does not have the scale of its schema")

// Bytes returns bytes: for a decimal, its unscaled value in two's complement.
func (v Value) Bytes() ([]byte, error) {
	if !v.Schema.IsDecimal() {
		_, data, _ := v.BSON.BinaryOK()
		return data, nil
	}
	unscaled, exponent, err := bson.NewDecimal128(v.BSON.Decimal128()).BigInt()
	if err != nil || strconv.Itoa(-exponent) != v.Schema.Parameters[0].Value {
		return nil, errScale
	}
	negative := unscaled.Sign() < 0
	if negative {
		unscaled = new(big.Int).Not(unscaled)
	}
	data := unscaled.FillBytes(make([]byte, unscaled.BitLen()/8+1))
	for i := 0; negative && i < len(data); i++ {
		data[i] = ^data[i]
	}
	return data, nil
}

// Parts yields a struct's fields, a map's entries or an array's items, with their names. Null has none.
func (v Value) Parts() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		i := 0
		for name, inner := range rawbson.Fields(rawbson.Contents(v.BSON)) {
			schema := v.Schema.Items
			if schema == nil {
				schema = v.Schema.Fields[i].Schema
			}
			if !yield(name, Value{schema, inner}) {
				return
			}
			i++
		}
	}
}

// Field returns a struct's field. It is null if the struct is, and has no schema if there is no such field.
func (v Value) Field(name string) Value {
	if v.Schema == nil {
		return Value{}
	}
	at := v.Schema.Index(name)
	if at < 0 {
		return Value{}
	}
	return Value{v.Schema.Fields[at].Schema, bsoncore.Document(rawbson.Contents(v.BSON)).Lookup(name)}
}
