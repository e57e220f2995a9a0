package canonical

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/extjson"
	"tailrace/internal/extjson/bsontest"
)

const rare = `{"u":{"$undefined":true},"p":{"$dbPointer":{"$ref":"a.b","$id":{"$oid":"596e275826f08b2730779e1f"}}},` +
	`"c":{"$code":"f\ud83d\ude00\/","$scope":{"x":{"$numberInt":"1"}}},"b":{"$binary":{"base64":"AAH+","subType":"02"}},` +
	`"r":{"$ref":"a","$id":null},"d":{"$numberDecimal":"-0.00"},"n":{"$numberDecimal":"NaN"},"i":{"$numberDouble":"-Infinity"}}`

func spell(dialect *extjson.Dialect, document bsoncore.Document) []byte {
	text, _, _ := dialect.AppendDocument(nil, document)
	return text
}

func TestADocumentIsUnchangedOnItsWayThroughJSON(t *testing.T) {
	if got, err := AppendDocument(nil, []byte(rare)); err != nil || !bytes.Equal(got, bsontest.Parse(rare)) {
		t.Errorf("%s, %v", bson.Raw(got), err)
	}
	rapid.Check(t, func(t *rapid.T) {
		document := bsontest.Documents(3).Draw(t, "document")
		text := spell(extjson.Canonical, document)
		got, err := AppendDocument([]byte("before"), text)
		if err != nil {
			t.Fatal(err)
		}
		if got = got[len("before"):]; !bytes.Equal(spell(extjson.Canonical, got), text) || !bytes.Equal(got, document) && !bytes.Contains(text, []byte("NaN")) {
			t.Fatalf("%s became %s", text, bson.Raw(got))
		}
	})
}

func TestAKeyNamesItsOwnID(t *testing.T) {
	check := func(document bsoncore.Document) error {
		key := spell(extjson.Identity, document)
		got, err := AppendKey(nil, key)
		if err == nil && !bytes.Equal(spell(extjson.Identity, got), key) {
			err = errors.New(string(key) + " became " + bson.Raw(got).String())
		}
		return err
	}
	wrapperLike := bsoncore.NewDocumentBuilder().AppendString("$date", "\xff\xc3").Build()
	if err := check(bsoncore.NewDocumentBuilder().AppendDocument("_id", wrapperLike).Build()); err != nil {
		t.Error(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		if err := check(bsontest.Documents(2).Draw(t, "key")); err != nil {
			t.Fatal(err)
		}
	})
}

func TestBadTextIsRefused(t *testing.T) {
	for text, want := range map[string]error{
		`{"a":1}`: ErrLostTypes, `{"a":[-1.5]}`: ErrLostTypes, `{"a":{"$date":"2023-11-14T22:13:20Z"}}`: ErrLostTypes,
		``: errSyntax, `[]`: errSyntax, `{}x`: errSyntax, `{"a":"\"}`: errSyntax, `{"\u0000":null}`: errSyntax, `{"a":null,}`: errSyntax,
		`{"a":{"$numberInt":"2147483648"}}`: errSyntax, `{"a":{"$oid":"00"}}`: errSyntax, `{"a":"\ud83d"}`: errSyntax,
		`{"a":` + strings.Repeat("[", 1<<20): errSyntax,
	} {
		if _, err := AppendDocument(nil, []byte(text)); !errors.Is(err, want) {
			t.Errorf("%.40s: %v, want %v", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(rare))
	f.Add([]byte(order))
	f.Add([]byte(`{"_id":{"\u0024a":1.5,"b":"\udcff","c":{"$date":"2023-11-14T22:13:20Z"},"t":{"$timestamp":{"t":1,"i":2}}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, parse := range []func(dst, text []byte) ([]byte, error){AppendDocument, AppendKey} {
			if document, err := parse(nil, text); err == nil {
				if _, _, err := extjson.Canonical.AppendDocument(nil, document); err != nil {
					t.Fatalf("%q gives %x: %v", text, document, err)
				}
			}
		}
	})
}

var order = `{"_id":{"$oid":"596e275826f08b2730779e1f"},"number":{"$numberLong":"123456789012"},"paid":true,"at":{"$date":{"$numberLong":"1700000000000"}},"items":[` +
	strings.Repeat(`{"sku":"SKU-12345678","name":"a kettle of forty letters, or so it seems","quantity":{"$numberInt":"3"},"price":{"$numberDouble":"39.9"}},`, 7) +
	`null],"note":"` + strings.Repeat("some words", 20) + `"}`

func BenchmarkParse(b *testing.B) {
	text := []byte(order)
	b.Run("ours", func(b *testing.B) {
		var document []byte
		for b.Loop() {
			document, _ = AppendDocument(document[:0], text)
		}
	})
	b.Run("driver", func(b *testing.B) {
		for b.Loop() {
			_ = bson.UnmarshalExtJSON(text, true, new(bson.Raw))
		}
	})
}
