//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestVerifyAndApplyReportADeadLetterUntilItIsMadeUpFor(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document", "ENCODING=canonical", "DEAD_LETTER_TOPIC={name}.dead", "DELIVERY=exactly-once", "FIELDS_EXCLUDE=card")
	s.CreateTopic(s.NS("orders"), 1, "cleanup.policy=compact", "max.message.bytes=20000")
	s.put("orders", bson.M{"_id": 1, "card": "a secret", "text": noise(100_000)})
	s.put("orders", bson.M{"_id": 2})
	bridge := s.Run()
	letter := s.Reader(s.Name + ".dead").Await(1)[0]
	if letter.Header("tailrace.reason") != "oversize" || letter.Header("tailrace.ns") != s.NS("orders") ||
		len(letter.Field("fullDocument", "text").StringValue()) != 100_000 || strings.Contains(string(letter.Value), "a secret") {
		t.Fatalf("the dead letter is %v, with %v", letter, letter.Headers)
	}
	awaitMetric(bridge, "tailrace_dead_letters_total", 1, 1)
	s.exits(s.Command("dead-letters", "--json", s.NS("orders")), 0, `"reason":"oversize"`, `"operationType":"snapshot"`)
	s.exits(s.Command("verify", s.NS("orders")), 1, "1 missing", "1 dead letter")
	target := s.mirrorOn(s.MongoURI)
	s.exits(s.Launch(target.settings, "apply", "--finish").Wait(), 1, "is a dead letter")

	s.set("orders", 1, bson.M{"text": "short"})
	s.exits(s.Command("snapshot", "--wait", s.NS("orders")), 0)
	s.exits(s.Launch(target.settings, "apply", "--finish").Wait(), 0)
}

func TestVerifyNamesADocumentThatCannotBeEncoded(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("FORMAT=document", "KEY=plain", "DEAD_LETTER_TOPIC={name}.dead")
	s.put("orders", bson.M{"_id": 1})
	s.put("orders", bson.M{"_id": bson.M{"part": 2}})
	s.exits(s.Command("preview", "-n", "2"), 0, s.Name+".dead", `"tailrace.reason":"unencodable"`)
	s.Run()
	s.Reader(s.Name + ".dead").Await(1)
	s.exits(s.Command("verify", s.NS("orders")), 1, "0 missing", `unencodable  {"part":2}`)
}

func TestDeadLetterThatLosesItsKeyIsDeletedFromTheOldOne(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needs(6, "stored images")
	s.Set("FORMAT=document", "KEY_FIELD=number", "DEAD_LETTER_TOPIC={name}.dead", "TOPIC_PARTITIONS=1")
	s.createWithImages("orders")
	s.Run()
	s.put("orders", bson.M{"_id": 1, "number": 7})
	s.do(`{"update":"orders","updates":[{"q":{"_id":1},"u":{"$unset":{"number":1}}}]}`)
	s.Reader(s.Name + ".dead").Await(1)
	if last := s.Reader(s.NS("orders")).Await(2)[1]; string(last.Key) != `{"number":7}` || last.Value != nil {
		t.Errorf("the last record is %v", last)
	}
}

func TestDoctorChecksTheDeadLetterTopicOfEachCollection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("DEAD_LETTER_TOPIC={name}.{collection}.dead")
	s.put("orders", bson.M{"_id": 1})
	s.exits(s.Command("doctor"), 0)
	s.CreateTopic(s.Name+".orders_dead", 1)
	s.exits(s.Command("doctor"), 1, s.Name+".orders.dead collides", "TAILRACE_DEAD_LETTER_TOPIC")
}

func TestApplyPassesOverTheDeadLettersThatItsPatternMatches(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("DEAD_LETTER_TOPIC={db}.dead")
	m.CreateTopic(m.NS("orders"), 1, "max.message.bytes=20000")
	m.put("orders", bson.M{"_id": 1, "text": noise(100_000)})
	m.put("orders", bson.M{"_id": 2})
	m.Run()
	m.expectCount(m.NS("dead"), 1)
	m.exits(m.command("apply", "--finish"), 1, "has caught up, but a change of "+m.NS("orders")+" is a dead letter")
	if copied := m.contents(m.copy.Collection("orders")); len(copied) != 1 {
		t.Errorf("the target has %d documents", len(copied))
	}
}
