package format

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
)

func TestEqualIDsShareAKeyAndDifferentIDsNever(t *testing.T) {
	e, seen := newEncoder(t, "FORMAT=key"), map[string]int{}
	for class, ids := range bsontest.IDClasses() {
		for _, id := range ids {
			records, err := e.Encode(new(Output), row(t, bsoncore.NewDocumentBuilder().AppendValue("_id", id).Build()))
			if err != nil {
				t.Fatal(err)
			}
			key := string(records[0].Key)
			if other, ok := seen[key]; ok && other != class || len(seen) > class && !ok {
				t.Errorf("%s has the key %s; so far %v", id, key, seen)
			}
			seen[key] = class
		}
	}
	for _, key := range []string{`{"_id":1}`, `{"_id":0.5}`, `{"_id":"\udcff"}`, `{"_id":{"$numberDecimal":"0.1"}}`, `{"_id":{"$oid":"596e275826f08b2730779e1f"}}`} {
		if _, ok := seen[key]; !ok {
			t.Errorf("no key is spelled %s", key)
		}
	}
}

func TestOneNumberHasOneKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Such a number is a double, and has at most 34 digits.
		f := math.Ldexp(float64(rapid.Int64Range(-1<<53, 1<<53).Draw(t, "mantissa")), rapid.IntRange(-20, 50).Draw(t, "exponent"))
		exact := strconv.FormatFloat(f, 'f', 20, 64)
		values := bsontest.Parse(`{"double":{"$numberDouble":"` + exact + `"},"decimal":{"$numberDecimal":"` + strings.TrimRight(exact, "0") + `0"}}`)
		if double, decimal := AppendIdentity(nil, values.Lookup("double")), AppendIdentity(nil, values.Lookup("decimal")); string(double) != string(decimal) {
			t.Fatalf("%s is %s as a double and %s as a decimal", exact, double, decimal)
		}
	})
}

func TestDocumentKeyHoldsTheShardKey(t *testing.T) {
	event := view(t, bsontest.Parse(`{"operationType":"delete","documentKey":{"r.z":2.0,"_id":1}}`))
	for key, want := range map[string]string{"id": `{"_id":1} => tombstone`, "document-key": `{"r.z":2,"_id":1} => tombstone`} {
		if got := brief(newEncoder(t, "FORMAT=document", "KEY="+key).Encode(new(Output), event)); got != want {
			t.Errorf("%s: %s", key, got)
		}
	}
}

func TestPlainKeyRefusesASecondType(t *testing.T) {
	s := mustSettings(t, "FORMAT=key", "KEY=plain")
	idType := ""
	for _, c := range [][2]string{
		{`{"a":1}`, "error: TAILRACE_KEY=plain takes"},
		{`7`, "7 =>"},
		{`7.0`, "7 =>"},
		{`"7"`, "error: this _id is of type string and earlier ones were of type number"},
	} {
		e, _ := New(s, Collection{Namespace: orders, IDType: idType}) // as after a restart
		if got := brief(e.Encode(new(Output), row(t, bsontest.Parse(`{"_id":`+c[0]+`}`)))); !strings.HasPrefix(got, c[1]) {
			t.Errorf("%s: %s", c[0], got)
		}
		idType = e.IDType()
	}
}

func TestTopicsAreLegalAndDistinct(t *testing.T) {
	long := strings.Repeat("x", 250)
	seen := map[string]bool{}
	for _, collection := range []string{"a.b", "a_b", "a b", "a/b", "日本", "中国", long + "1", long + "2", "{db}"} {
		name, fallback := Settings{}.Topic("", "app", change.Namespace{Database: "shop", Collection: collection})
		if legal := legalTopic("shop." + collection); legal != (name == "shop."+collection) {
			t.Errorf("%q is %q", collection, name)
		}
		collides := strings.ReplaceAll(fallback, ".", "_")
		if !legalTopic(name) || !legalTopic(fallback) || seen[name] || seen[collides] || name == fallback {
			t.Errorf("%q is %q or %q", collection, name, fallback)
		}
		seen[name], seen[collides] = true, true
	}
	if name, _ := (Settings{}).Topic("{name}-{collection}", "app", change.Namespace{Database: "shop", Collection: "a b"}); name != "app-a_b-bc1f0b1a71db" {
		t.Errorf("a released name changed to %s", name)
	}
	if name, _ := (Settings{Format: Debezium}).Topic("", "app", change.Namespace{Database: "shop", Collection: "a b"}); name != "app.shop.a_b" {
		t.Errorf("Debezium's name is not %s", name)
	}
	for template, legal := range map[string]bool{"": true, " cdc.{db} ": true, "{coll}": false, "a b": false, ".": false} {
		if err := CheckTopicTemplate(template); (err == nil) != legal {
			t.Errorf("%q: %v", template, err)
		}
	}
}
