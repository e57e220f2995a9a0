package confluent

import (
	"strconv"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
	"tailrace/internal/registry"
)

// jsonSchemaPrinter prints a schema as the converter's library does, which lists
// properties in a HashMap's order. The registry tells schemas apart by that order.
type jsonSchemaPrinter struct {
	jsonText
	mapping Mapping
	values  connectdata.JSONConverter
}

func (m Mapping) jsonSchema(s *connectdata.Schema) (*form, error) {
	values := connectdata.JSONConverter{NumericDecimals: m.NumericDecimals, KeepNulls: m.KeepNulls}
	p := jsonSchemaPrinter{mapping: m, values: values}
	p.schema(s)
	f := &form{schema: registry.Schema{Text: string(p.text)}}
	f.write = func(dst []byte, s *connectdata.Scratch, v connectdata.Value) (_ []byte, err error) {
		dst, _, err = values.Append(dst, s, "", v)
		return dst, err
	}
	if !s.Optional {
		f.schema.Name = s.Name
	}
	return f, p.err
}

// annotation is a member of a schema that JSON Schema itself does not define.
type annotation struct{ name, json string }

func (p *jsonSchemaPrinter) schema(s *connectdata.Schema, annotations ...annotation) {
	if !s.Optional {
		p.required(s, annotations)
		return
	}
	p.add("{")
	p.annotate(annotations)
	p.member("oneOf", `[{"type":"null"},`)
	p.required(s, nil)
	p.add("]}")
}

func (p *jsonSchemaPrinter) typeOf(s *connectdata.Schema) (name, connectType string) {
	switch of := s.Type; {
	case of == connectdata.Float32 || of == connectdata.Float64:
		return "number", "float" + strconv.Itoa(of.Bits())
	case of.Bits() > 0:
		return "integer", string(of)
	case s.IsDecimal() && p.mapping.NumericDecimals:
		return "number", string(of)
	case of == connectdata.Bytes:
		return "string", string(of)
	case of == connectdata.Map:
		return "object", string(of)
	case of == connectdata.Struct:
		return "object", ""
	case of == connectdata.Untyped:
		p.fail(s.NoSchema())
	}
	return string(s.Type), ""
}

func (p *jsonSchemaPrinter) required(s *connectdata.Schema, index []annotation) {
	name, connectType := p.typeOf(s)
	p.add(`{"type":` + quoted(name))
	if s.Name != "" {
		p.member("title", quoted(s.Name))
	}
	if hasDefault(s) {
		p.key("default")
		p.value(p.values, defaultOf(s))
	}
	var annotations []annotation
	if connectType != "" {
		annotations = append(annotations, annotation{"connect.type", quoted(connectType)})
	}
	if s.Version != 0 {
		annotations = append(annotations, annotation{"connect.version", strconv.Itoa(s.Version)})
	}
	if len(s.Parameters) > 0 {
		annotations = append(annotations, annotation{"connect.parameters", parameters(s)})
	}
	p.annotate(append(annotations, index...))
	switch s.Type {
	case connectdata.Array:
		p.key("items")
		p.schema(s.Items)
	case connectdata.Map:
		p.key("additionalProperties")
		p.schema(s.Items)
	case connectdata.Struct:
		p.properties(s)
	default:
	}
	p.add("}")
}

// annotate prints up to four annotations, which the library has in a copy of the converter's HashMap.
func (p *jsonSchemaPrinter) annotate(annotations []annotation) {
	buckets := uint32(8)
	if len(annotations) < 3 || len(annotations) == 3 && p.mapping.SinceJava19 {
		buckets = 4
	}
	name := func(a annotation) string { return a.name }
	jdk.SortAsHashMap(annotations, hashMapBuckets, name)
	jdk.SortAsHashMap(annotations, buckets, name)
	for _, a := range annotations {
		p.member(a.name, a.json)
	}
}

func (p *jsonSchemaPrinter) properties(s *connectdata.Schema) {
	if p.mapping.ClosedObjects {
		p.member("additionalProperties", "false")
	}
	if len(s.Fields) == 0 {
		return
	}
	order := make([]int, len(s.Fields))
	for i := range order {
		order[i] = i
	}
	jdk.SortAsHashMap(order, hashMapBuckets, func(i int) string { return s.Fields[i].Name })
	p.member("properties", "{")
	for _, i := range order {
		p.key(s.Fields[i].Name)
		p.schema(s.Fields[i].Schema, annotation{"connect.index", strconv.Itoa(i)})
	}
	p.add("}")
}
