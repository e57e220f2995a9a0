package fields

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/setting"
)

func apply(t rapid.TB, s Settings, raw bsoncore.Document) (string, error) {
	t.Helper()
	s.MaskValue = "***"
	filter, err := New(s)
	var event change.Event
	if err != nil || event.Parse(raw) != nil {
		t.Fatal(err)
	}
	filtered, err := filter.Apply(nil, &event)
	text, _, malformed := extjson.Relaxed.AppendDocument(nil, filtered)
	if err == nil && malformed != nil {
		t.Fatal(malformed)
	}
	return string(text), err
}

var rules = Settings{
	Mask:    setting.List{"user.email", "cards.number", "phones"},
	Exclude: setting.List{"ssn", "pair.1"},
	Rename:  setting.List{"zip=postcode", "user = customer"},
}

func TestHiddenFieldIsGoneFromEveryImage(t *testing.T) {
	for in, want := range map[string]string{
		`{"user":{"email":"x","name":"n"},"ssn":1,"k":2}`:      `{"k":2,"customer":{"email":"***","name":"n"}}`,
		`{"cards":[{"number":1,"k":2},[{"number":[3]}],4]}`:    `{"cards":[{"number":"***","k":2},[{"number":"***"}],4]}`,
		`{"cards.number":1,"cards":{"0":{"number":1}}}`:        `{"cards.number":"***","cards":{"0":{"number":"***"}}}`,
		`{"phones":["a"],"phones":null,"k":{"ssn":1}}`:         `{"phones":"***","phones":null,"k":{"ssn":1}}`,
		`{"pair":["a","b","c"],"user":1,"zip":2,"ssnumber":3}`: `{"pair":["a",null,"c"],"ssnumber":3,"postcode":2,"customer":1}`,
	} {
		const event = `{"fullDocument":%[1]s,"fullDocumentBeforeChange":%[1]s}`
		if got, err := apply(t, rules, bsontest.Parse(fmt.Sprintf(event, in))); got != fmt.Sprintf(event, want) {
			t.Errorf("%s:\n got %s %v\nwant %s", in, got, err, want)
		}
	}
}

func TestHiddenFieldIsGoneFromEveryDelta(t *testing.T) {
	for in, want := range map[string]string{
		`"updatedFields":{"user":{"email":"x"},"ssn":1,"k":2}`:                                                                                `"updatedFields":{"k":2,"customer":{"email":"***"}}`,
		`"updatedFields":{"user.email":"x","user.name":"n"}`:                                                                                  `"updatedFields":{"customer.email":"***","customer.name":"n"}`,
		`"updatedFields":{"cards.0.number":1,"cards.1":{"number":2},"cards.2.k":3}`:                                                           `"updatedFields":{"cards.0.number":"***","cards.1":{"number":"***"},"cards.2.k":3}`,
		`"updatedFields":{"phones.0":"a","phones.1":"b","ssn.last":1}`:                                                                        `"updatedFields":{"phones":"***"}`,
		`"updatedFields":{},"removedFields":["ssn","zip","phones.ada","cards.0.number"]`:                                                      `"updatedFields":{"phones":"***"},"removedFields":["postcode","cards.0.number"]`,
		`"updatedFields":{},"truncatedArrays":[{"field":"ssn","newSize":1},{"field":"phones","newSize":1},{"field":"user.tags","newSize":2}]`: `"updatedFields":{"phones":"***"},"truncatedArrays":[{"field":"customer.tags","newSize":2}]`,
		`"updatedFields":{"phones.ada.b":1,"ssn.0":1,"user.a.b.0":2,"cards.number.x":3},` +
			`"disambiguatedPaths":{"phones.ada.b":["phones","ada.b"],"ssn.0":["ssn","0"],"user.a.b.0":["user","a.b",0],"cards.number.x":["cards.number.x"]}`: `"updatedFields":{"phones":"***","cards.number.x":"***","customer.a.b.0":2},` +
			`"disambiguatedPaths":{"phones":["phones"],"customer.a.b.0":["customer","a.b",0],"cards.number.x":["cards.number.x"]}`,
	} {
		if got, err := apply(t, rules, bsontest.Parse(`{"updateDescription":{`+in+`}}`)); got != `{"updateDescription":{`+want+`}}` {
			t.Errorf("%s:\n got %s %v\nwant %s", in, got, err, want)
		}
	}
}

