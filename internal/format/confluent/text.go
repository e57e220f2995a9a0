package confluent

import (
	"strings"

	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
)

// jsonText is the JSON of a schema that is being printed, and the first fault that was met.
type jsonText struct {
	text []byte
	err  error
}

func (j *jsonText) fail(err error) {
	if j.err == nil {
		j.err = err
	}
}

func (j *jsonText) add(text string) { j.text = append(j.text, text...) }

// key starts a member of the open object.
func (j *jsonText) key(name string) {
	j.separate()
	j.add(quoted(name) + ":")
}

func (j *jsonText) member(name, json string) {
	j.key(name)
	j.add(json)
}

// separate adds a comma, unless an object or an array has just been opened.
func (j *jsonText) separate() {
	if last := j.text[len(j.text)-1]; last != '{' && last != '[' {
		j.add(",")
	}
}

// value adds a value as a JSON converter writes it.
func (j *jsonText) value(c connectdata.JSONConverter, v connectdata.Value) {
	var err error
	j.text, _, err = c.Append(j.text, new(connectdata.Scratch), "", v)
	j.fail(err)
}

func quoted(text string) string { return string(extjson.Jackson.AppendQuoted(nil, []byte(text))) }

// parameters returns a schema's as an object. No schema of these connectors has two, so their order is no matter.
func parameters(s *connectdata.Schema) string {
	var members []string
	for _, p := range s.Parameters {
		members = append(members, quoted(p.Name)+":"+quoted(p.Value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func hasDefault(s *connectdata.Schema) bool { return s.Default.Type != 0 }

func defaultOf(s *connectdata.Schema) connectdata.Value {
	return connectdata.Value{Schema: s}.OrDefault()
}

// isNarrow reports whether the type is an integer for which Avro and Protobuf have only a wider one.
func isNarrow(s *connectdata.Schema) bool {
	return s.Type == connectdata.Int8 || s.Type == connectdata.Int16
}
