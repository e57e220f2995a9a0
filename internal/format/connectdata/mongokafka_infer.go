package connectdata

import (
	"errors"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/jdk"
	"tailrace/internal/format/rawbson"
)

// rootName names the outermost struct, and is left out of the names inside it.
const rootName = "default"

// unknown is the schema of null and of the items of an empty array. It gives way to any other.
var unknown = &Schema{Type: String, Optional: true}

// inference is output.schema.infer.value at work on one document.
type inference struct {
	// budget counts down the bytes of names and the fields that are merged, either of which can be quadratic.
	budget int
}

func inferDocument(document bsoncore.Document) (*typing, error) {
	n := inference{maxPadded}
	schema := n.infer(rootName, rawbson.Document(document))
	if n.budget < 0 {
		return nil, errors.New("it has too many different fields for a schema to be inferred: add the largest array or map to TAILRACE_FIELDS_EXCLUDE")
	}
	schema.Optional = false
	return &typing{schema: schema}, nil
}

func (n *inference) infer(name string, value bsoncore.Value) *Schema {
	n.budget -= len(name)
	switch {
	case value.Type == bsoncore.TypeNull || n.budget < 0:
		return unknown
	case commonScalars[value.Type] != nil:
		return commonScalars[value.Type]
	case value.Type == bsoncore.TypeDecimal128:
		_, exponent, _ := bson.NewDecimal128(value.Decimal128()).BigInt() // what has none is refused when it is converted
		return Decimal(-exponent)
	case value.Type == bsoncore.TypeEmbeddedDocument:
		return n.inferStruct(name, value)
	case value.Type != bsoncore.TypeArray:
		return optionalString
	}
	items := unknown
	for _, item := range rawbson.Fields(value.Data) {
		if items = n.combine(items, n.infer(name, item)); items == optionalString {
			break
		}
	}
	return &Schema{Type: Array, Optional: true, Name: name, Items: items}
}

func (n *inference) inferStruct(name string, document bsoncore.Value) *Schema {
	fields := map[string]*Schema{}
	for field, value := range rawbson.Fields(document.Data) {
		inner := string(field)
		if name != rootName && inner != "_id" && rawbson.IsContainer(value) && n.budget >= 0 {
			inner = name + "_" + inner
		}
		fields[string(field)] = n.infer(inner, value)
	}
	return sortedStruct(name, fields)
}

// sortedStruct has _id first, and the other fields by their names.
func sortedStruct(name string, fields map[string]*Schema) *Schema {
	schema := &Schema{Type: Struct, Optional: true, Name: name}
	for _, field := range slices.SortedFunc(maps.Keys(fields), jdk.CompareStrings) {
		schema.Fields = append(schema.Fields, Field{field, fields[field]})
	}
	if at := schema.Index("_id"); at > 0 {
		id := schema.Fields[at]
		schema.Fields = slices.Insert(slices.Delete(schema.Fields, at, at+1), 0, id)
	}
	return schema
}

// combine returns a schema for the values of two others, which is a string's if they do not agree.
func (n *inference) combine(first, second *Schema) *Schema {
	switch {
	case first == unknown || first == nil:
		return second
	case second == unknown || n.budget < 0:
		return first
	case first.Type != second.Type || first.Type != Struct && first.Type != Array && (first.Name != second.Name || !slices.Equal(first.Parameters, second.Parameters)):
		return optionalString
	case first.Type == Array:
		return &Schema{Type: Array, Optional: true, Name: first.Name, Items: n.combine(first.Items, second.Items)}
	case first.Type != Struct:
		return first
	}
	n.budget -= 8 * (len(first.Fields) + len(second.Fields))
	fields := map[string]*Schema{}
	for _, field := range slices.Concat(first.Fields, second.Fields) {
		fields[field.Name] = n.combine(fields[field.Name], field.Schema)
	}
	return sortedStruct(first.Name, fields)
}
