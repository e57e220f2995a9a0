package typed

import (
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/schema"
)

// The years 1 to 9999 in milliseconds, which are all that SQL's and Protobuf's timestamps have.
const (
	firstDate = -62135596800000
	lastDate  = 253402300799999
)

// Holds reports whether a reader of any encoding could get a value back from an
// inferred column. Numbers that are equal count as one value, whatever their types.
func Holds(t *schema.Type, value bsoncore.Value) bool {
	switch t.Kind {
	case schema.String:
		return holdsAsText(t.Mode, value)
	case schema.Boolean:
		return value.Type == bsoncore.TypeBoolean
	case schema.Long, schema.Int:
		return holdsAsInteger(t, value)
	case schema.Double, schema.Float:
		f, ok := exactDouble(t, value)
		return ok && f-f == 0 // JSON has no NaN or infinity
	case schema.Bytes, schema.Fixed:
		if t.Logical == schema.Decimal {
			_, ok := scaled(t, value)
			return ok
		}
		subtype, data, ok := value.BinaryOK()
		return ok && subtype == bson.TypeBinaryGeneric && (t.Kind == schema.Bytes || len(data) == t.Size)
	case schema.Array:
		return value.Type == bsoncore.TypeArray && holdsItems(t, value.Data)
	case schema.Map:
		return value.Type == bsoncore.TypeEmbeddedDocument && holdsItems(t, value.Data)
	case schema.Record:
		if t.Mode == schema.Whole {
			return t.Fields[0].Optional && value.Type == bsoncore.TypeNull || Holds(t.Fields[0].Type, value)
		}
		return value.Type == bsoncore.TypeEmbeddedDocument
	default: // someone has added it to an inferred schema, and writing will tell
		return true
	}
}

func holdsAsText(mode schema.Mode, value bsoncore.Value) bool {
	switch mode {
	case schema.JSON, schema.Text:
		return true
	case schema.ObjectID:
		return value.Type == bsoncore.TypeObjectID
	case schema.UUID:
		return isUUID(value)
	case schema.DecimalText:
		return value.Type == bsoncore.TypeDecimal128
	default:
		return value.Type == bsoncore.TypeString
	}
}

func holdsAsInteger(t *schema.Type, value bsoncore.Value) bool {
	_, ok := integer(t, value)
	switch value.Type {
	case bsoncore.TypeDateTime:
		return ok && value.DateTime() >= firstDate && value.DateTime() <= lastDate
	case bsoncore.TypeTimestamp:
		return false
	case bsoncore.TypeDouble:
		ok = ok && (value.Double() != 0 || !math.Signbit(value.Double()))
	default:
	}
	return ok && t.Logical == ""
}

func holdsItems(t *schema.Type, container []byte) bool {
	certain := certainType(t.Items)
	for at := 4; at < len(container)-1; {
		kind, start := bsoncore.Type(container[at]), valueStart(container, at)
		if at = valueEnd(container, kind, start); at == malformed {
			return false
		}
		item := bsoncore.Value{Type: kind, Data: container[start:at]}
		if item.Type != certain && !Holds(t.Items, item) && (!t.OptionalItems || item.Type != bsoncore.TypeNull) {
			return false
		}
	}
	return true
}

// certainType returns a BSON type all of whose values a type holds, or 0.
func certainType(t *schema.Type) bsoncore.Type {
	switch {
	case t.Kind == schema.String && t.Mode == "":
		return bsoncore.TypeString
	case t.Kind == schema.String && t.Mode == schema.ObjectID:
		return bsoncore.TypeObjectID
	case t.Kind == schema.Boolean:
		return bsoncore.TypeBoolean
	case (t.Kind == schema.Long || t.Kind == schema.Int) && t.Logical == "":
		return bsoncore.TypeInt32
	case t.Kind == schema.Record && t.Mode == schema.Columns:
		return bsoncore.TypeEmbeddedDocument
	}
	return 0
}

// usualType returns the BSON type for which a type is meant, or 0.
func usualType(t *schema.Type) bsoncore.Type {
	switch {
	case t.Logical == schema.Millis:
		return bsoncore.TypeDateTime
	case t.Logical == schema.Decimal:
		return bsoncore.TypeDecimal128
	case t.Kind == schema.Double:
		return bsoncore.TypeDouble
	case t.Kind == schema.Array:
		return bsoncore.TypeArray
	case t.Kind == schema.Record && t.Mode != schema.Whole:
		return bsoncore.TypeEmbeddedDocument
	}
	return certainType(t)
}

func isUUID(value bsoncore.Value) bool {
	subtype, data, _ := value.BinaryOK()
	return subtype == bson.TypeBinaryUUID && len(data) == 16
}
