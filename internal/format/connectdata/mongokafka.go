package connectdata

import (
	"cmp"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/jdk"
	"tailrace/internal/format/rawbson"
)

// MongoKafkaTyping types documents as MongoDB's connector does under output.format=schema.
type MongoKafkaTyping struct {
	Schema  *Schema          // nil infers one for each document
	Dialect *extjson.Dialect // of whatever becomes a string
}

// Value takes from a document what the schema names, and converts it to the schema's types.
func (t MongoKafkaTyping) Value(s *Scratch, document bsoncore.Document) (Value, error) {
	schema, value := t.Schema, rawbson.Document(document)
	if schema == nil {
		s.signature = signer{scales: true}.append(append(s.signature[:0], 'm'), value)
		typed, err := s.typed(func() (*typing, error) { return inferDocument(document) })
		if err != nil {
			return Value{}, err
		}
		schema = typed.schema
	}
	dst, err := t.appendContainer(s.bytes, s, schema, value)
	if err != nil {
		return Value{}, err
	}
	if len(dst)-len(s.bytes) > maxPadded {
		return Value{}, errTooWide
	}
	return Value{schema, s.Keep(bsoncore.TypeEmbeddedDocument, dst)}, nil
}

// appendField appends a whole element, whose type is known only once its value is.
func (t MongoKafkaTyping) appendField(dst []byte, s *Scratch, name string, schema *Schema, value bsoncore.Value) ([]byte, error) {
	start := len(dst)
	dst, of, err := t.appendValue(bsoncore.AppendHeader(dst, 0, name), s, schema, value)
	switch {
	case err != nil:
		return dst, err
	case of == 0:
		return dst, fmt.Errorf("the schema gives the field %.200q the type %s, which does not take this %s", strings.Clone(name), schema.Describe(), value.Type)
	case of == bsoncore.TypeNull && !schema.Optional:
		return dst, Required(strings.Clone(name))
	}
	dst[start] = byte(of)
	return dst, nil
}

// appendValue returns no type for a value that does not fit.
func (t MongoKafkaTyping) appendValue(dst []byte, s *Scratch, schema *Schema, value bsoncore.Value) (_ []byte, of bsoncore.Type, err error) {
	switch {
	case value.Type == 0:
		return append(dst, schema.Default.Data...), cmp.Or(schema.Default.Type, bsoncore.TypeNull), nil
	case value.Type == bsoncore.TypeNull && schema.Optional,
		value.Type == bsoncore.TypeString && schema.Type == String,
		value.Type == bsoncore.TypeBoolean && schema.Type == Boolean,
		value.Type == bsoncore.TypeBinary && schema.Type == Bytes && !schema.IsDecimal(),
		value.Type == bsoncore.TypeDecimal128 && schema.IsDecimal() && isBigDecimal(value):
		return append(dst, value.Data...), value.Type, nil
	case schema.Type == String:
		text := s.render(t.Dialect, value)
		if len(text) > 1 && text[0] == '"' {
			text = text[1 : len(text)-1]
		}
		return appendText(dst, func(dst []byte) []byte { return append(dst, text...) }), bsoncore.TypeString, nil
	case schema.Type.Bits() > 0:
		dst, of = appendNumber(dst, schema, value)
		return dst, of, nil
	case schema.Type == Bytes && !schema.IsDecimal() && value.Type == bsoncore.TypeString:
		text, _ := rawbson.Text(value)
		return bsoncore.AppendBinary(dst, 0, text), bsoncore.TypeBinary, nil
	case schema.Type == Bytes && !schema.IsDecimal() && value.Type == bsoncore.TypeEmbeddedDocument:
		return bsoncore.AppendBinary(dst, 0, value.Data), bsoncore.TypeBinary, nil
	case schema.Type == Array && value.Type == bsoncore.TypeArray,
		(schema.Type == Struct || schema.Type == Map) && value.Type == bsoncore.TypeEmbeddedDocument:
		dst, err = t.appendContainer(dst, s, schema, value)
		return dst, value.Type, err
	}
	return dst, 0, nil
}

