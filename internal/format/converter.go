package format

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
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

	// These are Confluent's, which need a schema registry.
	AvroConverter       Converter = "avro"
	ProtobufConverter   Converter = "protobuf"
	JSONSchemaConverter Converter = "json-schema-registry"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Converter) UnmarshalText(text []byte) error {
	return setting.Choose(c, text, StringConverter, JSONConverter, SchemaConverter, BytesConverter, AvroConverter, ProtobufConverter, JSONSchemaConverter)
}

func (s Settings) converters() (key, value Converter) {
	usual := StringConverter
	if s.Format == Debezium {
		usual = JSONConverter
	}
	return cmp.Or(s.KeyConverter, usual), cmp.Or(s.ValueConverter, usual)
}

func (s Settings) validateConverters() error {
	key, value := s.converters()
	mayBeBytes := !s.Transforms.OnlyRoutes() || s.Format == MongoKafka
	switch {
	case s.Format != Debezium && s.Format != MongoKafka:
		return nil
	case key == BytesConverter && (!mayBeBytes || s.MongoKafka.KeySchema.isSet() && s.Transforms.OnlyRoutes()):
		return setting.Invalid("KEY_CONVERTER", errNotBytes)
	case value == BytesConverter && (!mayBeBytes && s.Debezium.Transform != OutboxRouter || s.MongoKafka.ValueSchema.isSet() && s.Transforms.OnlyRoutes()):
		return setting.Invalid("VALUE_CONVERTER", errNotBytes)
	}
	return nil
}

var errNotBytes = errors.New("the bytes converter takes only bytes, and these settings give a struct: use string, json or json-schemas")

// ConverterOptions are the options of a converter, under Connect's names.
type ConverterOptions map[string]string

// converterChoices has the values of each option.
var converterChoices = map[string][]string{
	"decimal.format":            {"base64", "numeric"},
	"replace.null.with.default": {"true", "false"},

	"auto.register.schemas":        {"true", "false"},
	"connect.meta.data":            {"true", "false"},
	"ignore.default.for.nullables": {"false", "true"},
	"normalize.schemas":            {"false", "true"},
	"object.additional.properties": {"true", "false"},
	"optional.for.nullables":       {"false", "true"},
	"scrub.invalid.names":          {"false", "true"},
	"subject.name.strategy":        {string(registry.TopicName), string(registry.RecordName), string(registry.TopicRecordName)},
	"wrapper.for.nullables":        {"false", "true"},
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *ConverterOptions) UnmarshalText(text []byte) error {
	var items setting.List
	err := items.UnmarshalText(text)
	*o = ConverterOptions{}
	for _, item := range items {
		name, value, _ := strings.Cut(item, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if converterChoices[name] == nil {
			return fmt.Errorf("%q is not name=value for one of %s", item, strings.Join(slices.Sorted(maps.Keys(converterChoices)), ", "))
		}
		if err := setting.Choose(&value, []byte(value), converterChoices[name]...); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		(*o)[name] = value
	}
	return err
}

// connect returns the converter over Connect's data model.
func (c Converter) connect(s Settings, part registry.Part, options ConverterOptions) connectdata.Converter {
	switch c {
	case AvroConverter, ProtobufConverter, JSONSchemaConverter:
		return c.confluent(s, part, options)
	case StringConverter:
		return connectdata.StringConverter{JSONParts: s.Debezium.transforms()}
	case BytesConverter:
		return connectdata.ByteArrayConverter{}
	default:
		return connectdata.JSONConverter{Schemas: c == SchemaConverter,
			NumericDecimals: options["decimal.format"] == "numeric", KeepNulls: options["replace.null.with.default"] == "false"}
	}
}

// The methods below write the connectors' usual records without the data model, which is faster.

// isJSON reports whether open and close serve the converter.
func (c Converter) isJSON() bool { return c == JSONConverter || c == SchemaConverter }

// takesText reports whether text and textStruct serve the converter.
func (c Converter) takesText() bool { return c.isJSON() || c == StringConverter }

// open starts a JSON key or value whose Connect schema is given.
func (c Converter) open(dst []byte, schema string) []byte {
	if c != SchemaConverter {
		return dst
	}
	return append(append(append(dst, `{"schema":`...), schema...), `,"payload":`...)
}

func (c Converter) close(dst []byte) []byte {
	if c != SchemaConverter {
		return dst
	}
	return append(dst, '}')
}

// schemaText returns the JSON of a schema that has no untyped part.
func schemaText(schema *connectdata.Schema) string {
	text, _ := schema.AppendJSON(nil)
	return string(text)
}

// text converts a Connect string.
func (c Converter) text(out *Output, text []byte) []byte {
	if c == StringConverter {
		return text
	}
	return out.keep(c.close(extjson.Jackson.AppendQuoted(c.open(out.bytes, `{"type":"string","optional":false}`), text)))
}

// textStruct converts a Connect struct whose one field is a string.
func (c Converter) textStruct(out *Output, field string, text []byte, schema string) []byte {
	if c == StringConverter {
		dst := append(append(append(out.bytes, "Struct{"...), field...), '=')
		return out.keep(append(append(dst, text...), '}'))
	}
	dst := append(append(append(c.open(out.bytes, schema), `{"`...), field...), `":`...)
	return out.keep(c.close(append(extjson.Jackson.AppendQuoted(dst, text), '}')))
}
