//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// holdsNo fails if a text is anywhere in a topic's records, committed or not.
func (s scene) holdsNo(text string, topics ...string) {
	s.t.Helper()
	for _, topic := range topics {
		for _, record := range s.UncommittedReader(topic).Read() {
			if whole := fmt.Sprintf("%s %s %s", record.Key, record.Value, record.Headers); strings.Contains(whole, text) {
				s.t.Errorf("%s has %s", topic, whole)
			}
		}
	}
}

func TestPathThatAPipelineRemovesIsInNoDeltaOrPreImage(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needs(6, "stored images")
	pipelines := map[string]string{
		"unset":    `{"$unset":"fullDocument.user.notes"}`,
		"excluded": `{"$project":{"fullDocument":{"user.notes":0}}}`,
		"included": `{"$project":{"documentKey":1,"updateDescription":1,"fullDocumentBeforeChange":1,"fullDocument.user.name":1}}`,
	}
	s.Watch("unset", "excluded", "included")
	s.Set("TOPIC_PARTITIONS=1", "BEFORE=required")
	for name, pipeline := range pipelines {
		s.do(`{"create":%q,"changeStreamPreAndPostImages":{"enabled":true}}`, name)
		s.Set("RULE_"+name+"_MATCH="+s.NS(name), "RULE_"+name+"_PIPELINE="+pipeline)
	}
	s.Run()
	for name := range pipelines {
		s.put(name, bson.M{"_id": 1, "user": bson.M{"name": "a", "notes": "secret 1"}})
		s.set(name, 1, bson.M{"user.name": "b", "user.notes": "secret 2"})
		s.set(name, 1, bson.M{"user": bson.M{"name": "c", "notes": "secret 3"}})
		s.remove(name, 1)
		records := s.expect(s.NS(name), "insert 1", "update 1", "update 1", "delete 1")
		s.holdsNo("secret", s.NS(name))
		if err := lacks(string(records[1].Value), `"updatedFields":{"user.name":"b"}`, `"user":{"name":"a"}`); err != nil {
			t.Error(err)
		}
	}
}
