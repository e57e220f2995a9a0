package avro

import (
	"maps"
	"math/big"
	"reflect"
	"slices"

	avrolib "github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
)

// encodeDefault returns a field's default or, failing that, its null.
func encodeDefault(f *avrolib.Field) ([]byte, error) {
	held, prefix := f.Type(), []byte{}
	if union, ok := held.(*avrolib.UnionSchema); ok {
		if _, null := union.Types().Get(string(avrolib.Null)); !f.HasDefault() && null >= 0 {
			return wire.AvroBranch(null), nil
		}
		held = union.Types()[0]
		prefix = wire.AvroBranch(0) // a default is of the first branch
	}
	switch {
	case held.Type() == avrolib.Null:
		return prefix, nil
	case !f.HasDefault():
		return nil, nil
	}
	encoded, err := avrolib.Marshal(held, f.Default())
	return append(prefix, encoded...), err
}

// asBSON returns the value that other encodings write for a default, which is as the library gives it.
func asBSON(t *schema.Type, given any) bsoncore.Value {
	kind, data, _ := bson.MarshalValue(natural(t, given))
	return bsoncore.Value{Type: bsoncore.Type(kind), Data: data}
}

// natural returns what a document would have, if its record were to have a default's value.
func natural(t *schema.Type, given any) any {
	if t.Kind == schema.Union {
		t = t.Branches[0]
	}
	switch value := given.(type) {
	case nil:
		return bson.Null{}
	case string:
		var wrapped struct{ V bson.RawValue }
		if t.Mode == schema.JSON && bson.UnmarshalExtJSON([]byte(`{"v":`+value+`}`), false, &wrapped) == nil {
			return wrapped.V
		}
	case []any:
		items := bson.A{}
		for _, item := range value {
			items = append(items, natural(t.Items, item))
		}
		return items
	case map[string]any:
		return naturalDocument(t, value)
	}
	if t.Kind != schema.Bytes && t.Kind != schema.Fixed {
		return given
	}
	from := reflect.ValueOf(given) // a slice of bytes, or an array
	data := make([]byte, from.Len())
	reflect.Copy(reflect.ValueOf(data), from)
	if t.Logical != schema.Decimal {
		return data
	}
	unscaled := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	decimal, _ := bson.ParseDecimal128FromBigInt(unscaled, -t.Scale)
	return decimal
}

func naturalDocument(t *schema.Type, given map[string]any) bson.D {
	document := bson.D{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if t.Kind == schema.Map {
			document = append(document, bson.E{Key: name, Value: natural(t.Items, given[name])})
		} else if at := slices.IndexFunc(t.Fields, func(f schema.Field) bool { return f.Name == name && len(f.Path) == 1 }); at >= 0 {
			document = append(document, bson.E{Key: t.Fields[at].Path[0], Value: natural(t.Fields[at].Type, given[name])})
		}
	}
	return document
}
