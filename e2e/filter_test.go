//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

func TestFilterPublishesDocumentsAsTheyStartAndStopMatching(t *testing.T) {
	t.Parallel()
	const byLookup = "snapshot 1,snapshot 2,delete 1,update 3,delete 4,delete 2,delete 5,insert 9"
	for name, test := range map[string]struct {
		settings []string
		want     string
	}{
		"document": {[]string{"FORMAT=document"}, byLookup},
		"event":    {[]string{`FILTER={"state":{"$regex":"^(listed|LISTED)","$type":"string"},"$jsonSchema":{}}`}, strings.Replace(byLookup, "delete 4", "delete 4,delete 4", 1)},
		"key":      {[]string{"FORMAT=key", "SNAPSHOT=initial"}, byLookup},
		"images":   {[]string{"BEFORE=required"}, "snapshot 1,snapshot 2,delete 1,insert 3,delete 2,insert 9"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.do(`{"create":"orders","collation":{"locale":"en","strength":2}}`)
			if name == "images" {
				s.needs(6, "stored images")
				s.do(`{"collMod":"orders","changeStreamPreAndPostImages":{"enabled":true}}`)
			}
			s.Set("TOPIC_PARTITIONS=1", `FILTER={"state":"listed"}`)
			s.Set(test.settings...)
			snapshotFill(s, "orders", 5, func(i int) bson.M {
				return bson.M{"_id": i + 1, "state": []string{"listed", "LISTED", "hush", "hush", "hush"}[i], "title": "whole"}
			})
			s.Run().AwaitLog(`"copied"`)
			s.set("orders", 1, bson.M{"state": "hush"})
			s.set("orders", 3, bson.M{"state": "LISTED"})
			s.set("orders", 4, bson.M{"title": "hush"})
			s.set("orders", 4, bson.M{"state": "hush again"})
			s.remove("orders", 2)
			s.remove("orders", 5)
			s.put("orders", bson.M{"_id": 8, "state": "hush"})
			s.put("orders", bson.M{"_id": 9, "state": "LISTED", "title": "whole"})

			for _, record := range s.expect(s.NS("orders"), strings.Split(test.want, ",")...) {
				if name != "key" && record.Op() != "delete" && !strings.Contains(string(record.Value), "whole") {
					t.Errorf("%v lacks its document: %s", record, record.Value)
				}
			}
			s.holdsNo("hush", s.NS("orders"))
			if name == "document" {
				snapshotCommand(s, nil, "verify "+s.NS("orders"), 0, "2 documents")
			}
		})
	}
}

func TestFilterThatFailsParksAtItsDocumentAndQuotesNoValue(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1", `FILTER={"$expr":{"$gt":[{"$toInt":"$n"},0]}}`)
	s.do(`{"create":"orders"}`)
	snapshotCommand(s, []string{`FILTER={"n":{"$above":1}}`}, "run", 2, "TAILRACE_FILTER", "$above")
	bridge := s.Run()
	s.do(`{"insert":"orders","documents":[{"_id":1,"n":"1"},{"_id":2,"n":"hush"},{"_id":3,"n":"3"}]}`)
	bridge.AwaitLog("parked", "TAILRACE_FILTER")
	s.expect(s.NS("orders"), "insert 1")
	if strings.Contains(bridge.Log(), "hush") {
		t.Error("the log quotes the document")
	}
	snapshotCommand(s, []string{`FILTER={"stat":1}`}, "doctor", 0, "no collection has stat")
}

