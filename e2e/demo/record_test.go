package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"tailrace/e2e/harness"
)

func TestBriefLineShowsOnlyWhatTheEventHas(t *testing.T) {
	for _, c := range []struct{ op, value, want string }{
		{"insert", `{"fullDocument":{"_id":1,"n":2}}`, `    insert  {"_id":1}  {"_id":1,"n":2}`},
		{"update", `{"updateDescription":{"updatedFields":{"n":3}}}`, `    update  {"_id":1}  {"n":3}`},
		{"delete", `{"documentKey":{"_id":1}}`, `    delete  {"_id":1}`},
	} {
		record := &kgo.Record{Key: []byte(`{"_id":1}`), Value: []byte(c.value), Headers: []kgo.RecordHeader{{Key: "tailrace.op", Value: []byte(c.op)}}}
		if got, err := inBrief(harness.Record{Record: record}); got != c.want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
}
