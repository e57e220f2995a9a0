package connectdata

import (
	"encoding/base64"
	"fmt"
	"strconv"

	"tailrace/internal/extjson"
	"tailrace/internal/format/jdk"
)

// JSONConverter is Connect's JsonConverter.
type JSONConverter struct {
	Schemas         bool // schemas.enable
	NumericDecimals bool // decimal.format=numeric
	KeepNulls       bool // replace.null.with.default=false
}

// jsonForm is what JSONConverter knows of a schema.
type jsonForm struct {
	text []byte
	err  error // why there is no text
	// direct says that its values' BSON gives their JSON without a look at the schema.
	direct bool
}

func needsSchema(s *Schema) bool {
	return s.Type == Float32 || s.Name == DateName || s.IsDecimal() || s.Dialect != nil || s.Default.Type != 0
}

var (
	directForms = Memo[*Schema, jsonForm]{func(s *Schema) (jsonForm, error) { return jsonForm{direct: !s.has(needsSchema)}, nil }}
	schemaForms = Memo[*Schema, jsonForm]{func(s *Schema) (jsonForm, error) {
		text, err := s.AppendJSON(nil)
		return jsonForm{text, err, !s.has(needsSchema)}, nil
	}}
)

// Append implements Converter.
func (c JSONConverter) Append(dst []byte, s *Scratch, _ string, v Value) (out []byte, null bool, err error) {
	forms := &directForms
	if c.Schemas {
		forms = &schemaForms
	}
	form, _ := forms.Of(s, v.Schema) // its error is in the form
	if form.err != nil {
		return dst, false, form.err
	}
	if c.Schemas {
		dst = append(append(append(dst, `{"schema":`...), form.text...), `,"payload":`...)
	}
	if form.direct && !v.IsNull() {
		dst, _, err = extjson.Connect.AppendValue(dst, v.BSON)
	} else {
		dst, err = c.appendValue(dst, s, v)
	}
	if c.Schemas {
		dst = append(dst, '}')
	}
	return dst, false, err
}

func (c JSONConverter) appendValue(dst []byte, s *Scratch, v Value) (_ []byte, err error) {
	if !c.KeepNulls {
		v = v.OrDefault()
	}
	switch of := v.Schema.Type; {
	case v.IsNull() && !v.Schema.Optional:
		return dst, errNull
	case v.IsNull():
		return append(dst, "null"...), nil
	case of == Struct || of == Map || of == Array:
		return c.appendParts(dst, s, v)
	case of == String:
		return extjson.Jackson.AppendQuoted(dst, v.Text(s)), nil
	case of == Float32:
		return extjson.Connect.AppendDouble(dst, jdk.Widened(float32(v.Float()))), nil
	case v.Schema.IsTemporal():
		return strconv.AppendInt(dst, v.Int(), 10), nil
	case v.Schema.IsDecimal() && c.NumericDecimals:
		return append(dst, v.Text(s)...), nil
	case v.Schema.IsDecimal():
		data, err := v.Bytes()
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"'), err
	}
	dst, _, err = extjson.Connect.AppendValue(dst, v.BSON)
	return dst, err
}

func (c JSONConverter) appendParts(dst []byte, s *Scratch, v Value) (_ []byte, err error) {
	brackets := "{}"
	if v.Schema.Type == Array {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	first := len(dst)
	for name, part := range v.Parts() {
		if len(dst) > first {
			dst = append(dst, ',')
		}
		if v.Schema.Type != Array {
			dst = append(extjson.Jackson.AppendQuoted(dst, name), ':')
		}
		if dst, err = c.appendValue(dst, s, part); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}

// AppendJSON appends the schema as JsonConverter writes it.
func (s *Schema) AppendJSON(dst []byte) ([]byte, error) {
	if s.Schemaless {
		return append(dst, "null"...), nil
	}
	dst, err := s.appendOpen(dst)
	return append(dst, '}'), err
}

// appendOpen leaves the object open for the name of its field.
func (s *Schema) appendOpen(dst []byte) (_ []byte, err error) {
	dst = appendMember(append(dst, '{'), "type", string(s.Type))
	switch s.Type {
	case Untyped:
		return dst, s.NoSchema()
	case Array:
		dst, err = s.Items.AppendJSON(append(dst, `,"items":`...))
	case Map:
		dst, err = s.Items.AppendJSON(append(dst, `,"keys":{"type":"string","optional":false},"values":`...))
	case Struct:
		dst, err = s.appendFields(append(dst, `,"fields":[`...))
	default:
	}
	if err != nil {
		return dst, err
	}
	dst = strconv.AppendBool(append(dst, `,"optional":`...), s.Optional)
	if s.Name != "" {
		dst = appendMember(append(dst, ','), "name", s.Name)
	}
	if s.Version != 0 {
		dst = strconv.AppendInt(append(dst, `,"version":`...), int64(s.Version), 10)
	}
	before := `,"parameters":{`
	for _, parameter := range s.Parameters {
		dst = appendMember(append(dst, before...), parameter.Name, parameter.Value)
		before = ","
	}
	if len(s.Parameters) > 0 {
		dst = append(dst, '}')
	}
	if s.Default.Type != 0 {
		return JSONConverter{}.appendValue(append(dst, `,"default":`...), new(Scratch), Value{s, s.Default})
	}
	return dst, nil
}

// NoSchema is the error of a converter that needs a type, and meets Untyped.
func (s *Schema) NoSchema() error {
	return fmt.Errorf("%.500s has no Connect schema, because it mixes types in an array or has a type that Connect lacks: "+
		"add it to TAILRACE_FIELDS_EXCLUDE, or use the json converter", s.Name)
}

func (s *Schema) appendFields(dst []byte) (_ []byte, err error) {
	for i, field := range s.Fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = field.Schema.appendOpen(dst); err != nil {
			return dst, err
		}
		dst = append(appendMember(append(dst, ','), "field", field.Name), '}')
	}
	return append(dst, ']'), nil
}

func appendMember(dst []byte, name, value string) []byte {
	return extjson.Jackson.AppendQuoted(append(extjson.Jackson.AppendQuoted(dst, []byte(name)), ':'), []byte(value))
}