func appendNumber(dst []byte, schema *Schema, value bsoncore.Value) ([]byte, bsoncore.Type) {
	var n int64
	switch value.Type {
	case bsoncore.TypeDecimal128: // the connector takes it for a number, and then finds none
		return dst, bsoncore.TypeNull
	case bsoncore.TypeDouble:
		n = jdk.Truncate(value.Double(), 64)
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		n = value.AsInt64()
	case bsoncore.TypeDateTime:
		n = value.DateTime()
	case bsoncore.TypeTimestamp:
		seconds, _ := value.Timestamp()
		n = int64(int32(seconds)) * 1000
	default:
		return dst, 0
	}
	if schema.IsTemporal() {
		return bsoncore.AppendDateTime(dst, n), bsoncore.TypeDateTime
	}
	if !schema.Type.IsFloat() {
		return bsoncore.AppendInt64(dst, jdk.Narrow(n, schema.Type.Bits())), bsoncore.TypeInt64
	}
	f, isDouble := value.DoubleOK()
	if !isDouble {
		f = float64(n)
	}
	if schema.Type == Float32 {
		f = float64(float32(f))
	}
	return bsoncore.AppendDouble(dst, f), bsoncore.TypeDouble
}

func (t MongoKafkaTyping) appendContainer(dst []byte, s *Scratch, schema *Schema, value bsoncore.Value) (_ []byte, err error) {
	if len(dst)-len(s.bytes) > maxPadded {
		return dst, errTooWide
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	if schema.Type != Struct {
		for name, inner := range rawbson.Fields(value.Data) {
			if dst, err = t.appendField(dst, s, string(name), schema.Items, inner); err != nil {
				return dst, err
			}
		}
		return rawbson.End(dst, start), nil
	}
	used := len(s.values)
	values, err := lookUpFields(s, schema, value.Data)
	for i := 0; i < len(values) && err == nil; i++ {
		dst, err = t.appendField(dst, s, schema.Fields[i].Name, schema.Fields[i].Schema, values[i].BSON)
	}
	s.values = s.values[:used]
	return rawbson.End(dst, start), err
}

var fieldPlaces = Memo[*Schema, map[string]int]{func(schema *Schema) (map[string]int, error) {
	places := map[string]int{}
	for i, field := range schema.Fields {
		places[field.Name] = i
	}
	return places, nil
}}

// lookUpFields finds each of a struct's fields in a document, in one pass.
func lookUpFields(s *Scratch, schema *Schema, document []byte) ([]Value, error) {
	places, err := fieldPlaces.Of(s, schema)
	values := s.Values(len(schema.Fields))
	for name, inner := range rawbson.Fields(document) {
		if at, found := places[string(name)]; found {
			values[at].BSON = inner
		}
	}
	for i, field := range schema.Fields {
		if values[i].BSON.Type == 0 && strings.Contains(field.Name, ".") {
			values[i].BSON = Lookup(document, field.Name)
		}
	}
	return values, err
}

// Lookup finds a field by its whole name, or else as a dotted path.
func Lookup(document bsoncore.Document, name string) bsoncore.Value {
	parent, rest, dotted := strings.Cut(name, ".")
	var inner bsoncore.Document
	for field, value := range rawbson.Fields(document) {
		if string(field) == name {
			return value
		}
		if dotted && string(field) == parent {
			inner, _ = value.DocumentOK()
		}
	}
	if inner == nil {
		return bsoncore.Value{}
	}
	return Lookup(inner, rest)
}

// isBigDecimal is false for what Java's BigDecimal lacks: NaN, the infinities and a negative zero.
func isBigDecimal(value bsoncore.Value) bool {
	high, low := value.Decimal128()
	special := high>>61&3 == 3
	return !special && (high&(1<<63) == 0 || high<<15|low != 0)
}
