//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestAwkwardValuesArriveExactly(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	s.Run()
	decimal, _ := bson.ParseDecimal128("0.10")
	deep := bson.M{"end": 1}
	for range 170 {
		deep = bson.M{"d": deep}
	}
	awkward := []bson.D{
		{{Key: "_id", Value: 0}, {Key: "nan", Value: math.NaN()}, {Key: "inf", Value: math.Inf(-1)}, {Key: "zero", Value: math.Copysign(0, -1)},
			{Key: "decimal", Value: decimal}, {Key: "long", Value: int64(1<<53 + 1)},
			{Key: "early", Value: bson.DateTime(-62198755200000)}, {Key: "late", Value: bson.DateTime(253402300800000)}},
		{{Key: "_id", Value: 1}, {Key: "twice", Value: 1}, {Key: "twice", Value: 2}, {Key: "a.b", Value: bson.M{"$date": "no"}}, {Key: "deep", Value: deep}},
		{{Key: "_id", Value: "\xff"}, {Key: "name\xfe", Value: "value\xfd"}},
		{{Key: "_id", Value: "\xfe"}},
	}
	for _, document := range awkward {
		_, err := s.DB.Collection("orders").InsertOne(t.Context(), document)
		harness.Must(t, err)
	}
	records := s.expect(s.NS("orders"), "insert 0", "insert 1", `insert "\udcff"`, `insert "\udcfe"`)
	for _, record := range records {
		if !json.Valid(record.Value) {
			t.Errorf("not JSON: %s", record.Value)
		}
	}
	harness.Must(t, lacks(string(records[0].Value), `"nan":{"$numberDouble":"NaN"}`, `"inf":{"$numberDouble":"-Infinity"}`, `"zero":-0.0`,
		`{"$numberDecimal":"0.10"}`, `9007199254740993`, `{"$date":{"$numberLong":"-62198755200000"}}`, `{"$date":{"$numberLong":"253402300800000"}}`))
	harness.Must(t, lacks(string(records[1].Value), `"twice":1,"twice":2,"a.b":{"$date":"no"}`, strings.Repeat(`{"d":`, 170)+`{"end":1}`))
	original, _ := bson.Marshal(awkward[2])
	if !bytes.Contains([]byte(records[2].Header("tailrace.raw")), original) {
		t.Errorf("tailrace.raw lacks the original document: %q", records[2].Header("tailrace.raw"))
	}
}

func TestKeysAreEqualExactlyWhenIdsAre(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Run()
	id := bson.NewObjectID()
	pair := func(a, b string) bson.Raw {
		return bson.Raw(bsoncore.NewDocumentBuilder().AppendInt32(a, 1).AppendInt32(b, 1).Build())
	}
	ids := bson.A{1, "1", id, id.Hex(), bson.Binary{Data: id[:]}, bson.Binary{Subtype: 0x80, Data: id[:]}, pair("x", "y"), pair("y", "x")}
	for _, id := range ids {
		s.put("orders", bson.M{"_id": id})
	}
	_, err := s.DB.Collection("orders").ReplaceOne(t.Context(), bson.M{"_id": 1}, bson.M{"_id": 1.0, "v": 2})
	harness.Must(t, err)
	s.remove("orders", 1)
	latest := harness.Latest(s.Reader(s.NS("orders")).Await(len(ids) + 2))
	if len(latest) != len(ids) || latest[`{"_id":1}`].Op() != "delete" {
		t.Errorf("%d ids have the keys %v", len(ids), latest)
	}
}

func TestDeltaDetailsReachTheConsumer(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("TOPIC_PARTITIONS=1")
	s.Run()
	s.put("orders", bson.M{"_id": 1, "list": strings.Split(noise(300), ""), "a.b": 1})
	s.do(`{"update":"orders","updates":[{"q":{},"u":[{"$set":{"list":{"$slice":["$list",200]}}}]},
		{"q":{},"u":[{"$replaceWith":{"$setField":{"field":"a.b","input":"$$ROOT","value":2}}}]}]}`)
	records := s.expect(s.NS("orders"), "insert 1", "update 1", "update 1")
	if harness.Must(t, lacks(string(records[1].Value), `"truncatedArrays":[{"field":"list","newSize":200}]`)); s.major() >= 7 {
		harness.Must(t, lacks(string(records[2].Value), `"disambiguatedPaths":{"a.b":["a.b"]}`))
	}
}

func TestUpdateOfADeletedOrLargeDocumentSurvivesItsLookup(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.WithoutRace())
	s.Set("TOPIC_PARTITIONS=1", "FULL_DOCUMENT=lookup", "SNAPSHOT=never", "ENCODING=bson")
	const large = 7 // their documents do not fit in one reply
	for id := range large + 1 {
		s.put("orders", bson.M{"_id": id, "text": strings.Repeat("x", 3<<20)})
	}
	s.Run().Stop()
	s.do(`{"update":"orders","updates":[{"q":{},"u":{"$set":{"v":2}},"multi":true}]}`)
	s.remove("orders", large)
	s.Run()
	records := s.expect(s.NS("orders"), "update 0", "update 1", "update 2", "update 3", "update 4", "update 5", "update 6", "update 7", "delete 7")
	for id, record := range records[:large] {
		if record.Field("fullDocument", "_id").AsInt64() != int64(id) || record.Field("fullDocument", "v").AsInt64() != 2 {
			t.Errorf("update %d has another document", id)
		}
	}
	if records[large].Field("fullDocument").Type != bson.TypeNull || records[large].Value == nil {
		t.Errorf("the update of a deleted document is %v", records[large])
	}
}

