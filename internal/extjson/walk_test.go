package extjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/extjson/bsontest"
)

// tokens returns JSON's tokens in order, with one spelling for each double.
func tokens(t rapid.TB, text []byte) []json.Token {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var all []json.Token
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatalf("%v in %s", err, text)
		}
		if number, ok := token.(json.Number); ok && strings.ContainsAny(string(number), ".E") {
			token = json.Number(respell(string(number)))
		} else if quoted, ok := token.(string); ok && all[len(all)-1] == "$numberDouble" {
			token = respell(quoted)
		}
		all = append(all, token)
	}
}

func respell(double string) string {
	if f, err := strconv.ParseFloat(double, 64); err == nil && f-f == 0 {
		return strconv.FormatFloat(f, 'E', -1, 64)
	}
	return double
}

func checkAgainstDriver(t rapid.TB, document []byte) {
	t.Helper()
	for _, dialect := range []*Dialect{Relaxed, Canonical} {
		want, err := bson.MarshalExtJSON(bson.Raw(document), dialect == Canonical, false)
		if err != nil {
			return
		}
		got, _, err := dialect.AppendDocument(nil, document)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(tokens(t, want), tokens(t, got)); diff != "" {
			t.Fatalf("(-driver +ours)\n%s", diff)
		}
	}
}

func TestSpellingAgreesWithTheDriver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkAgainstDriver(t, bsontest.Documents(3).Draw(t, "document")) })
}

// checkAnyBytes demands an error or valid JSON, and reports whether that was exact.
func checkAnyBytes(t rapid.TB, document []byte) bool {
	t.Helper()
	for _, dialect := range []*Dialect{Relaxed, Canonical, Plain, Identity} {
		if got, _, err := dialect.AppendDocument(nil, document); err == nil && (!json.Valid(got) || !utf8.Valid(got)) {
			t.Fatalf("%x gave invalid JSON: %q", document, got)
		}
	}
	_, exact, _ := Canonical.AppendDocument(nil, document)
	return exact
}

func TestDamagedBSONIsAnErrorOrValidJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		document := bsontest.Documents(2).Draw(t, "document")
		if _, _, err := Relaxed.AppendDocument(nil, document[:rapid.IntRange(0, len(document)-1).Draw(t, "cut")]); err == nil {
			t.Fatal("a cut document passed")
		}
		for at := range document {
			damaged := bytes.Clone(document)
			damaged[at] = rapid.Byte().Draw(t, "byte")
			checkAnyBytes(t, damaged)
		}
	})
}

// The driver is no judge of bytes that it does not write back as they were: it
// rounds out-of-range decimals, and reorders options and array indexes.
func FuzzAgainstDriver(f *testing.F) {
	f.Add([]byte(bsontest.OrderEvent()))
	for seed := range 50 {
		f.Add([]byte(bsontest.Documents(2).Example(seed)))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		if !checkAnyBytes(t, document) {
			return
		}
		var back bson.Raw
		text, err := bson.MarshalExtJSON(bson.Raw(document), true, false)
		if err == nil && bson.UnmarshalExtJSON(text, true, &back) == nil && bytes.Equal(back, document) {
			checkAgainstDriver(t, document)
		}
	})
}

func nested(levels int) bsoncore.Document {
	document := bsontest.Parse(`{}`)
	for range levels {
		document = bsoncore.NewDocumentBuilder().AppendDocument("a", document).Build()
	}
	return document
}

