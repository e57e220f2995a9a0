// Package bsontest makes BSON for tests: random values of every type, leaning
// to the edges, and fixed documents from Extended JSON.
package bsontest

import (
	"math"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"
)

// Parse returns the document that Extended JSON spells, and panics on a typo.
func Parse(text string) bsoncore.Document {
	var document bson.Raw
	if err := bson.UnmarshalExtJSON([]byte(text), false, &document); err != nil {
		panic(text + ": " + err.Error())
	}
	return bsoncore.Document(document)
}

// Text makes valid UTF-8 that is rich in characters that need escapes.
func Text() *rapid.Generator[string] {
	return rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("abcdefgh \"\\\n\x00\x1f\x7f!#[]é日😀"))))
}

// Documents makes documents nested up to depth levels, with distinct names that
// a server accepts.
func Documents(depth int) *rapid.Generator[bsoncore.Document] {
	names := rapid.Map(Text(), func(name string) string { return "f" + strings.ReplaceAll(name, "\x00", "") })
	return rapid.Custom(func(t *rapid.T) bsoncore.Document {
		builder := bsoncore.NewDocumentBuilder()
		for _, name := range rapid.SliceOfNDistinct(names, 0, 6, rapid.ID).Draw(t, "names") {
			builder.AppendValue(name, Values(depth).Draw(t, "value"))
		}
		return builder.Build()
	})
}

// Values makes values of every type, nested up to depth levels.
func Values(depth int) *rapid.Generator[bsoncore.Value] {
	if depth == 0 {
		return scalars
	}
	return rapid.OneOf(scalars, scalars, rapid.Custom(func(t *rapid.T) bsoncore.Value {
		if rapid.Bool().Draw(t, "document") {
			return bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: Documents(depth-1).Draw(t, "fields")}
		}
		items := rapid.SliceOfN(Values(depth-1), 0, 4).Draw(t, "items")
		return bsoncore.Value{Type: bsoncore.TypeArray, Data: bsoncore.BuildArray(nil, items...)}
	}))
}

func of[T any](kind bsoncore.Type, from *rapid.Generator[T], build func([]byte, T) []byte) *rapid.Generator[bsoncore.Value] {
	return rapid.Map(from, func(v T) bsoncore.Value { return bsoncore.Value{Type: kind, Data: build(nil, v)} })
}

var (
	doubles = rapid.OneOf(
		rapid.Float64(),
		rapid.Map(rapid.Uint64(), math.Float64frombits),
		rapid.Map(rapid.Int64(), func(cents int64) float64 { return float64(cents) / 100 }),
		rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1e7, 1e15, 1e-3, 1e-4}),
	)
	decimals = rapid.Custom(func(t *rapid.T) bson.Decimal128 {
		digits := rapid.StringMatching(`-?[0-9]{1,34}`).Draw(t, "digits")
		d, _ := bson.ParseDecimal128(digits + "E" + strconv.Itoa(rapid.IntRange(-6000, 6000).Draw(t, "exponent")))
		return d
	})
	scalars = rapid.OneOf(
		of(bsoncore.TypeString, Text(), bsoncore.AppendString),
		of(bsoncore.TypeDouble, doubles, bsoncore.AppendDouble),
		of(bsoncore.TypeInt32, rapid.Int32(), bsoncore.AppendInt32),
		of(bsoncore.TypeInt64, rapid.Int64(), bsoncore.AppendInt64),
		of(bsoncore.TypeDateTime, rapid.OneOf(rapid.Int64(), rapid.Int64Range(-1e14, 3e14)), bsoncore.AppendDateTime),
		of(bsoncore.TypeBoolean, rapid.Bool(), bsoncore.AppendBoolean),
		of(bsoncore.TypeSymbol, Text(), bsoncore.AppendSymbol),
		of(bsoncore.TypeJavaScript, Text(), bsoncore.AppendJavaScript),
		of(bsoncore.TypeTimestamp, rapid.Uint64Min(1), func(dst []byte, both uint64) []byte {
			return bsoncore.AppendTimestamp(dst, uint32(both>>32), uint32(both))
		}),
		of(bsoncore.TypeDecimal128, decimals, func(dst []byte, d bson.Decimal128) []byte {
			high, low := d.GetBytes()
			return bsoncore.AppendDecimal128(dst, high, low)
		}),
		of(bsoncore.TypeObjectID, rapid.SliceOfN(rapid.Byte(), 12, 12), func(_, id []byte) []byte { return id }),
		of(bsoncore.TypeBinary, rapid.SliceOf(rapid.Byte()), func(dst, data []byte) []byte {
			return bsoncore.AppendBinary(dst, []byte{0, 0x8a}[len(data)%2], data)
		}),
		of(bsoncore.TypeBinary, rapid.SliceOfN(rapid.Byte(), 16, 16), func(dst, id []byte) []byte {
			return bsoncore.AppendBinary(dst, bson.TypeBinaryUUID, id)
		}),
		of(bsoncore.TypeRegex, Text(), func(dst []byte, pattern string) []byte {
			return bsoncore.AppendRegex(dst, strings.ReplaceAll(pattern, "\x00", ""), "im")
		}),
		rapid.SampledFrom([]bsoncore.Value{{Type: bsoncore.TypeNull}, {Type: bsoncore.TypeMinKey}, {Type: bsoncore.TypeMaxKey}}),
	)
)
