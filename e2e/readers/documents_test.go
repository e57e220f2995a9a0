package readers

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/extjson/bsontest"
)

// names are few, so that the documents of one sequence disagree about their types.
var names = rapid.OneOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{
	"a", "A", "a_b", "aB", "a-b", "a.b", "a__string", "a__json", "a_2", "_extra", "_empty", "_op", "_ID", "id", "", "$x", "2fa", "größe", "名前",
	"value", "Value", "message", "google", "7", "2027-01-02", "596e275826f08b2730779e1f", strings.Repeat("long", 20), strings.Repeat("long", 20) + "er",
}))

// spelled returns a generator of some values in Extended JSON.
func spelled(texts ...string) *rapid.Generator[bsoncore.Value] {
	return rapid.Map(rapid.SampledFrom(texts), func(text string) bsoncore.Value { return bsontest.Parse(`{"v":` + text + `}`).Lookup("v") })
}

func decimals(texts ...string) *rapid.Generator[bsoncore.Value] {
	for i, text := range texts {
		texts[i] = `{"$numberDecimal":"` + text + `"}`
	}
	return spelled(texts...)
}

// families have values that share a column, and those just beyond it.
var families = []*rapid.Generator[bsoncore.Value]{
	spelled(`0`, `-1`, `7`, `2.0`, `2.5`, `-0.0`, `9007199254740993`, `9223372036854775807`, `-9223372036854775808`, `1e300`, `{"$numberDouble":"Infinity"}`),
	decimals("0", "-0.00", "1.50", "-1.28", "1E-9", "-1E-10", "1E-18", "1E-19", "0E+6000", "1000E-12", "9999999999999999999999999.999999999",
		"-99999999999999999999999999999", "1E+29", "18446744073709551616", "NaN", "-Infinity"),
	spelled(`{"$date":"2027-01-02T03:04:05.678Z"}`, `{"$date":{"$numberLong":"0"}}`, `{"$date":{"$numberLong":"-1"}}`, `{"$date":{"$numberLong":"-62135596800000"}}`,
		`{"$date":{"$numberLong":"-62135596800001"}}`, `{"$date":{"$numberLong":"253402300799999"}}`, `{"$date":{"$numberLong":"253402300800000"}}`),
	spelled(`""`, `"a"`, `"seven 7"`, `"eight 88"`, `"ends in é"`, `"`+strings.Repeat("x", 63)+`"`, `"`+strings.Repeat("x", 64)+`"`, `"`+strings.Repeat("x", 200)+`"`,
		`"596e275826f08b2730779e1f"`, `"{\"_id\":7}"`),
	spelled(`{"$oid":"596e275826f08b2730779e1f"}`, `{"$oid":"650000000000000000000001"}`),
	spelled(`{"$uuid":"3b241101-e2bb-4255-8caf-4136c566a962"}`, `{"$binary":{"base64":"","subType":"00"}}`, `{"$binary":{"base64":"AAH+","subType":"00"}}`),
	spelled(`true`, `false`, `null`, `[]`, `{}`, `[[]]`, `[null]`, `[{}]`, `{"a":null}`, `{"$undefined":true}`, `{"$dbPointer":{"$ref":"c","$id":{"$oid":"650000000000000000000001"}}}`),
	bsontest.Values(0),
}

func drawValue(t *rapid.T, depth int) bsoncore.Value {
	kind := rapid.IntRange(0, len(families)+3).Draw(t, "kind")
	if rapid.IntRange(0, 3).Draw(t, "in arrays") == 3 {
		return drawArray(t, kind, depth, rapid.SampledFrom([]int{1, 1, 1, 2, 5}).Draw(t, "arrays"))
	}
	return drawArray(t, kind, depth, 0)
}

// drawArray draws a value of one kind inside some arrays.
func drawArray(t *rapid.T, kind, depth, arrays int) bsoncore.Value {
	switch {
	case arrays > 0:
		var items []bsoncore.Value
		for range rapid.IntRange(0, 2).Draw(t, "items") {
			items = append(items, drawArray(t, kind, depth, arrays-1))
		}
		if len(items) > 0 && items[0].IsNumber() && rapid.IntRange(0, 9).Draw(t, "repeated") == 9 {
			items = slices.Repeat(items, 70) // whose count and length take two bytes
		}
		return bsoncore.Value{Type: bsoncore.TypeArray, Data: bsoncore.BuildArray(nil, items...)}
	case kind < len(families) || depth == 0:
		return families[kind%len(families)].Draw(t, "value")
	}
	return bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: drawFields(t, bsoncore.NewDocumentBuilder(), depth-1)}
}

func drawFields(t *rapid.T, document *bsoncore.DocumentBuilder, depth int) bsoncore.Document {
	for _, name := range rapid.SliceOfNDistinct(names, 0, 4, rapid.ID).Draw(t, "names") {
		document.AppendValue(name, drawValue(t, depth))
	}
	return document.Build()
}

var documents = rapid.Custom(func(t *rapid.T) bsoncore.Document {
	id := drawArray(t, rapid.IntRange(0, len(families)).Draw(t, "kind of _id"), 1, 0)
	return drawFields(t, bsoncore.NewDocumentBuilder().AppendValue("_id", id), 2)
})
