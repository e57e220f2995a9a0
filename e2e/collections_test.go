//go:build e2e

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestDropAndRecreateReachConsumers(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"OwnCursor":                 nil,
		"FilterThatHidesInvalidate": {`PIPELINE=[{"$match":{"operationType":"insert"}}]`},
		"DatabaseCursor":            {"SCOPE=database"},
		"ClusterCursor":             {"SCOPE=cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set(append(settings, "TOPIC_PARTITIONS=1")...)
			bridge := s.Run()
			s.put("orders", bson.M{"_id": 1})
			s.do(`{"drop":"orders"}`)
			s.put("orders", bson.M{"_id": 2})
			s.do(`{"dropDatabase":1}`)
			s.expect(s.NS("orders"), "insert 1", "drop", "insert 2", "drop")
			bridge.Stop()

			s.put("orders", bson.M{"_id": 3})
			s.do(`{"drop":"orders"}`)
			s.put("orders", bson.M{"_id": 4})
			s.Run()
			s.expect(s.NS("orders"), "insert 1", "drop", "insert 2", "drop", "insert 3", "drop", "insert 4")
			if s.audited("drop", s.NS("orders")); strings.HasPrefix(fmt.Sprint(settings), "[SCOPE") {
				s.audited("dropDatabase", s.DB.Name())
			}
		})
	}
}

func TestDropGoesToEveryPartitionAndOtherDDLToTheAuditTopic(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Run()
	s.do(`{"create":"orders"}`)
	s.do(`{"createIndexes":"orders","indexes":[{"key":{"sku":1},"name":"sku"}]}`)
	s.do(`{"drop":"orders"}`)
	records := s.expect(s.NS("orders"), "drop", "drop", "drop")
	if partitions := 1<<records[0].Partition | 1<<records[1].Partition | 1<<records[2].Partition; partitions != 0b111 {
		t.Errorf("the drop is in the partitions %03b", partitions)
	}
	if s.audited("drop", s.NS("orders")); s.major() >= 6 {
		s.audited("create", s.NS("orders"))
		s.audited("createIndexes", s.NS("orders"))
	}
}

func TestRenameOrOutOverACollectionIsAnnouncedAndGetsASnapshot(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	s.Run()
	s.put("orders", bson.M{"_id": 1})
	s.put("staging", bson.M{"_id": 2})
	s.doIn("admin", `{"renameCollection":%q,"to":%q,"dropTarget":true}`, s.NS("staging"), s.NS("orders"))
	s.expect(s.NS("orders"), "insert 1", "rename", "snapshot 2")
	s.put("staging", bson.M{"_id": 3})
	s.do(`{"aggregate":"staging","pipeline":[{"$out":"orders"}],"cursor":{}}`)
	s.expect(s.NS("orders"), "insert 1", "rename", "snapshot 2", "rename", "snapshot 3")
	s.put("orders", bson.M{"_id": 4})
	s.doIn("admin", `{"renameCollection":%q,"to":%q}`, s.NS("orders"), s.NS("archive"))
	s.put("orders", bson.M{"_id": 5})
	s.expect(s.NS("orders"), "insert 1", "rename", "snapshot 2", "rename", "snapshot 3", "insert 4", "rename", "insert 5")
	s.audited("rename", s.NS("orders"))
}

func TestPatternFindsNewCollectionsAndNoTemporaryOnes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	database := s.DB.Name()
	s.Set("WATCH="+database+"*.*", "EXCLUDE="+database+"*.secret*, ", "TOPIC_PARTITIONS=1")
	s.Run()
	s.put("secrets", bson.M{"_id": 1})
	s.put("orders", bson.M{"_id": 1})
	s.do(`{"aggregate":"orders","pipeline":[{"$out":"totals"}],"cursor":{}}`)
	s.expect(s.NS("totals"), "rename", "snapshot 1")
	s.doIn("admin", `{"renameCollection":%q,"to":%q}`, s.NS("orders"), database+"b.moved")
	s.expect(database+"b.moved", "rename", "snapshot 1")
	s.expect(s.NS("orders"), "insert 1", "drop")

	want := []string{s.NS("orders"), s.NS("totals"), database + "b.moved", s.Name + ".audit", s.CheckpointTopic}
	if slices.Sort(want); !slices.Equal(s.topicNames(), want) {
		t.Errorf("the topics are %q, want %q", s.topicNames(), want)
	}
}

