package format

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson/bsontest"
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
