package confluent

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
)

// message is the Protobuf type of a struct, or of a map's entries.
type message struct {
	name   string
	of     *connectdata.Schema
	fields []protoField // numbered from 1
	nested []*message
}

type protoField struct {
	name, label, typeName string
	option                string   // the parameter that keeps Connect's type, if any
	message               *message // for structs and for a map's entries
	wrapped               bool     // in one of Google's wrappers
}

// scalar is one of Protobuf's types, and its message in Google's wrappers.proto.
type scalar struct{ name, wrapper string }

// scalars are in that file's order.
var scalars = []scalar{{"double", "DoubleValue"}, {"float", "FloatValue"}, {"int64", "Int64Value"}, {"uint64", "UInt64Value"},
	{"int32", "Int32Value"}, {"uint32", "UInt32Value"}, {"bool", "BoolValue"}, {"string", "StringValue"}, {"bytes", "BytesValue"}}

// scalarOf returns a place in scalars, or -1.
func scalarOf(s *connectdata.Schema) int {
	name := string(s.Type)
	if isNarrow(s) {
		name = "int32"
	} else if s.Type == connectdata.Boolean {
		name = "bool"
	}
	return slices.IndexFunc(scalars, func(s scalar) bool { return s.name == name })
}

// logicalMessages has the type and the file of each logical type. The registry has these files built in.
var logicalMessages = map[string]struct{ name, file string }{
	connectdata.DecimalName:   {"confluent.type.Decimal", "confluent/type/decimal.proto"},
	connectdata.DateName:      {"google.type.Date", "google/type/date.proto"},
	connectdata.TimeName:      {"google.type.TimeOfDay", "google/type/timeofday.proto"},
	connectdata.TimestampName: {"google.protobuf.Timestamp", "google/protobuf/timestamp.proto"},
}

func isLogical(s *connectdata.Schema) bool { return s.IsDecimal() || s.IsTemporal() }

func (m Mapping) protobuf(s *connectdata.Schema) (*form, error) {
	if at := scalarOf(s); at >= 0 && !isLogical(s) {
		return wrapperForm(at), nil
	} else if s.Type != connectdata.Struct {
		return nil, fmt.Errorf("the protobuf converter takes a struct or a plain scalar, and this is of type %s", s.Describe())
	}
	b := messageBuilder{mapping: m}
	namespace, name := b.nameOf(s)
	root := b.message(name, s, s.Fields)
	text := []byte("syntax = \"proto3\";\n")
	if namespace != "" {
		text = fmt.Appendf(text, "package %s;\n", namespace)
	}
	if len(b.imports) > 0 {
		text = fmt.Appendf(text, "\nimport \"%s\";\n", strings.Join(b.imports, "\";\nimport \""))
	}
	f := &form{schema: registry.Schema{Name: qualified(namespace, name), Text: string(root.print(append(text, '\n'), ""))}}
	f.write = func(dst []byte, s *connectdata.Scratch, v connectdata.Value) ([]byte, error) {
		return m.appendMessage(append(dst, 0), s, root, v) // 0 stands for the file's first message
	}
	return f, b.err
}

// wrapperForm is that of a scalar which stands alone. The converter registers all of wrappers.proto for it.
func wrapperForm(at int) *form {
	text := []byte("syntax = \"proto3\";\npackage google.protobuf;\n\n")
	for _, option := range []string{`java_package = "com.google.protobuf"`, `java_outer_classname = "WrappersProto"`, "java_multiple_files = true",
		`go_package = "google.golang.org/protobuf/types/known/wrapperspb"`, "cc_enable_arenas = true", `objc_class_prefix = "GPB"`,
		`csharp_namespace = "Google.Protobuf.WellKnownTypes"`} {
		text = fmt.Appendf(text, "option %s;\n", option)
	}
	text = append(text, '\n')
	for _, s := range scalars {
		text = (&message{name: s.wrapper, fields: []protoField{{name: "value", typeName: s.name}}}).print(text, "")
	}
	path := []byte{0}
	if at > 0 {
		path = binary.AppendVarint(binary.AppendVarint(nil, 1), int64(at))
	}
	return &form{schema: registry.Schema{Name: "google.protobuf." + scalars[at].wrapper, Text: string(text)},
		write: func(dst []byte, s *connectdata.Scratch, v connectdata.Value) ([]byte, error) {
			return appendUnlessZero(append(dst, path...), s, 1, v)
		}}
}

// messageBuilder nests each struct's message in that of its parent.
type messageBuilder struct {
	mapping Mapping
	unnamed int // how many names it has made up
	imports []string
	err     error // the first
}

func (b *messageBuilder) fail(err error) { b.err = cmp.Or(b.err, err) }

