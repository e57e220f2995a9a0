package confluent

import (
	"slices"
	"strconv"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
)

var (
	avroTypes = map[connectdata.Type]string{
		connectdata.Boolean: "boolean", connectdata.Int8: "int", connectdata.Int16: "int", connectdata.Int32: "int", connectdata.Int64: "long",
		connectdata.Float32: "float", connectdata.Float64: "double", connectdata.String: "string", connectdata.Bytes: "bytes",
		connectdata.Array: "array", connectdata.Map: "map",
	}
	avroLogicalTypes = map[string]string{connectdata.DateName: "date", connectdata.TimeName: "time-millis", connectdata.TimestampName: "timestamp-millis"}
)

// avroPrecision is what the converter gives a decimal whose schema names none.
const avroPrecision = 64

// avroPrinter prints a schema as Java's Avro does, with the properties in the order in which the converter adds them.
type avroPrinter struct {
	jsonText
	mapping Mapping
	records map[string]*connectdata.Schema // by full name
	unnamed []*connectdata.Schema          // the nth is called ConnectDefault and n
}

func (m Mapping) avro(s *connectdata.Schema) (*form, error) {
	p := avroPrinter{mapping: m, records: map[string]*connectdata.Schema{}}
	p.schema(s, "")
	f := &form{schema: registry.Schema{Text: string(p.text)}, write: m.appendAvroRoot}
	if s.Type == connectdata.Struct && !s.Optional {
		f.schema.Name = qualified(p.nameOf(s))
	}
	return f, p.err
}

// nullIsFirst reports whether null is the first branch of an optional schema's union. A default must be of the first.
func nullIsFirst(s *connectdata.Schema) bool { return !hasDefault(s) || s.Type == connectdata.Struct }

// schema prints a type inside a record of some namespace.
func (p *avroPrinter) schema(s *connectdata.Schema, namespace string) {
	var before, after string
	if s.Optional && nullIsFirst(s) {
		before, after = `["null",`, "]"
	} else if s.Optional {
		before, after = "[", `,"null"]`
	}
	p.add(before)
	switch s.Type {
	case connectdata.Untyped:
		p.fail(s.NoSchema())
	case connectdata.Struct:
		p.record(s, namespace)
	default:
		p.unnamedType(s, namespace)
	}
	p.add(after)
}

func (p *avroPrinter) unnamedType(s *connectdata.Schema, namespace string) {
	start, name := len(p.text), quoted(avroTypes[s.Type])
	p.add(`{"type":` + name)
	bare, logical := len(p.text), avroLogicalTypes[s.Name]
	switch {
	case s.Type == connectdata.Array:
		p.key("items")
		p.schema(s.Items, namespace)
	case s.Type == connectdata.Map:
		p.key("values")
		p.schema(s.Items, namespace)
	case s.IsDecimal():
		p.member("scale", s.Parameters[0].Value)
		p.member("precision", strconv.Itoa(avroPrecision))
		logical = "decimal"
	}
	p.metadata(s)
	if s.IsDecimal() || s.IsTemporal() {
		p.member("logicalType", quoted(logical))
	}
	if len(p.text) == bare {
		p.text = append(p.text[:start], name...)
		return
	}
	p.add("}")
}

func (p *avroPrinter) metadata(s *connectdata.Schema) {
	if p.mapping.NoMetadata {
		return
	}
	if s.Version != 0 {
		p.member("connect.version", strconv.Itoa(s.Version))
	}
	if len(s.Parameters) > 0 {
		p.member("connect.parameters", parameters(s))
	}
	if hasDefault(s) {
		p.key("connect.default")
		p.defaultValue(defaultOf(s))
	}
	if s.Name != "" {
		p.member("connect.name", quoted(s.Name))
	}
	if isNarrow(s) {
		p.member("connect.type", quoted(string(s.Type)))
	}
}

func (p *avroPrinter) nameOf(s *connectdata.Schema) (namespace, name string) {
	if s.Name != "" {
		return p.mapping.split(s.Name)
	}
	at := slices.IndexFunc(p.unnamed, func(other *connectdata.Schema) bool { return sameType(s, other) })
	if at < 0 {
		at = len(p.unnamed)
		p.unnamed = append(p.unnamed, s)
	}
	name = "ConnectDefault"
	if at > 0 {
		name += strconv.Itoa(at + 1)
	}
	return "io.confluent.connect.avro", name
}

// record prints a record in full where it first occurs, and its name from then on.
func (p *avroPrinter) record(s *connectdata.Schema, enclosing string) {
	namespace, name := p.nameOf(s)
	full := qualified(namespace, name)
	if earlier := p.records[full]; earlier != nil {
		if !sameType(s, earlier) {
			p.fail(nameTaken(full))
		}
		if namespace == enclosing {
			full = name
		}
		p.add(quoted(full))
		return
	}
	p.records[full] = s
	p.fail(p.mapping.checkName(name))
	if slices.Contains([]string{"null", "boolean", "int", "long", "float", "double", "bytes", "string"}, full) {
		p.fail(nameTaken(full))
	}
	p.add(`{"type":"record","name":` + quoted(name))
	if namespace != enclosing {
		p.member("namespace", quoted(namespace))
	}
	p.member("fields", "[")
	taken := map[string]bool{}
	for _, field := range s.Fields {
		field.Name = p.mapping.scrub(field.Name)
		if taken[field.Name] {
			p.fail(nameTaken(field.Name))
		}
		taken[field.Name] = true
		p.field(field, namespace)
	}
	p.add("]")
	p.metadata(s)
	p.add("}")
}

func (p *avroPrinter) field(f connectdata.Field, namespace string) {
	p.fail(p.mapping.checkName(f.Name))
	p.separate()
	p.add(`{"name":` + quoted(f.Name) + `,"type":`)
	p.schema(f.Schema, namespace)
	if f.Schema.Optional && nullIsFirst(f.Schema) {
		p.member("default", "null")
	} else if hasDefault(f.Schema) {
		p.key("default")
		p.defaultValue(defaultOf(f.Schema))
	}
	p.add("}")
}

// defaultValue prints JSON, in which Avro has a character for each byte.
func (p *avroPrinter) defaultValue(v connectdata.Value) {
	switch {
	case v.IsNull():
		p.add("null")
	case v.Schema.Type == connectdata.Bytes:
		data, err := v.Bytes()
		p.fail(err)
		characters := make([]rune, len(data))
		for i, b := range data {
			characters[i] = rune(b)
		}
		p.add(quoted(string(characters)))
	case v.Schema.Type == connectdata.Struct:
		p.add("{")
		for name, field := range v.Parts() {
			p.key(p.mapping.scrub(string(name)))
			p.defaultValue(field.OrDefault())
		}
		p.add("}")
	default:
		p.value(connectdata.JSONConverter{}, v)
	}
}
