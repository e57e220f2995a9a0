package wire

import (
	"bytes"
	"strconv"

	"tailrace/internal/format/schema"
)

// Connect is the JSON of Kafka Connect's JsonConverter, in which each record has its schema.
var Connect = &Encoding{
	Adapt: schema.Portable,
	Print: printConnect,
	Around: func(_ uint32, text string) (before, after []byte) {
		return []byte(`{"schema":` + text + `,"payload":`), []byte("}")
	},
	Writer: &jsonWriter{base64Decimals: true},
}

// ConnectVersion returns the version of the schema in a record of Connect, or 0 if it shows none.
func ConnectVersion(value []byte) int {
	rest, _ := bytes.CutPrefix(value, []byte(`{"schema":{"version":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	version, _ := strconv.Atoi(string(digits))
	return version
}

func printConnect(record *schema.Type, version int) string {
	var o object
	if version > 0 {
		o = o.withNumber("version", version)
	}
	return append(o, connectType(record, false)...).String()
}

var connectTypes = map[schema.Kind]string{
	schema.Boolean: "boolean", schema.Int: "int32", schema.Long: "int64", schema.Float: "float", schema.Double: "double",
	schema.String: "string", schema.Enum: "string", schema.Bytes: "bytes", schema.Fixed: "bytes",
	schema.Record: "struct", schema.Array: "array", schema.Map: "map",
}

var connectLogicalTypes = map[schema.Logical]string{
	schema.Millis:  "org.apache.kafka.connect.data.Timestamp",
	schema.Date:    "org.apache.kafka.connect.data.Date",
	schema.Decimal: "org.apache.kafka.connect.data.Decimal",
}

func connectType(t *schema.Type, optional bool) object {
	o := ofType(connectTypes[t.Kind]).with("optional", strconv.FormatBool(optional))
	if name := connectLogicalTypes[t.Logical]; name != "" {
		o = o.withText("name", name).withNumber("version", 1)
	}
	switch {
	case t.Kind == schema.Record:
		return o.withText("name", t.Name).with("fields", list(t.Fields, func(f schema.Field) string {
			return connectType(f.Type, f.Optional).withText("field", f.Name).String()
		}))
	case t.Kind == schema.Array:
		return o.with("items", connectType(t.Items, t.OptionalItems).String())
	case t.Kind == schema.Map:
		return o.with("keys", connectType(schema.JSONText, false).String()).with("values", connectType(t.Items, t.OptionalItems).String())
	case t.Logical == schema.Decimal:
		return o.with("parameters", decimalParameters(t))
	}
	return o
}

func decimalParameters(t *schema.Type) string {
	return object{}.withText("scale", strconv.Itoa(t.Scale)).withText("connect.decimal.precision", strconv.Itoa(t.Precision)).String()
}
