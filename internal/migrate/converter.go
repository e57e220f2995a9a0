package migrate

import (
	"strings"

	"tailrace/internal/format"
)

var converters = map[string]format.Converter{
	"org.apache.kafka.connect.json.JsonConverter":            format.SchemaConverter,
	"org.apache.kafka.connect.storage.StringConverter":       format.StringConverter,
	"org.apache.kafka.connect.converters.ByteArrayConverter": format.BytesConverter,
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
		t.refuse(option, "%s is not reproduced, only JsonConverter, StringConverter and ByteArrayConverter", class)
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
		t.jsonConverterOptions(part)
	}
	t.apply(option+".", converterTable)
	t.set(option, strings.ToUpper(part)+"_CONVERTER", string(chosen))
	return chosen
}

// jsonConverterOptions keeps those that differ from their defaults.
func (t *translation) jsonConverterOptions(part string) {
	var changed []string
	for _, choices := range [][]string{{"decimal.format", "base64", "numeric"}, {"replace.null.with.default", "true", "false"}} {
		if value := t.choose(part+".converter."+choices[0], choices[1:]...); value != choices[1] {
			changed = append(changed, choices[0]+"="+value)
		}
	}
	t.set(part+".converter", strings.ToUpper(part)+"_CONVERTER_OPTIONS", strings.Join(changed, ","))
}
