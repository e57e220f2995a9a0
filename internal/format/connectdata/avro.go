package connectdata

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// ParseAvro reads an Avro record as MongoDB's connector does. Unlike Avro's
// libraries it takes any name, since a field may be a dotted path.
func ParseAvro(text string) (*Schema, error) {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not an Avro schema: %w", err)
	}
	parser := avroParser{records: map[string]*Schema{}}
	schema, err := parser.parse(json.RawMessage(strings.TrimSpace(text)), "")
	switch {
	case err != nil:
		return nil, err
	case schema.Type != Struct || schema.Optional:
		return nil, errors.New("the outermost type must be a record")
	}
	parts := 0
	if schema.has(func(*Schema) bool { parts++; return parts > mostAvroParts }) { // records that each use the last twice
		return nil, fmt.Errorf("it has more than %d fields in all", mostAvroParts)
	}
	return schema, nil
}

const mostAvroParts = 100_000

var avroTypes = map[string]Type{"string": String, "bytes": Bytes, "int": Int32, "long": Int64, "float": Float32, "double": Float64, "boolean": Boolean}

type avroParser struct {
	records map[string]*Schema // by full name; nil for one whose fields are being read
}

type avroObject struct {
	Type, Items, Values json.RawMessage
	Name                string
	Namespace           *string
	Fields              []avroField
}

type avroField struct {
	Name          string
	Type, Default json.RawMessage
}

func (p avroParser) parse(text json.RawMessage, namespace string) (*Schema, error) {
	var name string
	var union []json.RawMessage
	var object avroObject
	switch {
	case json.Unmarshal(text, &name) == nil:
		return p.named(name, namespace)
	case json.Unmarshal(text, &union) == nil:
		return p.optional(union, namespace)
	case json.Unmarshal(text, &object) != nil || json.Unmarshal(object.Type, &name) != nil:
		return nil, errors.New("a type is missing or malformed")
	case name == "record" || name == "error":
		return p.record(object, namespace)
	case name == "array":
		items, err := p.parse(object.Items, namespace)
		return &Schema{Type: Array, Items: items}, err
	case name == "map":
		values, err := p.parse(object.Values, namespace)
		return &Schema{Type: Map, Items: values}, err
	}
	return p.named(name, namespace) // the connector ignores logicalType
}

func (p avroParser) named(name, namespace string) (*Schema, error) {
	if of, found := avroTypes[name]; found {
		return &Schema{Type: of}, nil
	}
	for _, full := range []string{fullName(name, namespace), name} {
		if record, found := p.records[full]; record != nil {
			return record, nil
		} else if found {
			return nil, fmt.Errorf("the record %s holds itself, which is not reproduced", full)
		}
	}
	return nil, fmt.Errorf("%q is not a type that the connector takes: those are record, array, map, string, bytes, int, long, float, double and boolean", name)
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (p avroParser) optional(union []json.RawMessage, namespace string) (*Schema, error) {
	others := slices.DeleteFunc(slices.Clone(union), func(branch json.RawMessage) bool {
		var object struct{ Type string }
		return string(branch) == `"null"` || json.Unmarshal(branch, &object) == nil && object.Type == "null"
	})
	if len(union) != 2 || len(others) != 1 {
		return nil, errors.New("a union must be of null and one other type")
	}
	schema, err := p.parse(others[0], namespace)
	if err != nil {
		return nil, err
	}
	optional := *schema
	optional.Optional = true
	return &optional, nil
}

func (p avroParser) record(object avroObject, namespace string) (*Schema, error) {
	if object.Namespace != nil {
		namespace = *object.Namespace
	}
	schema := &Schema{Type: Struct, Name: fullName(object.Name, namespace)}
	if _, taken := p.records[schema.Name]; taken || object.Name == "" || object.Fields == nil {
		return nil, fmt.Errorf("the record %q needs fields, and a name of its own", schema.Name)
	}
	p.records[schema.Name] = nil
	namespace = schema.Name[:max(0, strings.LastIndex(schema.Name, "."))]
	for _, field := range object.Fields {
		inner, err := p.parse(field.Type, namespace)
		if err == nil && field.Default != nil && !inner.Optional && inner.Type != Struct { // the connector drops a union's default, and cannot use a record's
			inner, err = withDefault(*inner, field.Default)
		}
		if field.Name == "" || strings.Contains(field.Name, "\x00") || schema.Index(field.Name) >= 0 {
			err = errors.New("its name is missing, malformed or repeated")
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", field.Name, err)
		}
		schema.Fields = append(schema.Fields, Field{field.Name, inner})
	}
	p.records[schema.Name] = schema
	return schema, nil
}

func withDefault(schema Schema, text json.RawMessage) (*Schema, error) {
	var holder bson.Raw
	if bson.UnmarshalExtJSON(slices.Concat([]byte(`{"v":`), text, []byte("}")), false, &holder) != nil || !takesDefault(&schema, Lookup(bsoncore.Document(holder), "v")) {
		return nil, fmt.Errorf("its default is not one that the connector takes for the type %s", schema.Type)
	}
	typed, err := MongoKafkaTyping{Schema: &Schema{Type: Struct, Fields: []Field{{"v", &schema}}}}.Value(new(Scratch), bsoncore.Document(holder))
	if err != nil {
		return nil, fmt.Errorf("its default: %w", err)
	}
	result := schema
	result.Default = typed.Field("v").BSON
	return &result, nil
}

// takesDefault holds a default to the JSON of its type. The connector fails on one for an array or a map.
func takesDefault(schema *Schema, value bsoncore.Value) bool {
	if schema.Type != String && schema.Type != Bytes {
		return schema.Items == nil && (value.IsNumber() || value.Type == bsoncore.TypeBoolean)
	}
	text, isText := value.StringValueOK()
	return isText && (schema.Type == String || !strings.ContainsFunc(text, func(r rune) bool { return r > 0x7f }))
}
