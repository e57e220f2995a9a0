package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/wire"
)

// anyRegistry passes validation. No test here sends it a request.
const anyRegistry = "SCHEMA_REGISTRY_URL=http://127.0.0.1"

func documents(lines string) (all []bsoncore.Document) {
	for line := range strings.Lines(lines) {
		all = append(all, bsontest.Parse(line))
	}
	return all
}

// rows returns the records of some documents as JSON, one a line, after a sample.
func rows(t *testing.T, sample, later string, variables ...string) string {
	t.Helper()
	e := newEncoder(t, append([]string{"FORMAT=document", "ENCODING=json-schema", anyRegistry}, variables...)...)
	e.Learn(documents(sample))
	var lines []string
	for _, document := range documents(later) {
		records, err := e.Encode(new(Output), row(t, document))
		if err != nil {
			t.Fatal(err)
		}
		line := string(records[0].Value[5:])
		if headerValue(records[0].Headers, HeaderRaw) != nil {
			line += " and raw"
		}
		lines = append(lines, strings.Replace(line, `"_id":1,`, "", 1))
	}
	return strings.Join(lines, "\n")
}

func TestEachValueGoesIntoAColumnThatHoldsIt(t *testing.T) {
	decimal := func(text string) string { return `{"$numberDecimal":"` + text + `"}` }
	const oid = "596e275826f08b2730779e1f"
	for _, c := range []struct{ sample, value, want string }{
		{`1`, `2.0`, `"v":2`},
		{`1`, `2.5`, `"v__double":2.5`},
		{`1`, `-0.0`, `"v__double":-0.0`},
		{"1\n2\n2.0", `3`, `"v":3.0`},
		{"1\n2.5", `9007199254740993`, `"v__long":9007199254740993`},
		{"\"a\"\n1\n2", `"b"`, `"v__string":"b"`},
		{`1.5`, `{"$numberDouble":"Infinity"}`, `"v__json":"{\"$numberDouble\":\"Infinity\"}"`},
		{`{"$numberDouble":"NaN"}`, `1.5`, `"v":1.5`},
		{decimal("1.50"), decimal("-0.05"), `"v":-0.050000000`},
		{"1\n" + decimal("1.5"), `7`, `"v":7.000000000`},
		{decimal("1.50"), `0.5`, `"v__double":0.5`},
		{decimal("1.50"), decimal("1E-10"), `"v__decimal":0.000000000100000000`},
		{decimal("1.50") + "\n" + decimal("1E-10"), decimal("1E+19"), `"v":10000000000000000000.000000000000000000`},
		{decimal("1.50"), decimal("1E+29"), `"v__decimal_text":"1E+29"`},
		{decimal("1.50"), decimal("NaN"), `"v__decimal_text":"NaN"`},
		{`{"$date":"2027-01-01T00:00:00Z"}`, `{"$date":{"$numberLong":"-1"}}`, `"v":-1`},
		{`{"$date":"2027-01-01T00:00:00Z"}`, `5`, `"v__long":5`},
		{`{"$date":"2027-01-01T00:00:00Z"}`, `{"$date":{"$numberLong":"253402300800000"}}`, `"v__json":"{\"$date\":{\"$numberLong\":\"253402300800000\"}}"`},
		{`1`, `{"$timestamp":{"t":1,"i":2}}`, `"v__json":"{\"$timestamp\":{\"t\":1,\"i\":2}}"`},
		{`{"$oid":"` + oid + `"}`, `"` + oid + `"`, `"v__string":"` + oid + `"`},
		{`"a"`, `{"$oid":"` + oid + `"}`, `"v__objectid":"` + oid + `"`},
		{`null`, `{"$uuid":"3b241101-e2bb-4255-8caf-4136c566a962"}`, `"v":"3b241101-e2bb-4255-8caf-4136c566a962"`},
		{`null`, `{"$binary":{"base64":"AAH+","subType":"00"}}`, `"v":"AAH+"`},
		{`null`, `[[1,2.5],[]]`, `"v":[[1.0,2.5],[]]`},
		{`null`, `[1,"a"]`, `"v":"[1,\"a\"]"`},
		{`[1,"a"]`, `[1]`, `"v":"[1]"`},
		{`[1]`, `[1,null]`, `"v__json":"[1,null]"`},
		{`[1]`, `["a"]`, `"v__array_string":["a"]`},
		{`[1]`, `[]`, `"v":[]`},
		{`[]`, `[]`, `"_extra":"{\"v\":[]}"`},
		{`[]`, `["a"]`, `"v":["a"]`},
		{`{}`, `{}`, `"_extra":"{\"v\":{}}"`},
		{`{"a":1}`, `{}`, `"v":{}`},
		{`[{"a":1}]`, `[{"a":"x"},{"b":true}]`, `"v":[{"a__string":"x"},{"b":true}]`},
		{`"a"`, `{"a":1}`, `"v__document":{"a":1}`},
		{`null`, `{"2027-01-02":1,"` + oid + `":2}`, `"v":"{\"2027-01-02\":1,\"` + oid + `\":2}"`},
		{`{"total":1}`, `{"total":1,"ada@example.com":2,"42":3}`, `"v":{"total":1,"_extra":"{\"ada@example.com\":2,\"42\":3}"}`},
		{`null`, `{"a-b":1,"a_b":2,"A_B":3,"größe":4,"":5,"2fa":6,"sha256":7}`, `"v":{"a_b_2":1,"a_b":2,"A_B_3":3,"gr_u00f6_u00dfe":4,"_":5,"_2fa":6,"sha256":7}`},
		{`{"a":1,"a__string":true}`, `{"a":"x","_extra":1,"7":2}`, `"v":{"a__string_2":"x","_extra_2":1,"_extra":"{\"7\":2}"}`},
	} {
		var sample string
		for value := range strings.Lines(c.sample) {
			sample += `{"_id":1,"v":` + strings.TrimSpace(value) + "}\n"
		}
		if got := rows(t, sample, `{"_id":1,"v":`+c.value+`}`); got != "{"+c.want+"}" {
			t.Errorf("%s after %q:\n got %s\nwant {%s}", c.value, c.sample, got, c.want)
		}
	}
}

