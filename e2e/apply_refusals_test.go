//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func (m mirror) onCopy(command string, values ...any) {
	m.t.Helper()
	m.doIn(m.copy.Name(), command, values...)
}

func TestApplyRefusesItsOwnSource(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Writer("copied").Insert(3)
	m.Run()
	m.Writer("streamed").Insert(3)
	m.expectCount(m.NS("streamed"), 3)
	m.exits(m.launch([]string{"APPLY_RENAME"}, "apply").Wait(), 2, "TAILRACE_APPLY_URI", "own source")
	for _, settings := range [][]string{
		{"APPLY_RENAME=other.*=else.*", "APPLY_TOPICS=" + m.NS("copied")},
		{"APPLY_RENAME=" + m.NS("copied") + "=" + m.NS("streamed"), "APPLY_TOPICS=" + m.NS("copied") + "," + m.NS("streamed")},
		{"MONGO_URI", "APPLY_RENAME", "APPLY_TOPICS=" + m.NS("copied") + "," + m.NS("streamed")},
		{"MONGO_URI", "APPLY_RENAME", "APPLY_AUDIT_TOPIC=off", "APPLY_TOPICS=" + m.NS("copied") + "," + m.NS("streamed")},
	} {
		m.exits(m.apply(append([]string{"APPLY_EXISTING=replace", "NAME=" + m.Name + noise(4), "APPLY_AUDIT_TOPIC=" + m.Name + ".audit"}, settings...)...).Wait(), 1, "own source")
	}
	for _, name := range []string{"copied", "streamed"} {
		if got := len(m.contents(m.DB.Collection(name))); got != 3 {
			t.Errorf("%s has %d documents", name, got)
		}
	}
}

func (m mirror) expectCount(topic string, count int) {
	m.t.Helper()
	m.Reader(topic).Until("the records of "+topic, func(records []harness.Record) error {
		if len(records) < count {
			return fmt.Errorf("%d of %d", len(records), count)
		}
		return nil
	})
}

func TestApplyRefusesACollectionThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.do(`{"create":"ring","capped":true,"size":4096}`)
	m.onCopy(`{"create":"boxed","capped":true,"size":4096}`)
	m.onCopy(`{"insert":"taken","documents":[{"_id":"theirs"}]}`)
	for _, name := range []string{"ring", "boxed", "taken", "free"} {
		m.Writer(name).Insert(3)
	}
	m.Run()
	applier := m.apply()
	applier.AwaitLog("parked", m.NS("ring")+" is a capped collection")
	applier.AwaitLog("parked", "boxed on the target is a capped collection")
	applier.AwaitLog("parked", "taken on the target already holds other data", "TAILRACE_APPLY_EXISTING")
	m.equal(applier, "free")
	m.exits(m.command("apply", "--finish"), 1, "parked")
	applier.Stop()
	if got := m.contents(m.copy.Collection("taken")); len(got) != 1 {
		t.Fatalf("the refused collection has %v", got)
	}
	m.equal(m.apply("APPLY_EXISTING=replace"), "taken")
}

func TestApplyKeepsARestoredBackup(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	const backup = `{"insert":"orders","documents":[{"_id":1,"v":1},{"_id":2,"v":1}]}`
	m.do(backup)
	m.onCopy(backup)
	m.Run("SNAPSHOT=never")
	m.do(`{"createIndexes":"orders","indexes":[{"key":{"v":1},"name":"v"}]}`) // before any record
	m.set("orders", 1, bson.M{"v": 2})
	m.put("orders", bson.M{"_id": 3})
	m.onCopy(`{"insert":"orders","documents":[{"_id":3,"stale":true}]}`)
	m.equal(m.apply("APPLY_EXISTING=keep"), "orders")
	m.exits(m.launch([]string{"APPLY_EXISTING=keep"}, "apply", "--finish").Wait(), 0)
}

