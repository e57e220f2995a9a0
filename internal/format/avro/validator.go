package avro

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/fields"
	"tailrace/internal/format/rawbson"
)

const (
	nullType   = `"null"`
	stringType = `"string"`
)

// scalars maps the type names of $jsonSchema to Avro. Any other becomes JSON text.
var scalars = map[string][]string{
	"null": {nullType}, "string": {stringType}, "objectId": {stringType}, "decimal": {stringType},
	"bool": {`"boolean"`}, "boolean": {`"boolean"`}, "int": {`"int"`}, "long": {`"long"`}, "double": {`"double"`},
	"number": {`"long"`, `"double"`, stringType}, "binData": {`"bytes"`}, "date": {millis},
}

func fromValidator(subject Subject) (string, error) {
	schema, ok := bsoncore.Document(subject.Options).Lookup("validator", "$jsonSchema").DocumentOK()
	if !ok || !hasProperties(schema) {
		return "", errors.New("TAILRACE_AVRO_SCHEMA is validator, and the collection has no $jsonSchema with properties: add one with collMod, or name a schema file")
	}
	t := translator{filter: subject.Filter, settings: subject.Fields}
	var scope fields.Scope
	if t.filter != nil {
		scope = t.filter.Top()
	}
	var leading []avroField
	if schema.Lookup("properties", "_id").Type == 0 {
		leading = []avroField{{Name: "_id", Type: json.RawMessage(bareText)}}
	}
	return t.record(schema, legalName(subject.Namespace.Database)+"."+legalName(subject.Namespace.Collection), scope, leading), nil
}

func hasProperties(schema bsoncore.Document) bool {
	return len(rawbson.Contents(schema.Lookup("properties"))) > bsoncore.EmptyDocumentLength
}

// translator describes documents as they are after the field filter.
type translator struct {
	filter   *fields.Filter
	settings fields.Settings
	prefix   string // of the paths in the document at hand
}

type avroField struct {
	Name     string          `json:"name"`
	Type     json.RawMessage `json:"type"`
	Default  json.RawMessage `json:"default,omitempty"`
	Original string          `json:"tailrace.field,omitempty"`
}

func (t translator) record(schema bsoncore.Document, name string, scope fields.Scope, all []avroField) string {
	required := texts(schema.Lookup("required"))
	for property, value := range rawbson.Fields(rawbson.Contents(schema.Lookup("properties"))) {
		verdict := fields.Verdict{Name: property}
		if t.filter != nil {
			verdict = t.filter.Judge(scope, property)
		}
		path := t.prefix + string(property)
		included := t.settings.Includes(path)
		if verdict.Action == fields.Exclude || len(included) == 0 {
			continue
		}
		field := newField(string(verdict.Name), all)
		inner := t
		inner.prefix = path + "."
		branches := inner.branches(rawbson.Contents(value), name+"."+field.Name, verdict.Inside)
		if verdict.Action == fields.Mask {
			branches = []string{nullType, stringType}
		}
		inPart := included[0] != path // and so null where it is no document
		if inPart || field.Name != "_id" && !slices.Contains(required, string(property)) {
			branches = append([]string{nullType}, branches...)
			field.Default = json.RawMessage("null")
		}
		field.Type = json.RawMessage(union(branches))
		all = append(all, field)
	}
	list, _ := json.Marshal(append([]avroField{}, all...))
	return fmt.Sprintf(`{"type":"record","name":"%s.Value","fields":%s}`, name, list)
}

func newField(original string, earlier []avroField) avroField {
	field := avroField{Name: legalName(original)}
	for slices.ContainsFunc(earlier, func(f avroField) bool { return f.Name == field.Name }) {
		field.Name += "_"
	}
	if field.Name != original {
		field.Original = original
	}
	return field
}

// branches returns the Avro types that hold every value that schema allows.
func (t translator) branches(schema bsoncore.Document, name string, scope fields.Scope) (all []string) {
	kinds := slices.Concat(texts(schema.Lookup("bsonType")), texts(schema.Lookup("type")))
	for _, kind := range kinds {
		items, hasItems := schema.Lookup("items").DocumentOK()
		switch {
		case kind == "object" && hasProperties(schema):
			all = append(all, t.record(schema, name, scope, nil))
		case kind == "array" && hasItems:
			all = append(all, `{"type":"array","items":`+union(t.branches(items, name+".item", scope))+`}`)
		case scalars[kind] != nil:
			all = append(all, scalars[kind]...)
		default:
			return []string{jsonText}
		}
	}
	// A union holds each type once, and a timestamp is a long.
	if len(all) == 0 || slices.Contains(all, millis) && slices.Contains(all, `"long"`) {
		return []string{jsonText}
	}
	return all
}

func union(branches []string) string {
	var distinct []string
	for _, branch := range branches {
		if !slices.Contains(distinct, branch) {
			distinct = append(distinct, branch)
		}
	}
	if len(distinct) == 1 {
		return distinct[0]
	}
	return "[" + strings.Join(distinct, ",") + "]"
}

// texts reads a string or an array of strings.
func texts(value bsoncore.Value) (all []string) {
	if text, ok := value.StringValueOK(); ok {
		return []string{text}
	}
	for _, item := range rawbson.Fields(rawbson.Contents(value)) {
		all = append(all, texts(item)...)
	}
	return all
}

var illegalInName = regexp.MustCompile(`[^A-Za-z0-9_]`)

func legalName(name string) string {
	if name == "" || name[0] >= '0' && name[0] <= '9' {
		name = "_" + name
	}
	return illegalInName.ReplaceAllString(name, "_")
}
