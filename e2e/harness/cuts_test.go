package harness

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestValidatorLetsARowOrAWriteFollowAnArrival(t *testing.T) {
	writes := []Write{{1, "insert", 1}, {1, Arrival, 5}, {1, "update", 6}}
	insert, update := recordOf(writes[0], 1), recordOf(writes[2], 5)
	row := func(version int64, position int) Record { return recordOf(Write{1, "snapshot", version}, position) }
	for name, test := range map[string]struct {
		records []Record
		fault   string
	}{
		"copied before the update":    {[]Record{insert, row(1, 2), row(5, 3), update}, ""},
		"copied after it":             {[]Record{insert, update, row(6, 6)}, ""},
		"row from before the arrival": {[]Record{insert, row(5, 2), row(1, 3)}, "the row shows write 1"},
		"row from the future":         {[]Record{insert, row(6, 2)}, "the row shows write 3"},
		"lost update":                 {[]Record{insert, row(5, 2)}, "is missing"},
		"lost insert":                 {[]Record{update}, "follows write 0"},
	} {
		err := Validate(test.records, writes, Rules{Partitions: 1})
		if (err == nil) != (test.fault == "") || !strings.Contains(fmt.Sprint(err), test.fault) {
			t.Errorf("%s: got %v, want %q", name, err, test.fault)
		}
	}
}

func TestReplicaIsEmptiedByADropAndNotFilledByADelta(t *testing.T) {
	var records []Record
	for i, write := range []Write{{1, "insert", 1}, {0, "drop", 0}, {2, "update", 2}, {3, "snapshot", 3}, {3, "update", 4}} {
		records = append(records, recordOf(write, i))
	}
	if got, drops := replicate(records, 1); drops != 1 || !maps.Equal(got, map[string]int64{`{"_id":3}`: 4}) {
		t.Errorf("got %v after %d drops", got, drops)
	}
}
