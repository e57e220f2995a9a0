package wire

import "tailrace/internal/format/schema"

// JSONSchema is JSON in Confluent's wire format.
var JSONSchema = &Encoding{
	Language: "JSON",
	Adapt:    schema.Portable,
	Print:    printJSONSchema,
	Around:   confluentHeader,
	Writer:   &jsonWriter{},
}

// printJSONSchema has the keywords from which Confluent's converter takes Connect's types and the order of fields.
func printJSONSchema(record *schema.Type, _ int) string {
	return append(object{}.withText("$schema", "http://json-schema.org/draft-07/schema#"), jsonType(record, false)...).String()
}

// jsonTypes has JSON Schema's type, and Connect's where that says more.
var jsonTypes = map[schema.Kind][2]string{
	schema.Boolean: {"boolean"}, schema.Int: {"integer", "int32"}, schema.Long: {"integer", "int64"},
	schema.Float: {"number", "float32"}, schema.Double: {"number", "float64"},
	schema.String: {"string"}, schema.Enum: {"string"}, schema.Bytes: {"string", "bytes"}, schema.Fixed: {"string", "bytes"},
	schema.Record: {"object"}, schema.Array: {"array"}, schema.Map: {"object", "map"},
}

func jsonType(t *schema.Type, optional bool) object {
	if optional {
		return object{}.with("oneOf", `[{"type":"null"},`+jsonType(t, false).String()+"]")
	}
	name, connectName := jsonTypes[t.Kind][0], jsonTypes[t.Kind][1]
	if t.Logical == schema.Decimal {
		name = "number"
	}
	o := ofType(name).withText("connect.type", connectName)
	if title := connectLogicalTypes[t.Logical]; title != "" {
		o = o.withText("title", title).withNumber("connect.version", 1)
	}
	switch {
	case t.Kind == schema.Record:
		return append(o, jsonRecord(t)...)
	case t.Kind == schema.Array:
		return o.with("items", jsonType(t.Items, t.OptionalItems).String())
	case t.Kind == schema.Map:
		return o.with("additionalProperties", jsonType(t.Items, t.OptionalItems).String())
	case t.Logical == schema.Decimal:
		return o.with("connect.parameters", decimalParameters(t))
	}
	return o
}

// jsonRecord allows no other properties. The registry refuses a new property where
// others were allowed, since an earlier record might have had it with any type.
func jsonRecord(t *schema.Type) object {
	var properties object
	var required []string
	for i, f := range t.Fields {
		properties = properties.with(f.Name, jsonType(f.Type, f.Optional).withNumber("connect.index", i).String())
		if !f.Optional {
			required = append(required, f.Name)
		}
	}
	o := object{}.withText("title", t.Name).with("properties", properties.String()).with("additionalProperties", "false")
	if len(required) > 0 {
		o = o.with("required", list(required, quote))
	}
	return o
}
