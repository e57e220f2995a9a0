package format

import (
	"cmp"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// Converter stands for the Kafka Connect converter that a connector ran with.
type Converter string

// The converters.
const (
	StringConverter Converter = "string"
	JSONConverter   Converter = "json"         // with schemas.enable=false
	SchemaConverter Converter = "json-schemas" // JsonConverter as it comes
	BytesConverter  Converter = "bytes"        // ByteArrayConverter, with mongo-kafka's BSON output
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Converter) UnmarshalText(text []byte) error {
	return setting.Choose(c, text, StringConverter, JSONConverter, SchemaConverter, BytesConverter)
}

func (s Settings) converters() (key, value Converter) {
	usual := StringConverter
	if s.Format == Debezium {
		usual = JSONConverter
	}
	return cmp.Or(s.KeyConverter, usual), cmp.Or(s.ValueConverter, usual)
}

func (s Settings) validateConverters() error {
	if s.Format != Debezium {
		return nil
	}
	key, value := s.converters()
	switch {
	case key == BytesConverter:
		return setting.Invalid("KEY_CONVERTER", errors.New("the debezium format takes string, json or json-schemas"))
	case value == BytesConverter || value == StringConverter && s.Debezium.Transform != OutboxRouter:
		return setting.Invalid("VALUE_CONVERTER", fmt.Errorf("the debezium format takes json or json-schemas, and string only with TAILRACE_DEBEZIUM_TRANSFORM=%s", OutboxRouter))
	}
	return nil
}

// open starts a JSON key or value whose Connect schema is the given pieces.
func (c Converter) open(dst []byte, schema ...string) []byte {
	if c != SchemaConverter {
		return dst
	}
	dst = append(dst, `{"schema":`...)
	for _, piece := range schema {
		dst = append(dst, piece...)
	}
	return append(dst, `,"payload":`...)
}

func (c Converter) close(dst []byte) []byte {
	if c != SchemaConverter {
		return dst
	}
	return append(dst, '}')
}

const stringSchema = `{"type":"string","optional":false}`

// text converts a Connect string.
func (c Converter) text(out *Output, text []byte, schema string) []byte {
	if c == StringConverter || c == BytesConverter {
		return text
	}
	return out.keep(c.close(extjson.Jackson.AppendQuoted(c.open(out.bytes, schema), text)))
}

// textStruct converts a Connect struct whose one field is a string.
func (c Converter) textStruct(out *Output, field string, text []byte, schema ...string) []byte {
	if c == StringConverter {
		dst := append(append(append(out.bytes, "Struct{"...), field...), '=')
		return out.keep(append(append(dst, text...), '}'))
	}
	dst := append(append(append(c.open(out.bytes, schema...), `{"`...), field...), `":`...)
	return out.keep(c.close(append(extjson.Jackson.AppendQuoted(dst, text), '}')))
}

// null converts a null that has a schema, which JsonConverter, unlike a
// tombstone, spells out.
func (c Converter) null(out *Output, schema string) []byte {
	if c == StringConverter || c == BytesConverter {
		return nil
	}
	return out.keep(c.close(append(c.open(out.bytes, schema), "null"...)))
}

// typed converts a value that one of Debezium's transforms has made Connect data.
func (c Converter) typed(out *Output, value bsoncore.Value, root connectdata.Root) ([]byte, error) {
	if c == StringConverter {
		if rawbson.IsAbsent(value) {
			return nil, nil
		}
		dst, err := connectdata.AppendString(out.bytes, value)
		return out.keep(dst), err
	}
	value, err := connectdata.Pad(value)
	dst := out.bytes
	if c == SchemaConverter && err == nil {
		dst, err = connectdata.AppendSchema(append(dst, `{"schema":`...), value, root)
		dst = append(dst, `,"payload":`...)
	}
	if err != nil {
		return nil, err
	}
	dst, _, err = extjson.Connect.AppendValue(dst, value)
	return out.keep(c.close(dst)), err
}
