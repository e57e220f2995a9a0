package avro

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	avrolib "github.com/iskorotkov/avro/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format/fields"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
	"tailrace/internal/setting"
)

func fromFile(t *testing.T, schema string) Source {
	t.Helper()
	path := filepath.Join(t.TempDir(), "schema.avsc")
	if err := os.WriteFile(path, []byte(schema), 0o600); err != nil {
		t.Fatal(err)
	}
	return Source(path)
}

// readBack returns, as JSON, what the library's own decoder makes of our bytes.
func readBack(t *testing.T, source Source, subject Subject, document string) string {
	t.Helper()
	schema, record, err := source.Load(subject)
	if err != nil {
		t.Fatal(err)
	}
	encoded, _, err := new(typed.Walker).Append(nil, typed.New(record, wire.Avro, nil), typed.Row{Document: bsontest.Parse(document)})
	if err != nil {
		return err.Error()
	}
	var decoded map[string]any
	if err := avrolib.Unmarshal(avrolib.MustParse(schema), encoded, &decoded); err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(decoded)
	return string(text)
}

func TestValueIsExactOrRefused(t *testing.T) {
	const (
		mismatch = `its field "v" holds a`
		money    = `{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}`
		line     = `{"type":"array","items":{"type":"record","name":"Line","fields":[{"name":"n","type":"int"},` +
			`{"name":"unit","type":"string","default":"kg"},{"name":"next","type":["Line","null"]}]}}`
	)
	for _, c := range [][3]string{
		{`"int"`, `{"$numberLong":"-5"}`, `{"v":-5}`},
		{`"int"`, `2147483648`, mismatch},
		{`"long"`, `2.0`, `{"v":2}`},
		{`"long"`, `2.5`, mismatch},
		{`"long"`, `null`, mismatch},
		{`"double"`, `9007199254740993`, mismatch},
		{`"double"`, `0.1`, `{"v":0.1}`},
		{`"float"`, `0.5`, `{"v":0.5}`},
		{`"float"`, `0.1`, mismatch},
		{`"boolean"`, `true`, `{"v":true}`},
		{`"string"`, `{"$oid":"596e275826f08b2730779e1f"}`, `{"v":"596e275826f08b2730779e1f"}`},
		{`"string"`, `{"$numberDecimal":"1.50"}`, `{"v":"1.50"}`},
		{`"string"`, `7`, mismatch},
		{`"bytes"`, `{"$binary":{"base64":"AAH+","subType":"00"}}`, `{"v":"AAH+"}`},
		{millis, `{"$date":"2023-11-14T22:13:20.123Z"}`, `{"v":"2023-11-14T22:13:20.123Z"}`},
		{`{"type":"int","logicalType":"date"}`, `{"$date":"2023-11-14T22:13:20Z"}`, mismatch},
		{money, `{"$numberDecimal":"-1.28"}`, `{"v":"-32/25"}`},
		{money, `19.9`, `{"v":"199/10"}`},
		{money, `{"$numberDecimal":"1.234"}`, mismatch},
		{money, `1000`, mismatch},
		{`{"type":"enum","name":"E","symbols":["a","b"]}`, `"b"`, `{"v":"b"}`},
		{`{"type":"enum","name":"E","symbols":["a","b"]}`, `"secret"`, mismatch},
		{`{"type":"map","values":["null","int","string"]}`, `{"a":1,"b":"x","c":null}`, `{"v":{"a":1,"b":"x","c":null}}`},
		{jsonText, `{"a":[{"$minKey":1}]}`, `{"v":"{\"a\":[{\"$minKey\":1}]}"}`},
		{line, `[]`, `{"v":[]}`},
		{line, `[{"next":{"n":2,"unit":"g"},"n":1}]`, `{"v":[{"n":1,"next":{"Line":{"n":2,"next":null,"unit":"g"}},"unit":"kg"}]}`},
		{line, `[{"n":1},{"n":1,"next":{"n":"secret"}}]`, `its field "v.1.next.n" holds a string`},
		{line, `[{"n":1,"extra":"secret"}]`, `its field "v.0.extra" is not in the schema`},
		{line, `[{"n":1,"n":2}]`, `its field "v.0.n" occurs twice`},
		{line, `[{}]`, `its field "v.0.n" is missing`},
	} {
		source := fromFile(t, `{"type":"record","name":"R","fields":[{"name":"v","type":`+c[0]+`}]}`)
		if got := readBack(t, source, Subject{}, `{"v":`+c[1]+`}`); !strings.Contains(got, c[2]) || strings.Contains(got, "secret") {
			t.Errorf("%s as %s:\n got %s\nwant %s", c[1], c[0], got, c[2])
		}
	}
}

func TestValidDocumentFitsTheSchemaOfItsValidator(t *testing.T) {
	filter, _ := fields.New(fields.Settings{Mask: setting.List{"lines.pin"}, Exclude: setting.List{"ssn"}, Rename: setting.List{"zip=post code"}})
	subject := Subject{Namespace: change.Namespace{Database: "my-shop", Collection: "2027.orders"}, Filter: filter}
	if _, _, err := Validator.Load(subject); err == nil || !strings.Contains(err.Error(), "no $jsonSchema") {
		t.Errorf("without a validator: %v", err)
	}
	subject.Options = bson.Raw(bsontest.Parse(`{"validator":{"$jsonSchema":{"required":["at","ssn","lines"],"properties":{
		"at":{"bsonType":"date"},"ssn":{"bsonType":"int"},"zip":{"type":["string","null"]},"n":{"bsonType":"number"},"free":{"bsonType":"object"},
		"lines":{"bsonType":"array","items":{"bsonType":"object","required":["pin"],"properties":{"pin":{"bsonType":"int"}}}}}}}}`))
	const document = `{"_id":7,"at":{"$date":"2023-11-14T22:13:20Z"},"n":1.5,"free":{"a":1},"lines":[{"pin":"***"}],"post code":"N1"}`
	for _, subject.Events = range []bool{false, true} {
		in := document
		if subject.Events {
			in = `{"_id":{"_data":"82"},"operationType":"delete","fullDocumentBeforeChange":` + document + `}`
		}
		const want = `{"_id":"7","at":"2023-11-14T22:13:20Z","free":"{\"a\":1}","lines":[{"pin":"***"}],"n":1.5,"post_code":"N1"}`
		if got := readBack(t, Validator, subject, in); !strings.Contains(got, want) {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestEnvelopeCarriesTheWholeDocument(t *testing.T) {
	if got := readBack(t, Envelope, Subject{}, `{"_id":1}`); got != `{"document":"{\"_id\":1}"}` {
		t.Error(got)
	}
}
