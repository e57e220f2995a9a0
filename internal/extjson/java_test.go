package extjson

import (
	"bytes"
	"hash/crc32"
	"testing"
	"unicode/utf16"

	"tailrace/internal/extjson/bsontest"
)

func TestSpellingAgreesWithJava(t *testing.T) {
	const (
		doubles = `[0.001,1e-4,9999999.0,1e7,-1.5e300,5e-324,{"$numberDouble":"NaN"}]`
		types   = `[{"$numberLong":"1"},{"$date":{"$numberLong":"-1"}},{"$binary":{"base64":"AA==","subType":"8a"}}]`
		text    = `"\u001f\u007fé\u0301\u20c0😀"` // U+20C0 is new in Unicode 14
	)
	for _, c := range []struct {
		dialect     *Dialect
		value, want string
	}{
		{Java17.DebeziumDocument, doubles, `[0.001,1.0E-4,9999999.0,1.0E7,-1.5E300,4.9E-324,NaN]`},
		{Java17.MongoKafkaSimplified, doubles, `[0.001, 1.0E-4, 9999999.0, 1.0E+7, -1.5E+300, 4.9E-324, {"$numberDouble": "NaN"}]`},
		{Java17.MongoKafkaDefault, types, `[{"$numberLong": "1"}, {"$date": -1}, {"$binary": "AA==", "$type": "8A"}]`},
		{Java17.MongoKafkaExtended, types, `[{"$numberLong": "1"}, {"$date": {"$numberLong": "-1"}}, {"$binary": {"base64": "AA==", "subType": "8A"}}]`},
		{Java17.MongoKafkaSimplified, types, `[1, "1969-12-31T23:59:59.999Z", "AA=="]`},
		{Connect, types, `[1,-1,"AA=="]`},
		{Java17.DebeziumID, text, `"\u001f\u007fé\u0301\u20c0\ud83d\ude00"`},
		{Connect, text, `"\u001F` + "\u007fé\u0301\u20c0" + `\uD83D\uDE00"`},
	} {
		if got, _, err := c.dialect.AppendValue(nil, bsontest.Parse(`{"v":`+c.value+`}`).Lookup("v")); string(got) != c.want {
			t.Errorf("%s:\n got %s %v\nwant %s", c.value, got, err, c.want)
		}
	}
}

// Each checksum is of the characters from U+007F to U+FFFF that Character.getType,
// on that release of Java, puts in a category which the driver leaves unescaped.
func TestEachJavaReleaseEscapesItsOwnCharacters(t *testing.T) {
	for release, want := range map[*Java]uint32{Java17: 0x84263613, Java21: 0xdc6d22cc, Java25: 0x544567d0} {
		var unescaped []byte
		for r := rune(del); r <= 0xffff; r++ {
			text := []byte(string(r))
			if got, _ := release.DebeziumID.escaping.Append(nil, text); bytes.Equal(got, text) && !utf16.IsSurrogate(r) {
				unescaped = append(unescaped, text...)
			}
		}
		if got := crc32.ChecksumIEEE(unescaped); got != want {
			t.Errorf("the checksum is %08x, want %08x", got, want)
		}
	}
}
