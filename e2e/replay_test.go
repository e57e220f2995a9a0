//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// nextSecond returns a time for replay that parts the writes before it from those after it.
func nextSecond() string {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(next))
	return next.Format(time.RFC3339)
}

// ofTheRun is what Debezium's records say of the process that made them.
var ofTheRun = regexp.MustCompile(`"ts_(ms|us|ns)":\d+|context\.runId [-0-9a-f]+`)

func TestReplayRepeatsTheRecordsOfOutboxRoutedAndDebeziumSettings(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings []string
		records  int // of the two, in the topic a
	}{
		"outbox":   {[]string{"FORMAT=outbox", "OUTBOX_TOPIC=NAME.{route}"}, 1},
		"routed":   {[]string{"TOPIC=NAME.{doc.aggregatetype}", "KEY_FIELD=aggregateid", "HEADERS=type", "SKIP_OPERATIONS=delete"}, 1},
		"debezium": {[]string{"FORMAT=debezium", "TOPIC=NAME.a"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			for _, setting := range append(test.settings, "TOPIC_PARTITIONS=1") {
				s.Set(strings.Replace(setting, "NAME", s.Name, 1))
			}
			s.do(`{"create":"orders"}`)
			s.Run()
			from := nextSecond()
			for id, route := range []string{"a", "b"} {
				s.put("orders", bson.M{"_id": id, "aggregatetype": route, "aggregateid": "key " + route, "type": "Placed", "payload": "text"})
			}
			first := s.Reader(s.Name + ".a").Await(test.records)
			if len(first) == 1 {
				first = slices.Concat(first, s.Reader(s.Name+".b").Await(1))
			}
			s.exits(s.Command("replay", s.NS("orders"), "--from", from, "--topic", s.Name+".again"), 0, "Replayed 2 records")
			text := func(r harness.Record) string {
				return ofTheRun.ReplaceAllString(fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers), "")
			}
			for i, again := range s.Reader(s.Name + ".again").Await(2) {
				if text(again) != text(first[i]) {
					t.Errorf("the bridge wrote\n%s\nand the replay\n%s", text(first[i]), text(again))
				}
			}
		})
	}
}
