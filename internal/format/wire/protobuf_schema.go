package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/format/schema"
)

// printProtobuf writes proto2, in which a field can be absent and a_b can stand
// beside aB. The record's message comes first, and none is nested in another.
func printProtobuf(record *schema.Type, _ int) string {
	p := protobufPrinter{messages: map[*schema.Type]string{}, names: schema.Names{}, imports: map[string]bool{}}
	file := "syntax = \"proto2\";\n"
	if namespace, _, found := strings.CutLast(record.Name, "."); found {
		p.prefix = namespace + "."
		file += "package " + namespace + ";\n"
	}
	p.typeOf(record)
	for ; len(p.queue) > 0; p.queue = p.queue[1:] { // a message adds those of its fields
		p.message(p.queue[0])
	}
	for _, path := range slices.Sorted(maps.Keys(p.imports)) {
		file += "import \"" + path + "\";\n"
	}
	return file + p.text.String()
}

type protobufPrinter struct {
	prefix   string // the package, with a dot
	messages map[*schema.Type]string
	names    schema.Names
	queue    []*schema.Type
	imports  map[string]bool
	text     strings.Builder
}

func (p *protobufPrinter) message(t *schema.Type) {
	fmt.Fprintf(&p.text, "\nmessage %s {\n", p.messages[t])
	listsEmpty := false
	for _, f := range t.Fields {
		held, declared := f.Type, "optional %s"
		switch f.Type.Kind {
		case schema.Array:
			held, declared = f.Type.Items, "repeated %s"
		case schema.Map:
			held, declared = f.Type.Items, "map<string, %s>"
		default:
		}
		fmt.Fprintf(&p.text, "  "+declared+" %s = %d%s;\n", p.typeOf(held), f.Name, f.Number, p.options(held))
		listsEmpty = listsEmpty || f.Optional && f.Type.IsCollection()
	}
	if listsEmpty {
		fmt.Fprintf(&p.text, "  repeated string %s = %d;\n", schema.NamesOf(t.Fields).Take(EmptyName, ""), emptyNumber)
	}
	p.text.WriteString("}\n")
}

var protobufScalars = map[schema.Kind]string{
	schema.Boolean: "bool", schema.Int: "int32", schema.Long: "int64", schema.Float: "float", schema.Double: "double",
	schema.String: "string", schema.Enum: "string", schema.Bytes: "bytes", schema.Fixed: "bytes",
}

// typeOf gives full names, which no field's name can hide.
func (p *protobufPrinter) typeOf(t *schema.Type) string {
	switch {
	case t.Kind == schema.Record:
		if p.messages[t] == "" {
			// Shortened names would be told apart by their order, which a new version can change.
			name := schema.Legal(strings.TrimPrefix(t.Name, p.prefix))
			for p.names.Has(name) {
				name += "_"
			}
			p.names.Add(name)
			p.messages[t] = name
			p.queue = append(p.queue, t)
		}
		return "." + p.prefix + p.messages[t]
	case isTimestamp(t):
		p.imports["google/protobuf/timestamp.proto"] = true
		return ".google.protobuf.Timestamp"
	case t.Logical == schema.Decimal:
		p.imports["confluent/type/decimal.proto"] = true
		return ".confluent.type.Decimal"
	}
	return protobufScalars[t.Kind]
}

// options tell Confluent's converter a decimal's precision and scale.
func (p *protobufPrinter) options(t *schema.Type) string {
	if t.Logical != schema.Decimal {
		return ""
	}
	p.imports["confluent/meta.proto"] = true
	return fmt.Sprintf(` [(.confluent.field_meta) = {params: [{key: "precision", value: "%d"}, {key: "scale", value: "%d"}]}]`, t.Precision, t.Scale)
}