func TestUpdateOfNoPublishedFieldIsSkippedAndApplyStaysRight(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC_PARTITIONS=1", "FIELDS_INCLUDE=name,address.city", "SKIP_UNCHANGED=true",
		"RULE_LISTED_MATCH="+m.NS("listings"), `RULE_LISTED_FILTER={"state":"listed"}`)
	for _, name := range []string{"people", "listings"} {
		m.do(`{"insert":%q,"documents":[{"_id":1,"state":"listed","name":"a","address":{"city":"b","street":"hush"}},{"_id":2,"name":"c","ssn":"hush"}]}`, name)
	}
	m.Run()
	m.expectCount(m.NS("people"), 2)
	m.expectCount(m.NS("listings"), 1)
	for _, name := range []string{"people", "listings"} {
		m.set(name, 2, bson.M{"state": "listed"})
		m.set(name, 2, bson.M{"ssn": "hush again", "added": "hush"})
		m.set(name, 1, bson.M{"state": "hush", "address.city": "d"})
	}
	m.expect(m.NS("people"), "snapshot 1", "snapshot 2", "update 1")
	m.expect(m.NS("listings"), "snapshot 1", "update 2", "delete 1")
	m.holdsNo("hush", m.NS("people"), m.NS("listings"))

	applier := m.apply()
	m.holds(applier, "listings", "2")
	applier.Until("the copy has the published fields", func() error {
		var got strings.Builder
		for _, document := range m.contents(m.copy.Collection("people")) {
			got.WriteString(document.String())
		}
		return lacks(got.String(), `"name": "a","address": {"city": "d"}}`, `"name": "c"}`)
	})
	m.neverParked(applier)
}

func TestFilteredSnapshotsPublishOnlyWhatMatches(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// No index helps with this query, and it is slow, so that the server has to search the ids in stretches.
	const slow = `{"$expr":{"$in":["$n",{"$concatArrays":[{"$range":[{"$subtract":[-500,{"$mod":["$n",2]}]},-1]},[5,50000,50001,50999]]}]}}`
	s.Set("FORMAT=document", "TOPIC_PARTITIONS=1", "SNAPSHOT_FILTER="+slow)
	snapshotFill(s, "orders", 51_000, snapshotNumbered(0))
	s.Run().AwaitLog(`"copied"`, `"documents":4`)
	s.set("orders", 7, bson.M{"seen": true})
	topic := s.NS("orders")
	snapshotCommand(s, nil, "snapshot "+topic+` --wait --filter {"n":{"$in":[8,9]}}`, 0, "complete")
	snapshotCommand(s, nil, "snapshot "+topic+` --wait --filter {"n":{"$above":1}}`, 1, "abandoned")
	snapshotCommand(s, nil, "snapshot "+topic+` --filter {n:1}`, 2, "not a query")
	s.set("orders", 10, bson.M{"seen": true})
	s.Reader(topic).Until("eight records", func(records []harness.Record) error {
		got := "keys"
		for _, record := range records {
			got += " " + strings.Trim(string(record.Key), `{"_id:}`)
		}
		if len(records) != 8 {
			return errors.New(got)
		}
		return lacks(got+" ", " 5 ", " 7 ", " 8 ", " 9 ", " 10 ", " 50000 ", " 50001 ", " 50999 ")
	})
	snapshotCommand(s, nil, "verify "+topic, 0)
	snapshotCommand(s, []string{`SNAPSHOT_FILTER={"n":11}`}, "verify "+topic, 1, `{"_id":11}`)
}

func TestFilterDeletesADocumentUnderTheKeyThatItHad(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needs(6, "stored images")
	s.do(`{"create":"orders","changeStreamPreAndPostImages":{"enabled":true}}`)
	s.Run("TOPIC_PARTITIONS=1", "FORMAT=key", "KEY_FIELD=email", "KEY=plain", `FILTER={"state":"listed"}`, "FIELDS_INCLUDE=email", "SKIP_UNCHANGED=true")
	s.put("orders", bson.M{"_id": 1, "email": "a"})
	s.set("orders", 1, bson.M{"email": "b", "state": "listed"})
	s.set("orders", 1, bson.M{"visits": 1})
	s.set("orders", 1, bson.M{"email": "c", "state": "sold"})
	s.remove("orders", 1)
	s.put("orders", bson.M{"_id": 2, "email": "d", "state": "listed"})
	for i, record := range s.expect(s.NS("orders"), "insert", "delete", "insert") {
		if want := "bbd"[i : i+1]; string(record.Key) != want {
			t.Errorf("%v should have the key %s", record, want)
		}
	}
}
