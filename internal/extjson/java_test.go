package extjson

import (
	"testing"

	"tailrace/internal/extjson/bsontest"
)

func TestSpellingDiffersFromJava(t *testing.T) {
	const (
		doubles = `[0.001,1e-4,9999999.0,1e7,-1.5e300,5e-324,{"$numberDouble":"NaN"}]`
		types   = `[{"$numberLong":"1"},{"$date":{"$numberLong":"-1"}},{"$binary":{"base64":"AA==","subType":"8a"}}]`
		text    = `"\u001f\u007fé\u0301\u20c0😀"` // U+20C0 is new in Unicode 14
	)
	for _, c := range []struct {
		dialect     *Dialect
		value, want string
	}{
		{DebeziumDocument, doubles, `[0.001,1.0E-4,9999999.0,1.0E7,-1.5E300,4.9E-324,NaN]`},
		{MongoKafkaSimplified, doubles, `[0.001, 1.0E-4, 9999999.0, 1.0E+7, -1.5E+300, 4.9E-324, {"$numberDouble": "NaN"}]`},
		{MongoKafkaDefault, types, `[{"$numberLong": "1"}, {"$date": -1}, {"$binary": "AA==", "$type": "8A"}]`},
		{MongoKafkaExtended, types, `[{"$numberLong": "1"}, {"$date": {"$numberLong": "-1"}}, {"$binary": {"base64": "AA==", "subType": "8A"}}]`},
		{MongoKafkaSimplified, types, `[1, "1969-12-31T23:59:59.999Z", "AA=="]`},
		{Connect, types, `[1,-1,"AA=="]`},
		{DebeziumID, text, `"\u001f\u007fé\u0301\u20c0\ud83d\ude00"`},
		{Connect, text, `"\u001F` + "\u007fé\u0301\u20c0" + `\uD83D\uDE00"`},
	} {
		if got, _, err := c.dialect.AppendValue(nil, bsontest.Parse(`{"v":`+c.value+`}`).Lookup("v")); string(got) != c.want {
			t.Errorf("%s:\n got %s %v\nwant %s", c.value, got, err, c.want)
		}
	}
}
