package readers

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"tailrace/internal/extjson/bsontest"
	"tailrace/internal/format"
)

const order = `{"type":"record","name":"Order","namespace":"shop","fields":[
{"name":"_id","type":"int"},
{"name":"state","type":{"type":"enum","name":"State","symbols":["open","paid"]}},
{"name":"unit_price","type":{"type":"fixed","name":"Money","size":20,"logicalType":"decimal","precision":10,"scale":2},"tailrace.field":"unit price"},
{"name":"weight","type":["float","null"]},
{"name":"n","type":["null","long","double","string"]},
{"name":"mixed","type":{"type":"array","items":["long","string"]}},
{"name":"gaps","type":{"type":"array","items":["null","long"]}},
{"name":"stock","type":{"type":"map","values":{"type":"array","items":"int"}}},
{"name":"none","type":["null",{"type":"map","values":"int"}]},
{"name":"next","type":["null","Order"]},
{"name":"unit","type":"string","default":"kg"},
{"name":"tax","type":{"type":"bytes","logicalType":"decimal","precision":4,"scale":2},"default":"\u00ff"},
{"name":"box","type":{"type":"record","name":"Box","fields":[{"name":"sides","type":{"type":"array","items":"int"}}]},"default":{"sides":[1,2]}}]}`

func TestAvroSchemaServesTheOtherEncodings(t *testing.T) {
	path := filepath.Join(t.TempDir(), "order.avsc")
	check(t, os.WriteFile(path, []byte(order), 0o600))
	const document = `{"_id":-7,"state":"paid","unit price":{"$numberDecimal":"-19.9"},"weight":0.5,"n":2.5,"mixed":[1,"a"],"gaps":[1,null],
		"stock":{"a":[1],"b":[]},"none":{},"next":{"_id":8}}`
	const want = `map[_id:-7 box:map[sides:[1 2]] gaps:[1 <nil>] mixed:[1 "a"] n__double:2.5 next:{"_id":8} none:map[] state:paid ` +
		`stock:map[a:[1] b:[]] tax:-1/100 unit:kg unit_price:-199/10 weight:0.5]`
	for _, encoding := range []string{"protobuf", "json-schema", "connect"} {
		encoder, err := format.New(settingsOf(t, "FORMAT=document", "ENCODING="+encoding, "AVRO_SCHEMA="+path), format.Collection{DryRun: true})
		check(t, err)
		records, err := encoder.Encode(new(format.Output), snapshotOf(t, bsontest.Parse(document)))
		check(t, err)
		var text string
		if schema := encoder.Accepted().Value; schema != nil {
			text = schema.Text
		}
		if got := fmt.Sprint(decoders[encoding](t, text)(records[0].Value)); got != want {
			t.Errorf("%s:\n got %s\nwant %s", encoding, got, want)
		}
	}
}
