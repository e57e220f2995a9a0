//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func (s scene) createWithImages(collection string) {
	s.t.Helper()
	s.do(`{"create":%q,"changeStreamPreAndPostImages":{"enabled":true}}`, collection)
}

// liveKeys waits until a topic, folded by key, has exactly these.
func (s scene) liveKeys(topic string, want ...string) []harness.Record {
	s.t.Helper()
	return s.Reader(topic).Until("the keys of "+topic, func(records []harness.Record) error {
		latest := harness.Latest(records)
		maps.DeleteFunc(latest, func(_ string, record harness.Record) bool { return record.Value == nil })
		if got := slices.Sorted(maps.Keys(latest)); !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

func TestDocumentFollowsItsFieldsThroughChangesAndDrops(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needs(6, "pre-images")
	s.Watch("eu", "us")
	s.Set("FORMAT=document", "TOPIC={name}.{doc.tenant}", "KEY=namespace-id", "KEY_FIELD=number", "HEADERS=meta.user=actor", "DELIVERY=exactly-once")
	a, b := s.Name+".a", s.Name+".b"
	key := func(collection string, number int) string {
		return fmt.Sprintf(`{"ns":%q,"number":%d}`, s.NS(collection), number)
	}
	s.createWithImages("us")
	s.put("us", bson.M{"_id": 1, "tenant": "a", "number": 1})
	s.put("eu", bson.M{"_id": 1, "tenant": "a", "number": 1, "meta": bson.M{"user": "ann"}})
	s.exits(s.Command("run"), 2, "TAILRACE_TOPIC", `collMod: "eu"`)
	s.do(`{"collMod":"eu","changeStreamPreAndPostImages":{"enabled":true}}`)
	s.exits(s.Command("doctor"), 0, "no unique index")
	s.exits(s.Command("preview", "--limit", "2"), 0, a, "actor")

	s.Run()
	s.liveKeys(a, key("eu", 1), key("us", 1))
	s.set("eu", 1, bson.M{"tenant": "b"})
	s.set("eu", 1, bson.M{"number": 2})
	s.put("eu", bson.M{"_id": 2, "tenant": "a", "number": 3})
	s.put("eu", bson.M{"_id": 3, "tenant": "b", "number": 4})
	s.remove("eu", 3)
	s.put("us", bson.M{"_id": 2, "tenant": "b", "number": 2})
	s.liveKeys(a, key("eu", 3), key("us", 1))
	moved := harness.Latest(s.liveKeys(b, key("eu", 2), key("us", 2)))[key("eu", 2)]
	if moved.Op() != "insert" || moved.Header("actor") != "ann" || len(moved.Header("tailrace.time")) != 13 {
		t.Errorf("the moved document has the headers %v", moved.Headers)
	}
	s.exits(s.Command("verify", s.NS("eu")), 0)

	stray := &kgo.Record{Topic: a, Key: []byte(key("eu", 2)), Value: []byte(`{"_id":1}`)}
	harness.Must(t, s.Kafka.ProduceSync(t.Context(), stray).FirstErr())
	s.exits(s.Command("verify", s.NS("eu")), 1, `"number":2`)
	s.exits(s.Command("verify", s.NS("eu"), "--repair"), 0)
	s.liveKeys(b, key("eu", 2), key("us", 2))

	s.do(`{"drop":"eu"}`)
	s.liveKeys(a, key("us", 1))
	s.liveKeys(b, key("us", 2))
}

func TestApplyRefusesRoutedRecordsByName(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("SKIP_OPERATIONS=delete", "RULE_KEYED_MATCH="+m.NS("keyed"), "RULE_KEYED_KEY_FIELD=tenant",
		"RULE_ROUTED_MATCH="+m.NS("routed"), "RULE_ROUTED_TOPIC={db}.t-{doc.tenant}")
	m.put("keyed", bson.M{"tenant": "a"})
	m.put("routed", bson.M{"tenant": "a"})
	m.Run()
	m.expectCount(m.NS("t-a"), 1)
	applier := m.apply()
	applier.AwaitLog("parked", m.NS("keyed"), "TAILRACE_KEY_FIELD")
	applier.AwaitLog("parked", m.NS("routed"), "{doc.tenant}")
	m.hasCollections(applier)
}

func TestApplyWithoutAnAuditTopicRefusesRecordsThatMayBeIncomplete(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("AUDIT_TOPIC=off", "RULE_LOSSY_MATCH="+m.NS("lossy"), "RULE_LOSSY_DEAD_LETTER_TOPIC={name}.dead",
		"RULE_ROUTED_MATCH="+m.NS("routed"), "RULE_ROUTED_TOPIC={db}.t-{doc._id}")
	for _, name := range []string{"lossy", "routed", "plain"} {
		m.put(name, bson.M{"_id": 1})
	}
	m.Run()
	applier := m.apply()
	applier.AwaitLog("parked", m.NS("lossy"), "TAILRACE_DEAD_LETTER_TOPIC and TAILRACE_AUDIT_TOPIC=off")
	applier.AwaitLog("parked", m.NS("t-1"), "{doc._id}")
	m.equal(applier, "plain")
	m.hasCollections(applier, "plain")
}
