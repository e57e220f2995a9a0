package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// recordOf is what a correct bridge publishes for a write, in partition 0.
func recordOf(write Write, position int) Record {
	value := fmt.Sprintf(`{"fullDocument":{"v":%d}}`, write.Version)
	if write.Op == "update" {
		value = fmt.Sprintf(`{"updateDescription":{"updatedFields":{"v":%d}}}`, write.Version)
	}
	return Record{&kgo.Record{Key: []byte(write.Key()), Value: []byte(value), Headers: []kgo.RecordHeader{
		{Key: "tailrace.op", Value: []byte(write.Op)},
		{Key: "tailrace.ns", Value: []byte("shop.orders")},
		{Key: "tailrace.position", Value: fmt.Appendf(nil, "%08d", position)},
	}}}
}

func TestValidatorNamesEachFault(t *testing.T) {
	writes := []Write{{1, "insert", 1}, {1, "update", 2}, {1, "update", 3}}
	a, b, c := recordOf(writes[0], 1), recordOf(writes[1], 2), recordOf(writes[2], 3)
	row := func(version int64, position int) Record { return recordOf(Write{1, "snapshot", version}, position) }
	misplaced := recordOf(writes[0], 1)
	misplaced.Partition = 1
	for name, test := range map[string]struct {
		records []Record
		rules   Rules
		fault   string
	}{
		"exact":                 {[]Record{a, b, c}, Once, ""},
		"allowed replay":        {[]Record{a, b, a, b, c}, AtLeastOnce, ""},
		"forbidden replay":      {[]Record{a, b, b, c}, Once, "a replay"},
		"lost tail":             {[]Record{a, b}, Once, "is missing"},
		"gap":                   {[]Record{a, c}, Once, "write 3 of its document follows write 1"},
		"reordered":             {[]Record{a, c, b}, AtLeastOnce, "follows write 1"},
		"replay under new name": {[]Record{a, b, c, recordOf(writes[2], 4)}, AtLeastOnce, "follows write 3"},
		"stale value wins":      {[]Record{a, b, c, b}, AtLeastOnce, "stale"},
		"foreign key":           {[]Record{recordOf(Write{2, "insert", 1}, 1)}, Once, "no such document"},
		"wrong partition":       {[]Record{misplaced}, Once, "belongs in partition 0"},
		"copy, then stream":     {[]Record{row(2, 2), c}, Rules{Copied: true}, ""},
		"row from the past":     {[]Record{b, row(1, 3)}, Rules{Copied: true}, "the row shows write 1"},
		"row from the future":   {[]Record{b, row(3, 3)}, Rules{Copied: true}, "the row shows write 3"},
	} {
		test.rules.Partitions = 1
		err := Validate(test.records, writes, test.rules)
		if (err == nil) != (test.fault == "") || !strings.Contains(fmt.Sprint(err), test.fault) {
			t.Errorf("%s: got %v, want %q", name, err, test.fault)
		}
	}
}

func TestFoldSeesMissingStaleAndDeadKeys(t *testing.T) {
	put := func(key string, value []byte) Record { return Record{&kgo.Record{Key: []byte(key), Value: value}} }
	document, err := bson.Marshal(bson.M{"v": 2})
	Must(t, err)
	old, current := []byte(`{"v":1}`), []byte(`{"v":2}`)
	for name, test := range map[string]struct {
		records []Record
		equal   bool
	}{
		"equal":   {[]Record{put("a", old), put("b", old), put("a", current), put("b", nil)}, true},
		"as BSON": {[]Record{put("a", document)}, true},
		"missing": {nil, false},
		"stale":   {[]Record{put("a", current), put("a", old)}, false},
		"dead":    {[]Record{put("a", current), put("b", old)}, false},
	} {
		if err := CompareFolded(test.records, []bson.Raw{document}); (err == nil) != test.equal {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