func TestNullIDIsKeptBesideTheValueThatStandsForIt(t *testing.T) {
	for sample, want := range map[string]string{`{"_id":1}`: `"_extra":"{\"_id\":null}"`, `{"_id":1}` + "\n" + `{"_id":{"$minKey":1}}`: `"_id__json":"null"`} {
		if got := rows(t, sample, `{"_id":null}`); !strings.Contains(got, want) {
			t.Errorf("after %s: %s", sample, got)
		}
	}
}

func TestFlattenedColumnsAreScalars(t *testing.T) {
	got := rows(t, `{"_id":1,"a":{"b":1,"c":{"d":true}},"a_b":"own","tags":["x"]}`, `{"_id":1,"a":{"b":2,"c":{"d":"drift"},"7":1},"a_b":"own","tags":[]}
{"_id":1,"a":{}}
{"_id":1,"a":"text"}
{"_id":{"day":3},"a":null}`, "FLATTEN= on")
	const want = `{"a_b_2":2,"a_b":"own","tags":"[]","a_c_d__string":"drift","a__extra":"{\"7\":1}"}
{"_extra":"{\"a\":{}}"}
{"a":"text"}
{"_id":-7500291719259057869,"_id_day":3}`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestWhatNoColumnKeepsExactlyHasTheRawHeader(t *testing.T) {
	for want, document := range map[string]*bsoncore.DocumentBuilder{
		`{"_id":1,"a":1,"_extra":"{\"a\":2}"}`:          bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendInt32("a", 1).AppendInt32("a", 2),
		"{\"_id\":1,\"b\":\"\ufffd\"}":                  bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendString("b", "\xff"),
		"{\"_id\":1,\"_extra\":\"{\\\"\ufffd\\\":1}\"}": bsoncore.NewDocumentBuilder().AppendInt32("_id", 1).AppendInt32("\xff", 1),
	} {
		e := newEncoder(t, "FORMAT=document", "ENCODING=json-schema", anyRegistry)
		raw := document.Build()
		records, err := e.Encode(new(Output), row(t, raw))
		if err != nil || string(records[0].Value[5:]) != want || !bytes.Equal(headerValue(records[0].Headers, HeaderRaw), raw) {
			t.Errorf("%s gives %q", raw, brief(records, err))
		}
	}
}

func TestHiddenFieldIsInNoSchema(t *testing.T) {
	for _, format := range []string{"document", "event"} {
		s := mustSettings(t, "FORMAT="+format, "ENCODING=protobuf", anyRegistry, "FIELDS_EXCLUDE=secret,lines.secret", "FIELDS_MASK=card", "FIELDS_RENAME=secretly=openly")
		e, err := New(s, Collection{Namespace: orders, Withheld: []string{"withheld"}, DryRun: true})
		if err != nil {
			t.Fatal(err)
		}
		e.Learn(documents(`{"_id":1,"secret":1,"card":{"secret":1},"secretly":1}` + "\n" + `{"_id":2,"withheld":{"secret":1}}`))
		if _, err := e.Encode(new(Output), write(t, "insert", `"fullDocument":{"_id":1,"lines":[{"secret":1,"n":1}]}`)); err != nil {
			t.Fatal(err)
		}
		all := e.Accepted().Value.Text + string(e.Accepted().Stored)
		if strings.Contains(all, "secret") || strings.Contains(all, "withheld") || !strings.Contains(all, "optional string card") || !strings.Contains(all, "int64 n =") {
			t.Errorf("%s: %s", format, all)
		}
	}
}

func TestRecordWaitsOnlyForAVersionThatItNeeds(t *testing.T) {
	s := mustSettings(t, "FORMAT=document", "ENCODING=avro", "AVRO_SCHEMA=infer", anyRegistry)
	e, _ := New(s, Collection{Namespace: orders})
	expect := func(document, want string) {
		t.Helper()
		records, err := e.Encode(new(Output), row(t, bsontest.Parse(document)))
		var got string
		if errors.Is(err, ErrSchemaPending) {
			got = fmt.Sprint(e.Pending().Number, e.Pending().Added)
		} else {
			got = fmt.Sprintf("%x", records[0].Value)
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", document, got, want)
		}
	}
	e.Learn(nil)
	expect(`{"_id":1,"n":1}`, "1 [_id long n long]")
	e.Accept(7, 0)
	expect(`{"_id":1,"n":"x"}`, "2 [n__string string]")
	expect(`{"_id":1,"n":3}`, "0000000007020206")
	stored := e.Pending().Stored
	e.Accept(8, 0)
	expect(`{"_id":1,"n":3}`, "000000000802020600")

	s.Metadata = Metadata{"op"}
	e, _ = New(s, Collection{Namespace: orders, Schema: stored})
	expect(`{"_id":1,"n":3}`, "3 [_op string]")
	s.Flatten = "_"
	if _, err := New(s, Collection{Namespace: orders, Schema: stored}); err == nil || !strings.Contains(err.Error(), "TAILRACE_FLATTEN") {
		t.Errorf("with another FLATTEN: %v", err)
	}
}

func TestEarlierVersionIgnoresLaterMetadata(t *testing.T) {
	first := newEncoder(t, "FORMAT=document", "ENCODING=connect", "METADATA_FIELDS=op")
	event := write(t, "insert", `"fullDocument":{"_id":1,"n":2}`)
	records, _ := first.Encode(new(Output), event)
	later, _ := New(mustSettings(t, "FORMAT=document", "ENCODING=connect", "METADATA_FIELDS=op,time"), Collection{Schema: first.Accepted().Stored})
	at, err := later.At(ConnectVersion(records[0].Value))
	if err != nil {
		t.Fatal(err)
	}
	if got := at.Comparable(new(Output), records[0].Value, records[0].Headers); string(got) != `{"_id":1,"n":2` {
		t.Errorf("compares %s", got)
	}
	if _, err := at.Encode(new(Output), event); err != nil {
		t.Error(err)
	}
	if _, err := at.Encode(new(Output), write(t, "insert", `"fullDocument":{"_id":1,"m":2}`)); !errors.Is(err, ErrSchemaPending) {
		t.Errorf("a document that does not fit gives %v", err)
	}
}

func TestDeleteAndReferenceAreRows(t *testing.T) {
	e := newEncoder(t, "FORMAT=document", "ENCODING=json-schema", "METADATA_FIELDS=Deleted, op,time,position,op,", anyRegistry)
	const facts = `"_time":1798862858000,"_position":"` + token + `"}`
	records, err := e.Reference(new(Output), write(t, "insert", `"fullDocument":{"_id":1,"n":2}`))
	if want := `{"_id":1,"_deleted":false,"_op":"insert",` + facts; err != nil || string(records[0].Value[5:]) != want {
		t.Errorf("a reference is %q", brief(records, err))
	}
	records, err = e.Encode(new(Output), write(t, "delete", `"fullDocumentBeforeChange":{"_id":1,"n":2}`))
	if want := `{"_id":1,"_deleted":true,"_op":"delete",` + facts; err != nil || string(records[0].Value[5:]) != want {
		t.Errorf("a delete is %q", brief(records, err))
	}
}

func TestDeadKeyGetsTheRowOfItsDelete(t *testing.T) {
	for _, keys := range []string{"text", "avro", "protobuf", "json-schema", "connect"} {
		for _, ids := range [][]string{{`-7`}, {`"a"`, `{"k":1}`}, {`{"$oid":"596e275826f08b2730779e1f"}`, `7`}, {`{"$uuid":"3b241101-e2bb-4255-8caf-4136c566a962"}`}} {
			e := newEncoder(t, "FORMAT=document", "ENCODING=connect", "METADATA_FIELDS=deleted", "KEY=namespace-id", "KEY_ENCODING="+keys, anyRegistry)
			for _, id := range ids {
				records, err := e.Encode(new(Output), view(t, bsontest.Parse(`{"operationType":"delete","documentKey":{"_id":`+id+`}}`)))
				if err != nil {
					t.Fatal(err)
				}
				if dead := e.Tombstone(new(Output), records[0].Key, []byte(token)); dead.Value == nil || !bytes.Equal(dead.Value, records[0].Value) {
					t.Errorf("the %s key of %s gives %s, want %s", keys, id, dead.Value, records[0].Value)
				}
				other := bytes.Replace(records[0].Key, []byte(`shop.orders"`), []byte(`shop.others"`), 1)
				if keys == "avro" || keys == "protobuf" {
					other = bytes.Replace(other, []byte("shop.orders"), []byte("shop.others"), 1)
				}
				if !e.OwnsKey(records[0].Key) || e.OwnsKey(other) {
					t.Errorf("it does not tell the %s key %q from %q", keys, records[0].Key, other)
				}
			}
		}
	}
}

func TestTypedKeysAreEqualExactlyWhenTheirIDsAre(t *testing.T) {
	for _, first := range []string{`1`, `"a"`, `{"$oid":"596e275826f08b2730779e1f"}`} {
		e := newEncoder(t, "FORMAT=document", "KEY_ENCODING=avro", anyRegistry)
		e.Learn(documents(`{"_id":` + first + `}`))
		classes := map[string]int{}
		lookalike := []bsoncore.Value{bsontest.Parse(`{"v":"{\"_id\":1}"}`).Lookup("v")}
		for class, ids := range append(bsontest.IDClasses(), lookalike) {
			for _, id := range ids {
				records, err := e.Encode(new(Output), row(t, bsoncore.NewDocumentBuilder().AppendValue("_id", id).Build()))
				if err != nil {
					t.Fatal(err)
				}
				classes[string(records[0].Key)] = class
				if len(classes) != class+1 {
					t.Fatalf("after %s, the id %s gives the key %q", first, id, records[0].Key)
				}
			}
		}
	}
}

func TestTypedKeyHasTheFieldsOfItsKind(t *testing.T) {
	insert := view(t, bsontest.Parse(`{"operationType":"insert","documentKey":{"a.b":"x","_id":1},"fullDocument":{"_id":1,"a":{"b":"x"},"n":2}}`))
	for settings, want := range map[string]string{
		"KEY=id":           `{"_id":1}`,
		"KEY_FIELD=a.b,n":  `{"a_b":"x","n":2}`,
		"KEY=namespace-id": `{"ns":"shop.orders","_id":1}`,
		"KEY=document-key": `{"_id":1,"documentKey":"{\"a.b\":\"x\",\"_id\":1}"}`,
	} {
		e := newEncoder(t, settings, "KEY_ENCODING=json-schema", anyRegistry)
		if records, err := e.Encode(new(Output), insert); err != nil || string(records[0].Key[5:]) != want {
			t.Errorf("%s: %q", settings, brief(records, err))
		}
		records, err := e.Encode(new(Output), view(t, bsontest.Parse(`{"operationType":"drop"}`)))
		if err != nil || e.keys.typed.read(records[0].Key) == nil {
			t.Errorf("%s: a drop gives %q", settings, brief(records, err))
		}
	}
}

func TestPinnedSchemaTakesAnyDocument(t *testing.T) {
	const sample = `{"_id":1,"a":{"n":1},"lines":[{"sku":"x"}],"price":{"$numberDecimal":"1.5"},"unit price":2}`
	const later = sample + "\n" + `{"_id":1,"a":{"n":"x"},"lines":[{"size":1}],"price":0.5,"new":true}`
	for flatten, want := range map[string]string{
		"":  `{"a":{"_extra":"{\"n\":\"x\"}"},"lines":[{"_extra":"{\"size\":1}"}],"_extra":"{\"price\":0.5,\"new\":true}","_op":"snapshot"}`,
		"_": `{"lines":"[{\"size\":1}]","_extra":"{\"price\":0.5,\"new\":true}","a__extra":"{\"n\":\"x\"}","_op":"snapshot"}`,
	} {
		variables := []string{"FLATTEN=" + flatten, "METADATA_FIELDS=op"}
		table, _, err := Infer(mustSettings(t, variables...), Collection{Namespace: orders}, documents(sample))
		path := filepath.Join(t.TempDir(), "orders.avsc")
		if err := errors.Join(err, os.WriteFile(path, []byte(wire.Avro.Print(table.WithExtras().Value(), 0)), 0o600)); err != nil {
			t.Fatal(err)
		}
		want = rows(t, sample, sample, variables...) + "\n" + want
		if got := rows(t, "", later, append(variables, "AVRO_SCHEMA="+path)...); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestDocumentThatFitsAllocatesNothing(t *testing.T) {
	event := row(t, bsontest.Parse(`{"_id":{"day":1},"map":{"7":1},"9":2,"none":[],"n":[1,2.5],"mixed":[1,"a"],"d":{"$numberDecimal":"-1E+20"},
		"odd":{"$numberDouble":"Infinity"},"u":{"$uuid":"3b241101-e2bb-4255-8caf-4136c566a962"},"grid":[[1]]}`))
	for _, encoding := range []string{"avro", "protobuf", "json-schema", "connect"} {
		e, out := newEncoder(t, "FORMAT=document", "ENCODING="+encoding, "KEY_ENCODING="+encoding, "AVRO_SCHEMA=infer", anyRegistry), new(Output)
		e.Learn(documents(`{"_id":1,"n":"x","odd":1.5,"mixed":1}`))
		if allocations := testing.AllocsPerRun(20, func() {
			if _, err := e.Encode(out, event); err != nil {
				t.Fatal(err)
			}
		}); allocations != 0 {
			t.Errorf("%s: %v allocations", encoding, allocations)
		}
	}
}

func TestTableSettingsThatCannotWorkAreRefused(t *testing.T) {
	for settings, variable := range map[string]string{
		"ENCODING=protobuf":                      "SCHEMA_REGISTRY_URL",
		"KEY_ENCODING=avro":                      "SCHEMA_REGISTRY_URL",
		"ENCODING=connect FORMAT=cloudevents":    "ENCODING",
		"KEY_ENCODING=connect KEY=plain":         "KEY_ENCODING",
		"KEY_ENCODING=connect FORMAT=outbox":     "KEY_ENCODING",
		"ENCODING=connect FLATTEN=.":             "FLATTEN",
		"ENCODING=avro FLATTEN=_ " + anyRegistry: "FLATTEN",
		"ENCODING=connect FORMAT=document AVRO_SCHEMA=validator METADATA_FIELDS=op": "METADATA_FIELDS",
	} {
		if _, err := parseSettings(strings.Fields(settings)...); err == nil || !strings.HasPrefix(err.Error(), "TAILRACE_"+variable+":") {
			t.Errorf("%s: %v", settings, err)
		}
	}
}

// A topic may hold any bytes as a key.
func FuzzDeadKeyOfAnyBytesGetsARecord(f *testing.F) {
	var encoders []*Encoder
	for _, keys := range []string{"text", "avro", "protobuf", "json-schema", "connect"} {
		e := newEncoder(f, "FORMAT=document", "ENCODING=connect", "METADATA_FIELDS=deleted", "KEY=namespace-id", "KEY_ENCODING="+keys, anyRegistry)
		records, _ := e.Encode(new(Output), view(f, bsontest.OrderEvent()))
		f.Add(records[0].Key)
		encoders = append(encoders, e)
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		for _, e := range encoders {
			e.OwnsKey(key)
			if dead := e.Tombstone(new(Output), key, []byte(token)); dead.Value != nil && !json.Valid(dead.Value) {
				t.Errorf("%q gives %s", key, dead.Value)
			}
		}
	})
}
