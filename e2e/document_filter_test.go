//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestFilteredDocumentTopicEqualsTheMatchingDocuments(t *testing.T) {
	t.Parallel()
	const all = "snapshot 1,snapshot 2,snapshot 3,delete 1,delete 2,delete 3,update 4,update 4,insert 9"
	anyUpdate := strings.Replace(all, "insert", "delete 5,insert", 1) // where the filter's fields are not known
	for name, test := range map[string]struct{ pipeline, want string }{
		"the manual's":     {`{"$match":{"fullDocument.tenant":"acme"}},{"$unset":"fullDocument.notes"}`, all},
		"deletes let in":   {`{"$match":{"$or":[{"operationType":"delete"},{"fullDocument.tenant":"acme"}]}},{"$project":{"documentKey":1,"fullDocument._id":1}}`, all},
		"computed field":   {`{"$set":{"t":"$fullDocument.tenant"}},{"$match":{"t":"acme"}},{"$unset":"fullDocument.notes"}`, anyUpdate},
		"needs a document": {`{"$match":{"fullDocument.tenant":"acme"}},{"$set":{"fullDocument":{"notes":{"$strLenCP":"$fullDocument.tenant"}}}}`, all},
		"without deletes": {`{"$match":{"operationType":{"$ne":"delete"},"$expr":{"$eq":["$fullDocument.tenant","acme"]}}},{"$unset":"fullDocument.notes"}`,
			strings.Replace(anyUpdate, "delete 1,", "", 1)},
		"on the delta alone": {`{"$match":{"updateDescription.updatedFields.tenant":{"$exists":false}}},{"$unset":"fullDocument.notes"}`,
			"snapshot 1,snapshot 2,snapshot 3,snapshot 4,snapshot 5,delete 1,replace 3,update 4,update 5,insert 8,insert 9"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set("FORMAT=document", "TOPIC_PARTITIONS=1", "PIPELINE=["+test.pipeline+"]")
			snapshotFill(s, "orders", 5, func(i int) bson.M {
				return bson.M{"_id": i + 1, "tenant": []string{"acme", "other"}[i/3], "notes": "hush"}
			})
			s.Run().AwaitLog(`"copied"`)
			s.remove("orders", 1)
			s.set("orders", 2, bson.M{"tenant": "other"})
			s.do(`{"update":"orders","updates":[{"q":{"_id":3},"u":{"tenant":"other"}}]}`)
			s.set("orders", 4, bson.M{"tenant": "acme"})
			s.set("orders", 4, bson.M{"n": 1})
			s.set("orders", 5, bson.M{"n": 1})
			s.put("orders", bson.M{"_id": 8, "tenant": "other"})
			s.put("orders", bson.M{"_id": 9, "tenant": "acme"})

			for _, record := range s.expect(s.NS("orders"), strings.Split(test.want, ",")...) {
				if strings.Contains(string(record.Value), "hush") || (record.Value == nil) != (record.Op() == "delete") {
					t.Errorf("%v has the value %s", record, record.Value)
				}
			}
			if test.want == all || test.want == anyUpdate {
				snapshotCommand(s, nil, "verify "+s.NS("orders"), 0, "2 documents")
			}
		})
	}
}

func TestFilterOnlySkipsInAnEventTopicThatSharesTheCursor(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", "FULL_DOCUMENT=lookup", `PIPELINE={"$match":{"fullDocument.tenant":"acme"}}`,
		"RULE_TABLE_MATCH="+s.NS("table"), "RULE_TABLE_FORMAT=document")
	s.Run()
	for _, name := range []string{"table", "events"} {
		s.put(name, bson.M{"_id": 1, "tenant": "acme"})
		s.set(name, 1, bson.M{"tenant": "other"})
		s.put(name, bson.M{"_id": 2, "tenant": "acme"})
		s.remove(name, 2)
		s.put(name, bson.M{"_id": 3, "tenant": "acme"})
	}
	s.expect(s.NS("table"), "insert 1", "delete 1", "insert 2", "delete 2", "insert 3")
	s.expect(s.NS("events"), "insert 1", "insert 2", "insert 3")
}

func TestFilterFollowsADocumentWhoseShardKeyChanges(t *testing.T) {
	t.Parallel()
	for _, key := range []string{"id", "document-key"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			c := newDocumentCluster(t, "KEY="+key, `PIPELINE={"$match":{"fullDocument.k":{"$mod":[2,0]}}}`)
			c.shard()
			moves := [][2]int{{0, 1}, {3, 4}, {6, 8}, {10, 111}, {13, 114}, {16, 116}} // out, in and neither; within a shard and between two
			snapshotFill(c.scene, "orders", len(moves), func(i int) bson.M { return bson.M{"_id": i, "k": moves[i][0]} })
			c.Run().AwaitLog(`"copied"`)
			for id, move := range moves {
				harness.Must(t, c.change(t.Context(), id, move[0], bson.M{"k": move[1]}))
			}
			snapshotCommand(c.scene, nil, "verify "+c.NS("orders"), 0, "4 documents")
		})
	}
}
