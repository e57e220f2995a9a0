//go:build e2e

package e2e

import (
	"math"
	"math/rand/v2"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// typedDocuments returns documents with one set of fields, whose values are those on which Java and Go are likeliest to differ.
func typedDocuments() (all []bson.D) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"Zoë 😀", `say "a\b"`, "", "TRUE", "line\nbreak"}
	ratios := []float64{1.5, -0.9, math.NaN(), math.Inf(-1), 1e7, 3e9, -1e300, 1e-4, 70000.7, 1e-45, math.Copysign(0, -1), 0.1}
	times := []int64{1_700_000_000_123, 0, -1, 86_400_000, -62_135_596_800_000, -62_300_000_000_000, -12_219_292_800_001, 253_402_300_800_000, 1_735_516_800_000, 951_825_600_000}
	numerals := []string{"12", "-7", "+3", "1.5", " 2 ", "1e3", "40000", "0x1p3", "7d", "NaN", "1_0", "007"}
	whens := []string{"2023-11-14T22:13:20.123Z", "2023-14-35T25:61:00.123456+02", "1500-02-29T00:00:00.5-0830", "2023-11-14", "23-1-4T 2:3:4.5Z and more", "9999-12-31T23:59:59.999Z"}
	prices := []string{"12.30", "-1E+3", "0.000000123", "-128", "9999999999999999999999.5", "0"}
	for i := range 24 {
		price, _ := bson.ParseDecimal128(prices[i%len(prices)])
		at := random.Int64N(4e12)
		if i < len(times) {
			at = times[i]
		}
		document := bson.D{
			{Key: "_id", Value: i}, {Key: "kind", Value: "order"}, {Key: "name", Value: names[i%len(names)]},
			{Key: "count", Value: random.Int32() >> random.IntN(32)}, {Key: "big", Value: int64(random.Uint64()) >> (4 + random.IntN(40))},
			{Key: "ratio", Value: ratios[i%len(ratios)]}, {Key: "ok", Value: i%2 == 0}, {Key: "at", Value: bson.DateTime(at)},
			{Key: "numeral", Value: numerals[i%len(numerals)]}, {Key: "when", Value: whens[i%len(whens)]}, {Key: "price", Value: price},
			{Key: "blob", Value: []byte{0, 255, byte(i)}}, {Key: "note", Value: []any{nil, "text", " "}[i%3]}, {Key: "tags", Value: names[:i%3]},
			{Key: "home", Value: bson.D{{Key: "city", Value: "Oslo"}, {Key: "geo", Value: bson.D{{Key: "lat", Value: random.Float64()}}}, {Key: "none", Value: bson.D{}}}},
			{Key: "lines", Value: bson.A{bson.D{{Key: "sku", Value: "a"}, {Key: "of", Value: bson.A{1, 2}}}, bson.D{{Key: "n", Value: i}, {Key: "sku", Value: "b"}, {Key: "e", Value: bson.D{}}}}},
			{Key: "1st-é", Value: bson.NewObjectID()},
		}
		all = append(all, document)
	}
	return all
}
