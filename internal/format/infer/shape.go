package infer

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
)

// leaf is a column's type apart from the arrays around it. Stored schemas have these names.
type leaf string

const (
	boolean     leaf = "boolean"
	long        leaf = "long"
	double      leaf = "double"
	decimal     leaf = "decimal9"
	fineDecimal leaf = "decimal18"
	decimalText leaf = "decimalText"
	date        leaf = "date"
	text        leaf = "string"
	objectID    leaf = "objectId"
	uuid        leaf = "uuid"
	binary      leaf = "binary"
	document    leaf = "document"
	jsonText    leaf = "json"
)

// deepestArray is enough for GeoJSON's MultiPolygon.
const deepestArray = 4

// leaves has each leaf's type inside no array, inside one, and so on.
var leaves = map[leaf][]*schema.Type{
	boolean:     inArrays(schema.Type{Kind: schema.Boolean}),
	long:        inArrays(schema.Type{Kind: schema.Long}),
	double:      inArrays(schema.Type{Kind: schema.Double}),
	decimal:     inArrays(schema.Type{Kind: schema.Bytes, Logical: schema.Decimal, Precision: 38, Scale: 9}),
	fineDecimal: inArrays(schema.Type{Kind: schema.Bytes, Logical: schema.Decimal, Precision: 38, Scale: 18}),
	decimalText: inArrays(schema.Type{Kind: schema.String, Mode: schema.DecimalText}),
	date:        inArrays(schema.Type{Kind: schema.Long, Logical: schema.Millis}),
	text:        inArrays(schema.Type{Kind: schema.String}),
	objectID:    inArrays(schema.Type{Kind: schema.String, Mode: schema.ObjectID}),
	uuid:        inArrays(schema.Type{Kind: schema.String, Mode: schema.UUID}),
	binary:      inArrays(schema.Type{Kind: schema.Bytes}),
	document:    inArrays(schema.Type{Kind: schema.Record}),
	jsonText:    inArrays(*schema.JSONText),
}

func inArrays(t schema.Type) []*schema.Type {
	types := []*schema.Type{&t}
	for i := range deepestArray {
		types = append(types, &schema.Type{Kind: schema.Array, Items: types[i]})
	}
	return types
}

// candidates has the leaves that may hold a BSON type, best first.
var candidates = map[bsoncore.Type][]leaf{
	bsoncore.TypeBoolean: {boolean}, bsoncore.TypeInt32: {long}, bsoncore.TypeInt64: {long}, bsoncore.TypeDouble: {double},
	bsoncore.TypeDecimal128: {decimal, fineDecimal, decimalText}, bsoncore.TypeDateTime: {date}, bsoncore.TypeString: {text},
	bsoncore.TypeObjectID: {objectID}, bsoncore.TypeBinary: {uuid, binary}, bsoncore.TypeEmbeddedDocument: {document},
}

// shape is the type of a column. The zero value is that of a value which does not show its type, such as an empty array.
type shape struct {
	leaf   leaf
	arrays int
	// odd marks JSON text for a value, such as NaN, whose field is likely to have typed values too.
	odd bool
}

func (s shape) holds(value bsoncore.Value) bool { return typed.Holds(leaves[s.leaf][s.arrays], value) }

// shapeOf returns the column that a value would get by itself. It allocates nothing.
func shapeOf(value bsoncore.Value, flat bool) shape {
	if flat && value.Type == bsoncore.TypeArray {
		return shape{leaf: jsonText}
	}
	var found specimen
	found.look(value, 0)
	switch kind := found.value.Type; {
	case kind == 0:
		return shape{}
	case found.arrays > deepestArray, kind == bsoncore.TypeEmbeddedDocument && hasOnlyMapKeys(found.value.Data):
		return shape{leaf: jsonText}
	}
	for _, leaf := range candidates[found.value.Type] {
		if s := (shape{leaf: leaf, arrays: found.arrays}); s.holds(value) {
			return s
		}
	}
	kind := value.Type
	return shape{leaf: jsonText, odd: kind == bsoncore.TypeDouble || kind == bsoncore.TypeDateTime || kind == bsoncore.TypeUndefined}
}

// specimen is the item that says most about an array's type: the first that shows
// one or, after an integer, the first number of a wider type.
type specimen struct {
	value  bsoncore.Value
	arrays int // around it
}

// look reports whether the search goes on.
func (s *specimen) look(value bsoncore.Value, arrays int) bool {
	switch kind := value.Type; {
	case kind == bsoncore.TypeArray && arrays <= deepestArray:
		for _, item := range rawbson.Fields(value.Data) {
			if !s.look(item, arrays+1) {
				return false
			}
		}
		return true
	case kind == bsoncore.TypeNull, kind == bsoncore.TypeEmbeddedDocument && !typed.HasValues(value):
		return true
	default:
		*s = specimen{value, arrays}
		return kind == bsoncore.TypeInt32 || kind == bsoncore.TypeInt64
	}
}

// takesIn reports whether a column of one shape is also meant for the values of another.
func (s shape) takesIn(other shape) bool {
	return s.arrays == other.arrays &&
		(other.leaf == long && (s.leaf == double || s.leaf == decimal || s.leaf == fineDecimal) || other.leaf == decimal && s.leaf == fineDecimal)
}

// commonest returns the shape that serves most of some values, all of which show theirs.
func commonest(values []bsoncore.Value, flat bool) (best shape) {
	var shapes []shape
	counts := map[shape]int{}
	for _, value := range values {
		s := shapeOf(value, flat)
		if counts[s] == 0 {
			shapes = append(shapes, s)
		}
		counts[s]++
	}
	most := 0
	for _, s := range shapes {
		if slices.ContainsFunc(shapes, func(wider shape) bool { return wider.takesIn(s) }) {
			continue
		}
		count := counts[s]
		for _, narrower := range shapes {
			if s.takesIn(narrower) {
				count += counts[narrower]
			}
		}
		if count > most {
			best = s
			most = count
		}
	}
	return best
}

// keyLeaf returns the type of a key column: long if that holds all the values, and otherwise the commonest kind of text.
func keyLeaf(values []bsoncore.Value) leaf {
	if !slices.ContainsFunc(values, func(value bsoncore.Value) bool { return !(shape{leaf: long}).holds(value) }) {
		return long
	}
	best, most := text, 0
	for _, leaf := range []leaf{text, objectID, uuid} {
		count := 0
		for _, value := range values {
			if (shape{leaf: leaf}).holds(value) {
				count++
			}
		}
		if count > most {
			best = leaf
			most = count
		}
	}
	return best
}