// A secret sits at or below a hidden path, with arrays anywhere on the way, and
// a write reaches it through any prefix of that way.
func TestSecretSurvivesOnNoPath(t *testing.T) {
	names := rapid.SampledFrom([]string{"a", "b", "0", "1"})
	rapid.Check(t, func(t *rapid.T) {
		hidden := rapid.SliceOfN(names, 1, 3).Draw(t, "hidden")
		var way []string // "" is an array
		for _, name := range slices.Concat(hidden, rapid.SliceOfN(rapid.Just("secret"), 0, 1).Draw(t, "below")) {
			way = append(append(way, name), make([]string, rapid.IntRange(0, 2).Draw(t, "arrays"))...)
		}
		value, cut := `"secret"`, rapid.IntRange(1, len(way)).Draw(t, "cut")
		for _, name := range slices.Backward(way[cut:]) {
			value = `{"` + name + `":` + value + `}`
			if name == "" {
				value = "[" + value[4:len(value)-1] + "]"
			}
		}
		path := slices.Clone(way[:cut])
		for i := range path {
			if path[i] == "" {
				path[i] = strconv.Itoa(rapid.IntRange(0, 11).Draw(t, "index"))
			}
		}
		s := Settings{Mask: setting.List{strings.Join(hidden, ".")}, Rename: setting.List{hidden[0] + "=renamed"}}
		if rapid.Bool().Draw(t, "exclude") {
			s.Mask, s.Exclude = nil, s.Mask
		}
		got, err := apply(t, s, bsontest.Parse(fmt.Sprintf(`{"fullDocument":{%[1]q:%[2]s},"updateDescription":{"updatedFields":{%[1]q:%[2]s},`+
			`"removedFields":[%[1]q],"truncatedArrays":[{"field":%[1]q,"newSize":1}]}}`, strings.Join(path, "."), value)))
		// A literal name with dots is the document's own, and stays.
		got = strings.Replace(got, `.secret`, "", 1)
		if err != nil || strings.Contains(got, "secret") {
			t.Fatal(got, err)
		}
	})
}

func TestKeyedHashKeepsEqualValuesEqual(t *testing.T) {
	mac := hmac.New(sha256.New, []byte("key"))
	mac.Write([]byte(`7`))
	got, _ := apply(t, Settings{Mask: setting.List{"a", "b"}, MaskKey: "key"}, bsontest.Parse(`{"fullDocument":{"a":7,"b":7.0}}`))
	if want := fmt.Sprintf(`{"fullDocument":{"a":"%[1]x","b":"%[1]x"}}`, mac.Sum(nil)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnrelatedRulesLeaveADocumentAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		raw := bsoncore.NewDocumentBuilder().AppendDocument("fullDocument", bsontest.Documents(3).Draw(t, "document")).Build()
		filter, _ := New(Settings{Mask: setting.List{"f.other"}})
		if got, err := filter.Apply(nil, &change.Event{Raw: raw}); err != nil || !bytes.Equal(got, raw) {
			t.Fatal(bsoncore.Document(got), err)
		}
	})
}

func TestRuleThatTouchesTheShardKeyIsRefused(t *testing.T) {
	for path, refused := range map[string]bool{"r": true, "r.z": true, "r.z.k": true, "r.y": false, "z": false} {
		_, err := apply(t, Settings{Mask: setting.List{path}}, bsontest.Parse(`{"documentKey":{"r.z":"secret","_id":1}}`))
		if (err != nil) != refused || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestRenameNeverOverwritesAField(t *testing.T) {
	if _, err := apply(t, rules, bsontest.Parse(`{"fullDocument":{"zip":1,"postcode":2}}`)); err == nil {
		t.Error("two fields share a name")
	}
}

func TestRenameMayTakeANameThatIsGivenUp(t *testing.T) {
	s := Settings{Exclude: setting.List{"name"}, Rename: setting.List{"shown=name", "a=b", "b=a"}}
	got, err := apply(t, s, bsontest.Parse(`{"fullDocument":{"name":1,"shown":2,"a":3,"b":4},"updateDescription":{"updatedFields":{"name":1,"shown":2}}}`))
	if want := `{"fullDocument":{"name":2,"b":3,"a":4},"updateDescription":{"updatedFields":{"name":2}}}`; err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSettingsThatHideLessAreNoticed(t *testing.T) {
	parent, child := Settings{Exclude: setting.List{"user"}}, Settings{Mask: setting.List{"user.email"}}
	if !parent.Hides(child) || child.Hides(parent) || parent.Hides(Settings{Mask: setting.List{"username"}}) || !child.Hides(Settings{}) {
		t.Error("Hides is wrong")
	}
}