func TestMissingRequiredImageSaysWhetherItIsOffOrGone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", "FULL_DOCUMENT=required", "BEFORE=required")
	if s.major() < 6 {
		s.exits(s.Command("run"), 2, "TAILRACE_FULL_DOCUMENT", "MongoDB 6.0")
		return
	}
	s.do(`{"create":"kept","changeStreamPreAndPostImages":{"enabled":true}}`)
	s.Run().Stop()
	for _, name := range []string{"off", "gone", "kept"} {
		s.put(name, bson.M{"_id": 1, "v": 1})
		s.set(name, 1, bson.M{"v": 2})
		s.set(name, 1, bson.M{"v": 3})
	}
	s.do(`{"collMod":"gone","changeStreamPreAndPostImages":{"enabled":true}}`) // to the bridge, as if they had expired
	bridge := s.Run()
	bridge.AwaitLog("parked", s.NS("off"), "images are off", "collMod")
	bridge.AwaitLog("parked", s.NS("gone"), "has expired", "expireAfterSeconds")
	update := s.expect(s.NS("kept"), "insert 1", "update 1", "update 1")[1]
	if update.Field("fullDocumentBeforeChange", "v").AsInt64() != 1 || update.Field("fullDocument", "v").AsInt64() != 2 {
		t.Errorf("the images are not the event's: %v", update)
	}
	s.expect(s.NS("off"), "insert 1")
	bridge.Stop()

	s.Run("FULL_DOCUMENT=when-available", "BEFORE=when-available")
	s.expect(s.NS("off"), "insert 1", "update 1", "update 1")
	s.expect(s.NS("kept"), "insert 1", "update 1", "update 1")
}

func TestEventThatTheServerCannotDeliverParksOnlyItsCollection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.Set("TOPIC_PARTITIONS=1", `PIPELINE=[{"$match":{"fullDocument.hidden":null}},{"$set":{"fullDocument.n":{"$toInt":"$fullDocument.n"}}}]`)
	s.Run().Stop()
	s.put("orders", bson.M{"_id": 1, "n": "1"})
	s.put("users", bson.M{"_id": 1, "hidden": true})
	s.put("orders", bson.M{"_id": 2, "n": "a private value"})
	s.put("users", bson.M{"_id": 2, "n": "2"})
	s.put("orders", bson.M{"_id": 3, "n": "3"})
	bridge := s.Run()
	bridge.AwaitLog("parked", s.NS("orders"), "TAILRACE_PIPELINE fails")
	s.expect(s.NS("users"), "insert 2")
	s.expect(s.NS("orders"), "insert 1")

	s.listed("parked")
	s.exits(s.Command("checkpoints", "skip", s.NS("orders")), 0)
	s.expect(s.NS("orders"), "insert 1", "insert 3")
	s.expect(s.NS("users"), "insert 2")
	if strings.Contains(bridge.Log(), "private") {
		t.Error("a document's value is in the log")
	}
}

func TestIdTooLargeForAnyEventParksOnlyItsCollection(t *testing.T) {
	t.Parallel()
	roomy := harness.StartMongo(t, stack.MongoOptions{CacheGB: 1}) // the shared server's cache can refuse such a write
	s := newScene(t, harness.WithoutRace(), harness.OnMongo(roomy.URI))
	s.Watch("*")
	bridge := s.Run()
	s.put("orders", bson.M{"_id": strings.Repeat("x", 3<<20), "text": strings.Repeat("x", 6<<20)})
	s.put("offers", bson.M{"_id": strings.Repeat("x", 6<<20)}) // even its token is too large
	s.put("users", bson.M{"_id": 1})
	s.expect(s.NS("users"), "insert 1")
	for _, name := range []string{"orders", "offers"} {
		bridge.AwaitLog("parked", s.NS(name), "over 16 MB")
		s.put(name, bson.M{"_id": 1})
		s.listed(s.NS(name) + " is parked")
		s.exits(s.Command("checkpoints", "skip", s.NS(name)), 0)
		s.expect(s.NS(name), "insert 1")
	}
}

func TestPreviewNeedsNoKafkaAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.put("orders", bson.M{"_id": 1})
	preview := s.Launch([]string{"KAFKA_BROKERS=" + stack.FreeAddress()}, "preview", "--limit", "2")
	preview.Until("the first row", func() error { return lacks(preview.Stdout(), `"operationType":"snapshot"`) })
	s.set("orders", 1, bson.M{"paid": true})
	s.exits(preview.Wait(), 0, `{"topic":"`+s.NS("orders")+`","key":{"_id":1}`, `"tailrace.op":"update"`, `"updatedFields":{"paid":true}`)
	if topics := s.topicNames(); len(topics) > 0 {
		t.Errorf("preview created %q", topics)
	}
}
