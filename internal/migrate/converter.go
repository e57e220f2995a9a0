package migrate

import (
	"strings"

	"tailrace/internal/format"
)

var converters = map[string]format.Converter{
	"org.apache.kafka.connect.json.JsonConverter":            format.SchemaConverter,
	"org.apache.kafka.connect.storage.StringConverter":       format.StringConverter,
	"org.apache.kafka.connect.converters.ByteArrayConverter": format.BytesConverter,
	"io.confluent.connect.avro.AvroConverter":                format.AvroConverter,
	"io.confluent.connect.protobuf.ProtobufConverter":        format.ProtobufConverter,
	"io.confluent.connect.json.JsonSchemaConverter":          format.JSONSchemaConverter,
}

var converterTable = table{
	fixed: []fixed{
		{"encoding converter.encoding", "UTF-8", "text is always UTF-8"},
	},
	obsolete: []remarked{
		{"schemas.* schema.registry.* basic.auth.* decimal.format replace.null.with.default plugin.version", whyNoEffect},
	},
}

// converter translates the converter of the "key" or the "value". likely is the
// worker's, for a connector that names none.
func (t *translation) converter(part string, likely format.Converter) format.Converter {
	option := part + ".converter"
	class, chosen := t.takeKnown(option), likely
	if class != "" {
		chosen = ""
	}
	for name, converter := range converters {
		if class == name || strings.HasSuffix(name, "."+strings.TrimSuffix(class, "Converter")+"Converter") {
			chosen = converter
		}
	}
	if chosen == "" {
		t.refuse(option, "%s is not reproduced, only JsonConverter, StringConverter, ByteArrayConverter and Confluent's three", class)
		t.dismiss(option+".", "*", whyNoEffect)
		return likely
	}
	if chosen == format.SchemaConverter && t.choose(option+".schemas.enable", "true", "false") == "false" {
		chosen = format.JSONConverter
	}
	if class == "" {
		t.check(option, "it is not set, so the worker's applies, which is taken to be %s; "+
			"if the worker has another, copy its %s lines into this file and migrate again, or the records will differ", chosen, option)
	}
	if chosen == format.SchemaConverter || chosen == format.JSONConverter {
		t.set(option, strings.ToUpper(part)+"_CONVERTER_OPTIONS", strings.Join(t.changedOptions(option+".", converterOptions[format.SchemaConverter]...), ","))
	} else if chosen.Registers() {
		t.confluentConverter(part, chosen)
	}
	t.apply(option+".", converterTable)
	t.set(option, strings.ToUpper(part)+"_CONVERTER", string(chosen))
	return chosen
}

// converterOptions has those that change each converter's bytes: a name, its default, and its other values.
var converterOptions = map[format.Converter][][]string{
	format.SchemaConverter:     {{"decimal.format", "base64", "numeric"}, {"replace.null.with.default", "true", "false"}},
	format.AvroConverter:       {{"connect.meta.data", "true", "false"}, {"scrub.invalid.names", "false", "true"}},
	format.ProtobufConverter:   {{"scrub.invalid.names", "false", "true"}, {"optional.for.nullables", "false", "true"}, {"wrapper.for.nullables", "false", "true"}},
	format.JSONSchemaConverter: {{"decimal.format", "base64", "numeric"}, {"object.additional.properties", "true", "false"}},
}

// changedOptions returns those that differ from their defaults, as name=value.
func (t *translation) changedOptions(prefix string, options ...[]string) (changed []string) {
	for _, choices := range options {
		if value := t.choose(prefix+choices[0], choices[1:]...); value != choices[1] {
			changed = append(changed, choices[0]+"="+value)
		}
	}
	return changed
}