func (b *messageBuilder) nameOf(s *connectdata.Schema) (namespace, name string) {
	if s.Name == "" {
		b.unnamed++
		return "", "ConnectDefault" + strconv.Itoa(b.unnamed)
	}
	return b.mapping.split(s.Name)
}

func (b *messageBuilder) use(file string) {
	if !slices.Contains(b.imports, file) {
		b.imports = append(b.imports, file)
	}
}

func (b *messageBuilder) message(name string, of *connectdata.Schema, fields []connectdata.Field) *message {
	b.fail(b.mapping.checkName(name))
	m := &message{name: name, of: of}
	nested, taken := map[string]*message{}, map[string]bool{}
	take := func(name string) {
		if taken[name] {
			b.fail(nameTaken(name))
		}
		taken[name] = true
	}
	for _, field := range fields {
		f, s := b.field(field, of.Type == connectdata.Struct)
		take(f.name)
		if s.Type == connectdata.Struct || s.Type == connectdata.Map {
			if f.message = nested[f.typeName]; f.message == nil {
				take(f.typeName)
				f.message = b.message(f.typeName, s, partsOf(s))
				nested[f.typeName] = f.message
				m.nested = append(m.nested, f.message)
			}
			if f.typeName == name || !sameType(s, f.message.of) { // the converter takes the first for both
				b.fail(nameTaken(f.typeName))
			}
		}
		m.fields = append(m.fields, f)
	}
	return m
}

var mapKey = connectdata.NewField("key", connectdata.String, false)

func partsOf(s *connectdata.Schema) []connectdata.Field {
	if s.Type == connectdata.Map {
		return []connectdata.Field{mapKey, {Name: "value", Schema: s.Items}}
	}
	return s.Fields
}

// field also returns the schema of its value or, if it is an array, of its items.
func (b *messageBuilder) field(field connectdata.Field, inStruct bool) (protoField, *connectdata.Schema) {
	f, s := protoField{name: b.mapping.scrub(field.Name)}, field.Schema
	b.fail(b.mapping.checkName(f.name))
	if s.Items != nil {
		f.label = repeated
	} else if s.Optional && b.mapping.OptionalFields && inStruct {
		f.label = optional
	}
	if s.Type == connectdata.Array {
		if s = s.Items; s.Items != nil {
			b.fail(fmt.Errorf("the field %.200q: %w", field.Name, errNested))
		}
	}
	switch {
	case isLogical(s):
		f.typeName = logicalMessages[s.Name].name
		b.use(logicalMessages[s.Name].file)
	case s.Type == connectdata.Struct:
		if _, f.typeName = b.nameOf(s); f.typeName == f.name {
			f.typeName += "Message"
		}
	case s.Type == connectdata.Map:
		_, name := b.nameOf(s)
		f.typeName = name + "Entry"
	case s.Type == connectdata.Untyped:
		b.fail(s.NoSchema())
	case s.Type == connectdata.Array: // refused above
	case s.Optional && b.mapping.WrapperFields:
		f.typeName = "google.protobuf." + scalars[scalarOf(s)].wrapper
		f.wrapped = true
		b.use("google/protobuf/wrappers.proto")
	default:
		f.typeName = scalars[scalarOf(s)].name
	}
	if s.IsDecimal() {
		f.option = fmt.Sprintf("value: %q,\n      key: \"scale\"", s.Parameters[0].Value)
	} else if isNarrow(s) {
		f.option = fmt.Sprintf("key: \"connect.type\",\n      value: %q", s.Type)
	}
	return f, s
}

// The labels.
const (
	repeated = "repeated "
	optional = "optional "
)

var errNested = errors.New("an array of arrays or of maps has no Protobuf type: add it to TAILRACE_FIELDS_EXCLUDE")

func (m *message) print(dst []byte, indent string) []byte {
	dst = fmt.Appendf(dst, "%smessage %s {", indent, m.name)
	if len(m.fields) == 0 {
		return append(dst, "}\n"...)
	}
	dst = append(dst, '\n')
	inner := indent + "  "
	for i, f := range m.fields {
		line := fmt.Sprintf("%s%s %s = %d", f.label, f.typeName, f.name, i+1)
		if f.option != "" {
			line += " [(confluent.field_meta) = {\n  params: [\n    {\n      " + f.option + "\n    }\n  ]\n}]"
		}
		dst = fmt.Appendf(dst, "%s%s;\n", inner, strings.ReplaceAll(line, "\n", "\n"+inner))
	}
	if len(m.nested) > 0 {
		dst = append(dst, '\n')
	}
	for _, nested := range m.nested {
		dst = nested.print(dst, inner)
	}
	return fmt.Appendf(dst, "%s}\n", indent)
}
