package infer

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
)

var (
	orders    = change.Namespace{Database: "shop", Collection: "orders"}
	documents = Needs{Documents: true}
	encodings = []*wire.Encoding{wire.Avro, wire.Protobuf, wire.JSONSchema, wire.Connect}
)

func rows(texts ...string) (all []typed.Row) {
	for _, text := range texts {
		all = append(all, typed.Row{Document: bsontest.Parse(text)})
	}
	return all
}

// word spells a number in letters, so that it does not look like an id.
func word(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'k' }, fmt.Sprint(n))
}

// members returns some JSON members, in each of which %s stands for another word.
func members(pattern string, from, to int) string {
	var all []string
	for n := from; n < to; n++ {
		all = append(all, fmt.Sprintf(pattern, word(n)))
	}
	return strings.Join(all, ",")
}

// learn returns the columns of the next version, after checking that the rows fit it.
func learn(t *testing.T, table *Table, rows []typed.Row) (*Table, []string) {
	t.Helper()
	table = table.Learn(documents, rows)
	codec := typed.New(table.Value(), wire.Avro, table.Growth())
	for _, row := range rows {
		if _, _, err := new(typed.Walker).Append(nil, codec, row); err != nil {
			t.Fatalf("%.200s: %v", row.Document, err)
		}
	}
	return table, table.Added(0)
}

func TestColumnsStayWithinTheLimitAndTheRarestGoWithout(t *testing.T) {
	for _, separator := range []string{"", "_"} {
		sample := rows(`{"_id":1,`+members(`"%s":{"a":{"b":1},"7":1}`, 0, 1500)+`,"status":"paid"}`, `{"_id":2,"status":"open"}`)
		table, columns := learn(t, New(orders, separator), sample)
		all := strings.Join(columns, "\n") + "\n"
		if len(table.WithExtras().Added(0)) > MostColumns || len(columns) < MostColumns/3 || !strings.Contains(all, "\nstatus string\n") || !strings.Contains(all, "\n_extra ") {
			t.Errorf("with FLATTEN=%s there are %d columns: %.300s", separator, len(columns), all)
		}
		if next, _ := learn(t, table, rows(`{"_id":3,"another":1,"status":7}`)); next != table {
			t.Errorf("a full table got %s", next.Added(table.Version))
		}
	}
}

func TestMapAddsNoColumnForEachKey(t *testing.T) {
	for _, separator := range []string{"", "_"} {
		var sample []string
		for n := range 100 {
			sample = append(sample, `{"_id":1,"votes":{`+members(`"%s":true`, 2*n, 2*n+2)+`},"wide":{`+members(`"%s":1`, 0, 30)+`}}`)
		}
		table, columns := learn(t, New(orders, separator), rows(sample...))
		if columns[1] != "votes string (json)" || len(columns) < 32 {
			t.Errorf("a sample gives %s", columns)
		}
		for n := range 100 { // it appears after the sample, a key at a time
			table, columns = learn(t, table, rows(`{"_id":1,"likes":{"`+word(n)+`":1}}`))
		}
		if table.Version != MostNestedVersions+2 || !strings.Contains(columns[len(columns)-1], "_extra") {
			t.Errorf("a map gave %d versions, and last the column %s", table.Version, columns[len(columns)-1])
		}
	}
}

func TestNamesThatLookLikeValuesAreToldFromFields(t *testing.T) {
	for want, names := range map[bool]string{
		true: "7 2027 2027-01-02 2027-01-02T03:04:05Z 2027-W01 2027Q1 10.0.0.1 596e275826f08b2730779e1f 3b241101-e2bb-4255-8caf-4136c566a962 " +
			"deadbeefdeadbeef user_12345 day_2027_01 ada@example.com",
		false: "name a1 x2 Q1 T2 2fa 3d sha256 iso8601 address2 revenue2024 face cafe @type $ref größe 名前 _",
	} {
		for name := range strings.FieldsSeq(names) {
			if isMapKey([]byte(name)) != want {
				t.Errorf("%s as the key of a map: want %t", name, want)
			}
		}
	}
}

func TestDeepDocumentEndsInJSON(t *testing.T) {
	for _, separator := range []string{"", "_"} {
		_, columns := learn(t, New(orders, separator), rows(`{"_id":1,"a":`+strings.Repeat(`{"a":`, 150)+"1"+strings.Repeat("}", 151)))
		if last := columns[len(columns)-1]; strings.Count(last, "a") != DeepestDocument+1 || !strings.Contains(last, "_extra") {
			t.Errorf("the last column is %s", last)
		}
	}
}

func TestSharesCountNullsAndConflicts(t *testing.T) {
	sample := rows(`{"_id":1,"n":1,"lines":[{"a":1},{}]}`, `{"_id":2,"n":2}`, `{"_id":3,"n":"x"}`, `{"_id":4,"n":null}`)
	const want = "[{_id long _id key 0 0} {n long n  0.5 0.25} {lines array<record> lines  0.75 0} {lines.a long lines.a  0.5 0} {n__string string n  0.75 0.5}]"
	if got := fmt.Sprint(New(orders, "").Learn(documents, sample).Shares(sample)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// A key's schema id is part of its bytes, and readers know a value's by its text. So neither text may change with a release.
func TestStoredSchemaOfTheFirstFormatGivesTheSameSchemas(t *testing.T) {
	stored, _ := os.ReadFile("testdata/format1.json")
	want, _ := os.ReadFile("testdata/format1.txt")
	table, err := Unmarshal(stored)
	if err != nil {
		t.Fatal(err)
	}
	if got := printAll(table); got != string(want) || !bytes.Equal(table.Marshal(), bytes.TrimSpace(stored)) {
		t.Errorf("%s gives\n%s", table.Marshal(), got)
	}
}

func printAll(table *Table) (all string) {
	for _, encoding := range encodings {
		all += encoding.Print(encoding.Adapt(table.Value()), table.Version) + "\n" + encoding.Print(encoding.Adapt(table.Key([]string{"_id"})), 0) + "\n"
	}
	return all
}

func FuzzStoredSchemaIsRefusedOrWorks(f *testing.F) {
	stored, _ := os.ReadFile("testdata/format1.json")
	f.Add(stored)
	sample := []typed.Row{{Document: bsontest.OrderEvent().Lookup("fullDocument").Data}}
	f.Fuzz(func(t *testing.T, stored []byte) {
		if table, err := Unmarshal(stored); err == nil {
			printAll(table.Learn(Needs{Documents: true, Key: []string{"_id"}}, sample))
		}
	})
}

func FuzzAnyDocumentFitsTheNextVersion(f *testing.F) {
	f.Add(bsontest.OrderEvent().Lookup("fullDocument").Data, false)
	f.Add([]byte(bsontest.Parse(`{"_id":{"a":1},"tags":[[1],[]],"number":{"$symbol":"x"},"address":{"7":null},"total":1}`)), true)
	first := []typed.Row{{Document: bsontest.OrderEvent().Lookup("fullDocument").Data}}
	f.Fuzz(func(t *testing.T, document []byte, flat bool) {
		if _, _, err := extjson.Relaxed.AppendDocument(nil, document); err != nil || bsoncore.Document(document).Validate() != nil {
			_, _, _ = new(typed.Walker).Append(nil, typed.New(New(orders, "").Learn(documents, first).Value(), wire.Avro, nil), typed.Row{Document: document})
			return
		}
		size, _, _ := bsoncore.ReadLength(document)
		learn(t, New(orders, map[bool]string{true: "_"}[flat]).Learn(documents, first), []typed.Row{{Document: document[:size]}})
	})
}