func TestApplyNeverPassesOverBadInput(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC_PARTITIONS=1")
	var rules []string
	for name, rule := range map[string]string{"relaxed": "ENCODING=relaxed", "plain": "ENCODING=plain", "keys": "FORMAT=key"} {
		rules = append(rules, "RULE_"+name+"_MATCH="+m.NS(name), "RULE_"+name+"_"+rule)
	}
	m.do(`{"insert":"plain","documents":[{"_id":"text","at":{"$date":"2020-01-01T00:00:00Z"}}]}`)
	bridge := m.Run(rules...)
	sound := []string{"foreign", "missing", "shape", "rejected", "trimmed", "dropped", "healthy"}
	for _, name := range append(sound, "relaxed", "keys") {
		m.do(`{"insert":%q,"documents":[{"_id":1,"a":{"b":1}},{"_id":2}]}`, name)
	}
	applier := m.apply()
	m.equal(applier, sound...)
	applier.Stop()

	harness.Must(t, m.Kafka.ProduceSync(t.Context(), &kgo.Record{Topic: m.NS("foreign"), Key: []byte("theirs"), Value: []byte("{}")}).FirstErr())
	m.onCopy(`{"delete":"missing","deletes":[{"q":{"_id":1},"limit":1}]}`)
	m.onCopy(`{"update":"shape","updates":[{"q":{"_id":1},"u":{"a":5}}]}`)
	m.onCopy(`{"collMod":"rejected","validator":{"_id":{"$ne":4}}}`)
	m.onCopy(`{"drop":"dropped"}`)
	m.remove("trimmed", 2)
	for _, name := range sound {
		m.do(`{"insert":%q,"documents":[{"_id":3},{"_id":4},{"_id":5}]}`, name)
		m.set(name, 1, map[bool]bson.M{true: {"a.b": 2}, false: {"v": 2}}[name == "shape"])
	}
	m.expectCount(m.NS("trimmed"), 7)
	var cut kadm.Offsets
	cut.AddOffset(m.NS("trimmed"), 0, 4, -1)
	_, err := m.Admin.DeleteRecords(t.Context(), cut)
	harness.Must(t, err)

	applier = m.apply()
	for name, texts := range map[string][]string{
		"relaxed":  {`offset 0, key {\"_id\":1}`, "lost its BSON types", "TAILRACE_ENCODING=bson or canonical"},
		"plain":    {`offset 0, key {\"_id\":\"text\"}`, "lost its BSON types"},
		"keys":     {"offset 0", "TAILRACE_FORMAT=event or document"},
		"foreign":  {"offset 2, key theirs", "not written by Tailrace", "TAILRACE_APPLY_SKIP=" + m.NS("foreign") + ":0:2"},
		"missing":  {`offset 5, key {\"_id\":1}`, "no such document", "tailrace snapshot " + m.NS("missing")},
		"shape":    {`offset 5, key {\"_id\":1}`, "does not fit", "a.b"},
		"rejected": {`offset 3, key {\"_id\":4}`, "rejects the insert", "validation"},
		"trimmed":  {"offset 2", "retention", "tailrace snapshot " + m.NS("trimmed")},
	} {
		applier.AwaitLog(append(texts, "parked", "topic "+m.NS(name)+", partition 0")...)
	}
	applier.AwaitLog("parked", "dropped on the target")
	m.equal(applier, "healthy")
	applier.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "parked")
	applier.AwaitAnswer("/metrics", http.StatusOK, `reason="misfit"`, `reason="gap"`, `reason="rejected"`, `reason="bad-record"`)
	if got := m.contents(m.copy.Collection("rejected")); len(got) != 3 {
		t.Errorf("all before the rejected write, and nothing after it, should be applied: %v", got)
	}

	// Each remedy works.
	m.onCopy(`{"collMod":"rejected","validator":{}}`)
	bridge.Stop()
	m.Run()
	recopied := []string{"relaxed", "plain", "keys", "missing", "shape", "trimmed", "dropped"}
	for _, name := range recopied {
		defer m.Launch(nil, "snapshot", m.NS(name)).Wait()
	}
	m.equal(applier, append(recopied, "rejected")...)
	applier.Stop()
	applier = m.apply("APPLY_SKIP=" + m.NS("foreign") + ":0:2")
	m.equal(applier, sound...)
	applier.AwaitReady()
}

func TestApplyRemovesDocumentsWhoseDeletesWereNeverPublished(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Writer("orders").Insert(10)
	bridge, applier := m.Run(), m.apply()
	m.equal(applier, "orders")
	m.exits(m.Command("snapshot", m.NS("orders")), 0)
	m.expectCount(m.NS("orders"), 20)
	m.set("orders", 1, bson.M{"v": "after an operator's copy"})
	m.equal(applier, "orders")
	if strings.Contains(applier.Log(), "dropping") {
		t.Error("an operator's copy has emptied the target")
	}
	loseDelete := func(id int) {
		bridge.Stop()
		m.exits(m.Command("checkpoints", "reset"), 0)
		m.remove("orders", id)
	}

	// The bridge's own copy, which may follow a request whose copy never began.
	m.exits(m.Command("snapshot", m.NS("orders")), 0)
	loseDelete(2)
	bridge = m.Run()
	m.equal(applier, "orders")

	// An operator's copy, where the bridge makes none.
	loseDelete(3)
	m.Run("SNAPSHOT=never")
	m.exits(m.Command("snapshot", m.NS("orders")), 0)
	m.equal(applier, "orders")
}

func TestApplyParksWhenATombstoneMayHaveExpired(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Writer("orders").Insert(10)
	m.Run("FORMAT=document")
	applier := m.apply()
	m.equal(applier, "orders")
	applier.Stop()
	m.remove("orders", 1)
	m.expectCount(m.NS("orders"), 11)
	// A thousand years pass.
	m.doIn("_tailrace", `{"update":"topics","updates":[{"q":{"_id":"%s/%s"},"u":[{"$set":{"state":
		{"$replaceOne":{"input":"$state","find":"\"current\":\"2","replacement":"\"current\":\"1"}}}}]}]}`, m.Name, m.NS("orders"))
	applier = m.apply()
	applier.AwaitLog("parked", "delete.retention.ms", "tailrace snapshot "+m.NS("orders"))
	m.exits(m.Command("snapshot", m.NS("orders")), 0)
	m.equal(applier, "orders")
}