func TestViewsAndTimeSeriesAreRefusedByNameAndReportedUnderAPattern(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.do(`{"create":"recent","viewOn":"orders","pipeline":[]}`)
	s.do(`{"create":"readings","timeseries":{"timeField":"at"}}`)
	for name, reason := range map[string]string{"recent": "is a view", "readings": "is a time-series collection"} {
		s.Watch("orders", name)
		s.exits(s.Command("run"), 2, "TAILRACE_WATCH", s.NS(name)+" "+reason)
	}
	if topics := s.topicNames(); len(topics) > 0 {
		t.Fatalf("a refused start created %q", topics)
	}

	s.Watch("*")
	bridge := s.Run()
	s.do(`{"insert":"readings","documents":[{"at":{"$date":"2026-01-01T00:00:00Z"}}]}`)
	s.put("orders", bson.M{"_id": 1})
	s.expect(s.NS("orders"), "insert 1")
	for _, reason := range []string{"is a view", "is a time-series collection"} {
		if count := strings.Count(bridge.Log(), reason); count != 1 {
			t.Errorf("%q is logged %d times", reason, count)
		}
	}
	if topics := s.topicNames(); len(topics) != 3 {
		t.Errorf("the topics are %q", topics)
	}
}

func TestAwkwardCollectionNamesGetLegalDistinctStableTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", "TOPIC=some-long-prefix.{db}.{collection}")
	long := strings.Repeat("x", 240-len(s.DB.Name()))
	names := []string{"a.b", "a_b", "a b", "заказы", "订单", long + "1", long + "2"}
	for id := range 2 {
		bridge := s.Run()
		for _, name := range names {
			s.put(name, bson.M{"_id": id})
		}
		harness.Eventually(t, "a topic for each collection", func() error {
			if topics := s.topicNames(); len(topics) != len(names)+2 {
				return fmt.Errorf("the topics are %q", topics)
			}
			return nil
		})
		var seen []string
		for _, topic := range s.topicNames() {
			if strings.HasPrefix(topic, "some-long-prefix.") {
				records := s.expect(topic, []string{"insert 0", "insert 1"}[:id+1]...)
				seen = append(seen, strings.TrimPrefix(records[id].Header("tailrace.ns"), s.NS("")))
			}
		}
		if slices.Sort(seen); !slices.Equal(seen, slices.Sorted(slices.Values(names))) {
			t.Fatalf("the topics hold %q", seen)
		}
		bridge.Stop()
	}
}

func TestRulesAndScopesChooseTheCursors(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "*")
	s.Set("TOPIC_PARTITIONS=1", "RULE_CACHE_MATCH="+s.NS("cache_*"), "RULE_CACHE_FORMAT=key", "RULE_CACHE_TOPIC={name}.keys",
		"RULE_FULL_MATCH="+s.NS("users"), "RULE_FULL_FULL_DOCUMENT=lookup")
	s.Run()
	for _, name := range []string{"orders", "users", "cache_pages", "logs"} {
		s.put(name, bson.M{"_id": 1, "body": "private"})
		s.set(name, 1, bson.M{"seen": true})
	}
	for name, hasDocument := range map[string]bool{"orders": false, "users": true, "logs": false} {
		if update := s.expect(s.NS(name), "insert 1", "update 1")[1]; update.Field("fullDocument").IsZero() == hasDocument {
			t.Errorf("the update of %s is %v", name, update)
		}
	}
	for _, record := range s.expect(s.Name+".keys", "insert 1", "update 1") {
		if record.Value == nil || strings.Contains(string(record.Value), "private") || record.Header("tailrace.ns") != s.NS("cache_pages") {
			t.Errorf("the key record is %v", record)
		}
	}

	// The DBA sees whose cursors these are: one for the name, and one for each kind under the pattern.
	harness.Eventually(t, "three signed cursors", func() error {
		operations := s.doIn("admin", `{"aggregate":1,"cursor":{},"pipeline":[{"$currentOp":{}},{"$match":{"appName":%q,"op":"getmore"}},
			{"$group":{"_id":"$command.comment"}}]}`, "tailrace-"+s.Name).String()
		if workers := regexp.MustCompile("tailrace "+s.Name+" worker ").FindAllString(operations, -1); len(workers) != 3 {
			return fmt.Errorf("the server shows %s", operations)
		}
		return nil
	})
}
