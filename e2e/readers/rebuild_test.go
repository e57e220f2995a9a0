package readers

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// values returns what a table must keep of a BSON value. Equal numbers are one value, a null
// field is a missing one, and fields have no order.
func values(value bson.RawValue) any {
	switch value.Type {
	case bson.TypeEmbeddedDocument:
		fields := map[string]any{}
		elements, _ := value.Document().Elements()
		for _, element := range elements {
			if element.Value().Type != bson.TypeNull {
				fields[element.Key()] = values(element.Value())
			}
		}
		return fields
	case bson.TypeArray:
		items := []any{}
		all, _ := value.Array().Values()
		for _, item := range all {
			items = append(items, values(item))
		}
		return items
	case bson.TypeInt32, bson.TypeInt64:
		return number(new(big.Rat).SetInt64(value.AsInt64()))
	case bson.TypeDouble:
		if f := value.Double(); f-f == 0 && (f != 0 || !math.Signbit(f)) {
			return number(new(big.Rat).SetFloat64(f))
		}
	case bson.TypeDecimal128:
		if exact, ok := new(big.Rat).SetString(value.Decimal128().String()); ok {
			return number(exact)
		}
	default:
	}
	return value.Type.String() + " " + value.String()
}

func number(exact *big.Rat) string { return "number " + exact.RatString() }

func valuesOf(t failer, value any) any {
	kind, data, err := bson.MarshalValue(value)
	check(t, err)
	return values(bson.RawValue{Type: kind, Value: data})
}

func valuesOfJSON(t failer, text string) any {
	var document bson.Raw
	check(t, bson.UnmarshalExtJSON([]byte(`{"v":`+text+`}`), false, &document))
	return values(document.Lookup("v"))
}

// rebuild returns the values of the document that a record stands for. It knows only what
// the manual says of the Avro schema's properties.
func rebuild(t failer, schema *avro.RecordSchema, record map[string]any) map[string]any {
	document := map[string]any{}
	var id any
	for _, field := range schema.Fields() {
		column, present := record[field.Name()]
		role, _ := field.Prop("tailrace").(string)
		switch path := pathOf(field); {
		case !present || role == "metadata":
		case role == "key":
			id = column
		case role == "fallback" && column == "null": // only an _id is kept when it is null
			id = nil
		case role == "extra":
			for name, value := range valuesOfJSON(t, column.(string)).(map[string]any) {
				put(t, document, append(path, name), value)
			}
			within(t, document, path)
			if fields := map[string]json.RawMessage{}; len(path) == 0 && json.Unmarshal([]byte(column.(string)), &fields) == nil && fields["_id"] != nil {
				id = nil // it is null
			}
		default:
			put(t, document, path, rebuildValue(t, held(field.Type()), column))
		}
	}
	text, _ := id.(string)
	if id != nil && document["_id"] == nil && !strings.HasPrefix(text, `{"_id":`) {
		document["_id"] = rebuildValue(t, schema.Fields()[0].Type(), id)
	}
	return document
}

func pathOf(field *avro.Field) (path []string) {
	switch given := field.Prop("tailrace.field").(type) {
	case string:
		return []string{given}
	case []any:
		for _, name := range given {
			path = append(path, name.(string))
		}
		return path
	}
	return []string{field.Name()}
}

func within(t failer, document map[string]any, path []string) map[string]any {
	for _, name := range path {
		if document[name] == nil {
			document[name] = map[string]any{}
		}
		inner, ok := document[name].(map[string]any)
		if !ok {
			t.Fatalf("%q is in two columns", path)
		}
		document = inner
	}
	return document
}

func put(t failer, document map[string]any, path []string, value any) {
	document = within(t, document, path[:len(path)-1])
	if document[path[len(path)-1]] != nil {
		t.Fatalf("%q is in two columns", path)
	}
	document[path[len(path)-1]] = value
}

func rebuildValue(t failer, schema avro.Schema, column any) any {
	switch value := column.(type) {
	case map[string]any:
		return rebuild(t, schema.(*avro.RecordSchema), value)
	case []any:
		items := []any{}
		for _, item := range value {
			items = append(items, rebuildValue(t, held(schema.(*avro.ArraySchema).Items()), item))
		}
		return items
	case *big.Rat:
		return number(value)
	case time.Time:
		if value.Year() < 1 || value.Year() > 9999 {
			t.Fatalf("no SQL engine has the timestamp %s", value)
		}
		return valuesOf(t, bson.DateTime(value.UnixMilli()))
	case string:
		return rebuildText(t, fmt.Sprint(schema.(avro.PropertySchema).Prop("tailrace")), value)
	}
	return valuesOf(t, column)
}

func rebuildText(t failer, mode, text string) any {
	switch mode {
	case "json":
		return valuesOfJSON(t, text)
	case "objectId":
		return valuesOfJSON(t, `{"$oid":"`+text+`"}`)
	case "decimal":
		return valuesOfJSON(t, `{"$numberDecimal":"`+text+`"}`)
	case "uuid":
		data, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		check(t, err)
		return valuesOf(t, bson.Binary{Subtype: bson.TypeBinaryUUID, Data: data})
	}
	return valuesOf(t, text)
}