func TestAwkwardDocumentsAreExactOrSaidNotToBe(t *testing.T) {
	build := bsoncore.NewDocumentBuilder
	for name, c := range map[string]struct {
		document bsoncore.Document
		want     string
		exact    bool
	}{
		"invalid value": {build().AppendString("a", "x\xffy\xc3").Build(), "{\"a\":\"x\ufffdy\ufffd\"}", false},
		"invalid name":  {build().AppendInt32("\xed\xa0\x80", 1).Build(), "{\"\ufffd\ufffd\ufffd\":1}", false},
		"repeated name": {build().AppendInt32("a", 1).AppendInt32("a", 2).Build(), `{"a":1,"a":2}`, true},
		"wrapper name":  {build().AppendString("$date", "x").Build(), `{"$date":"x"}`, false},
		"other names":   {build().AppendInt32("a.b", 1).AppendInt32("$ref", 2).Build(), `{"a.b":1,"$ref":2}`, true},
		"usual NaN":     {build().AppendDouble("a", math.Float64frombits(UsualNaN)).Build(), `{"a":{"$numberDouble":"NaN"}}`, true},
		"Go's NaN":      {build().AppendDouble("a", math.NaN()).Build(), `{"a":{"$numberDouble":"NaN"}}`, false},
		"regex options": {build().AppendRegex("a", "b", "mi").Build(), `{"a":{"$regularExpression":{"pattern":"b","options":"im"}}}`, false},
		"180 levels":    {nested(180), strings.Repeat(`{"a":`, 180) + "{}" + strings.Repeat("}", 180), true},
	} {
		got, exact, err := Relaxed.AppendDocument(nil, c.document)
		if string(got) != c.want || exact != c.exact || err != nil {
			t.Errorf("%s: got %s, exact %t, %v", name, got, exact, err)
		}
	}
	if _, _, err := Relaxed.AppendDocument(nil, nested(maxDepth)); err == nil {
		t.Error("nesting has no limit")
	}
}

func TestPlainHasNoWrapper(t *testing.T) {
	for value, want := range map[string]string{
		`{"$oid":"596e275826f08b2730779e1f"}`:                  `"596e275826f08b2730779e1f"`,
		`{"$date":"2023-11-14T22:13:20Z"}`:                     `"2023-11-14T22:13:20.000Z"`,
		`{"$date":{"$numberLong":"-1"}}`:                       `"1969-12-31T23:59:59.999Z"`,
		`{"$date":{"$numberLong":"-62198755200000"}}`:          `"-0001-01-01T00:00:00.000Z"`,
		`{"$date":{"$numberLong":"253402300800000"}}`:          `"+10000-01-01T00:00:00.000Z"`,
		`{"$numberDecimal":"1.50"}`:                            `"1.50"`,
		`9007199254740993`:                                     `9007199254740993`,
		`{"$numberDouble":"-Infinity"}`:                        `"-Infinity"`,
		`{"$uuid":"3b241101-e2bb-4255-8caf-4136c566a962"}`:     `"3b241101-e2bb-4255-8caf-4136c566a962"`,
		`{"$binary":{"base64":"AAH+","subType":"00"}}`:         `"AAH+"`,
		`{"$regularExpression":{"pattern":"a","options":"i"}}`: `"/a/i"`,
		`{"$timestamp":{"t":1,"i":2}}`:                         `{"t":1,"i":2}`,
		`[{"$minKey":1},{"$undefined":true},{"$code":"f"}]`:    `["MinKey",null,"f"]`,
	} {
		got, _, err := Plain.AppendValue(nil, bsontest.Parse(`{"v":`+value+`}`).Lookup("v"))
		if string(got) != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", value, got, err, want)
		}
	}
}

func BenchmarkRelaxed(b *testing.B) {
	build := bsoncore.NewDocumentBuilder
	wide, numbers := build(), bsoncore.NewArrayBuilder()
	for i := range 10000 {
		wide.AppendInt32("field"+strconv.Itoa(i), int32(i))
		numbers.AppendDouble(float64(i) / 7)
	}
	for name, document := range map[string]bsoncore.Document{
		"order":     bsontest.OrderEvent(),
		"deep":      nested(180),
		"wide":      wide.Build(),
		"doubles":   build().AppendArray("a", numbers.Build()).Build(),
		"binary":    build().AppendBinary("a", 0, make([]byte, 100000)).Build(),
		"ascii":     build().AppendString("a", strings.Repeat("plain text ", 10000)).Build(),
		"non-ascii": build().AppendString("a", strings.Repeat("日本語 \"текст\"\n", 5000)).Build(),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(document)))
			b.ReportAllocs()
			var buffer []byte
			for b.Loop() {
				buffer, _, _ = Relaxed.AppendDocument(buffer[:0], document)
			}
		})
	}
}
