package readers

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"tailrace/internal/format"
	"tailrace/internal/format/confluent"
)

// scalarKinds each give values of one Connect type.
var scalarKinds = []*rapid.Generator[any]{
	rapid.Bool().AsAny(), rapid.Int32().AsAny(), rapid.Int64().AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny(),
	rapid.SliceOfN(rapid.Byte(), 1, 200).AsAny(),
	rapid.Map(rapid.Int64Range(-1e12, 1e12), func(ms int64) any { return time.UnixMilli(ms) }),
	rapid.Map(rapid.Int64(), func(cents int64) any {
		d, _ := bson.ParseDecimal128FromBigInt(big.NewInt(cents), -2)
		return d
	}),
}

// drawDocuments returns a generator of documents that have one shape, but for the fields that they lack.
func drawDocuments(t *rapid.T, depth int) *rapid.Generator[any] {
	kinds := make([]*rapid.Generator[any], rapid.IntRange(1, 4).Draw(t, "fields"))
	for i := range kinds {
		kinds[i] = rapid.SampledFrom(scalarKinds).Draw(t, "kind")
		if depth > 0 && rapid.Bool().Draw(t, "nested") {
			kinds[i] = drawDocuments(t, depth-1)
		}
		if rapid.Bool().Draw(t, "array") {
			kinds[i] = rapid.SliceOfN(kinds[i], 0, 3).AsAny()
		}
	}
	return rapid.Custom(func(t *rapid.T) any {
		document := map[string]any{}
		for i, kind := range kinds {
			if rapid.IntRange(0, 5).Draw(t, "present") < 5 {
				document[fmt.Sprint("f", i)] = kind.Draw(t, "value")
			}
		}
		return document
	})
}

// contents spells a document or a decoded record. No field that is an empty array is shown, nor, without zeros, one that proto3 leaves out.
func contents(value any, zeros bool) string {
	var parts []string
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			text := contents(v[name], zeros)
			if text != "[]" && (zeros || !slices.Contains([]string{"0", "false", `""`}, text)) {
				parts = append(parts, name+":"+text)
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	case []any:
		for _, item := range v {
			parts = append(parts, contents(item, zeros))
		}
		return fmt.Sprint(parts)
	case time.Time:
		return fmt.Sprint("time ", v.UnixMilli())
	case bson.Decimal128:
		exact, _ := new(big.Rat).SetString(v.String())
		return number(exact)
	case *big.Rat:
		return number(v)
	case string:
		return fmt.Sprintf("%q", v)
	}
	return fmt.Sprint(value)
}

func TestOtherLibrariesReadWhatTheConvertersWrite(t *testing.T) {
	for _, c := range []struct {
		converter, options, decoder string
		zeros                       bool
	}{
		{"avro", "", "avro", true},
		{"protobuf", "", "protobuf", false},
		{"protobuf", "optional.for.nullables=true", "protobuf", true},
		{"json-schema-registry", "decimal.format=numeric,object.additional.properties=false", "json-schema", true},
	} {
		encoder, err := format.New(settingsOf(t, "FORMAT=mongo-kafka", "MONGO_KAFKA_PUBLISH=document", "MONGO_KAFKA_VALUE_SCHEMA=infer",
			"VALUE_CONVERTER="+c.converter, "VALUE_CONVERTER_OPTIONS="+c.options), format.Collection{Namespace: orders})
		check(t, err)
		var out format.Output
		var texts []string // by id
		register := func(missing *confluent.MissingIDError) error {
			missing.Resolve(uint32(len(texts)))
			// The registry knows Confluent's options without an import.
			texts = append(texts, strings.Replace(missing.Schema.Text, "\"proto3\";\n", "\"proto3\";\nimport \"confluent/meta.proto\";\n", 1))
			return nil
		}
		rapid.Check(t, func(t *rapid.T) {
			document := drawDocuments(t, 2).Draw(t, "document").(map[string]any)
			document["_id"] = "one"
			raw, err := bson.Marshal(document)
			check(t, err)
			var records []format.Record
			check(t, confluent.WithIDs(func() (err error) {
				records, err = encoder.Encode(&out, snapshotOf(t, raw))
				return err
			}, register))
			text := texts[binary.BigEndian.Uint32(records[0].Value[1:])]
			if got, want := contents(decoders[c.decoder](t, text)(records[0].Value), c.zeros), contents(document, c.zeros); got != want {
				t.Fatalf("%s gives\n%s\nfor\n%s\nunder %s", c.converter, got, want, text)
			}
		})
	}
}
