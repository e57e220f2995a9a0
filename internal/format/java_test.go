package format

import (
	"strings"
	"testing"
)

func TestConnectorsRecordsAreEscapedAsOnTheChosenJava(t *testing.T) {
	const unicode14, unicode16 = "\u20c0", "\u1c89"
	event := write(t, "update", `"fullDocument":{"_id":1,"a":"`+unicode14+unicode16+`"},"updateDescription":{"updatedFields":{"a":"`+unicode14+unicode16+`"}}`)
	for _, format := range []string{"debezium", "mongo-kafka"} {
		for release, want := range map[string][2]int{"": {0, 0}, "17": {0, 0}, "21": {2, 0}, "25": {2, 2}} {
			got := brief(newEncoder(t, "FORMAT="+format, "CONNECTOR_JAVA="+release).Encode(new(Output), event))
			if unescaped := [2]int{strings.Count(got, unicode14), strings.Count(got, unicode16)}; unescaped != want {
				t.Errorf("%s on Java %q leaves %v unescaped, want %v: %s", format, release, unescaped, want, got)
			}
		}
	}
}
