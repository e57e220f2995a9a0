//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/extjson/bsontest"
)

// liveCase is one configuration of Debezium, and so of the bridge that `tailrace migrate` makes of it.
type liveCase struct {
	name, collection string
	options          []string
	records          int
}

const (
	generatedDocuments = 150

	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	unwrapTransform = "transforms.t.type=io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
	outboxTransform = "transforms.t.type=io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter"
)

func liveCases(s *harness.Scenario) []liveCase {
	people := s.NS("people")
	routed := "transforms.t.route.topic.replacement=" + s.Name + "%s." + s.NS("${routedByValue}")
	return []liveCase{
		{"generated", "things", []string{"value.converter.schemas.enable=false", "key.converter.schemas.enable=false", "capture.mode=change_streams",
			"heartbeat.interval.ms=500"}, 4 * generatedDocuments},
		{"filtered", "people", []string{"key.converter=" + stringConverter, "skipped.operations=c", "tombstones.on.delete=false", "extended.headers.enabled=false",
			"heartbeat.interval.ms=500", "field.exclude.list=*.people.lines.price", "field.renames=" + people + ".home.city:town," + people + ".name:label"}, 4},
		{"unwrapped", "people", []string{"transforms=t", unwrapTransform, "transforms.t.delete.tombstone.handling.mode=rewrite-with-tombstone",
			"transforms.t.delete.tombstone.handling.mode.rewrite-with-id=true", "heartbeat.interval.ms=500",
			"transforms.t.add.fields=op,collection,source.db,source.ord,version:v", "transforms.t.add.headers=op,source.name,ord"}, 9},
		{"added", "people", []string{"transforms=t,r", unwrapTransform, "heartbeat.interval.ms=500", "value.converter.schemas.enable=false",
			"transforms.t.add.fields=ts_ms,source.ts_us:ts_us,connector", "transforms.t.add.fields.prefix=", "transforms.t.add.headers=db,op:kind",
			"transforms.r.type=org.apache.kafka.connect.transforms.RegexRouter", `transforms.r.regex=(.*)\.people`, "transforms.r.replacement=$1.folk"}, 8},
		{"routed", "outbox", []string{"transforms=t", outboxTransform, "key.converter=" + stringConverter, "value.converter=" + stringConverter,
			"transforms.t.collection.fields.additional.placement=type:header:eventType,n:header", fmt.Sprintf(routed, "routed")}, 22},
		{"routedschemas", "outbox", []string{"transforms=t", outboxTransform, fmt.Sprintf(routed, "routedschemas")}, 22},
	}
}

func TestBytesEqualThoseOfLiveDebezium(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.WithoutRace())
	connect, err := stack.StartConnect(t.Context(), stack.ConnectOptions{Brokers: s.Brokers})
	harness.Must(t, err)
	t.Cleanup(connect.Close)
	// Once a connector has copied this row, it sees every later write.
	runCommands(s, `{"insert":"things","documents":[{"_id":"first"}]}`, `{"insert":"people","documents":[{"_id":"first"}]}`,
		`{"insert":"outbox","documents":[{"_id":"first","aggregatetype":"outbox","aggregateid":"a","type":"T","n":1,"payload":"text"}]}`)
	all := liveCases(s)
	for _, pair := range all {
		harness.Must(t, connect.Put(t.Context(), pair.name, pair.config(s)))
		settings := migrated(s, connectorFile(s, pair.prefix(s), pair.config(s)))
		s.Start(withPrefix("ours.", append(settings, "CONNECTOR_JAVA="+stack.JavaRelease))...)
	}
	for _, pair := range all {
		compareWithDebezium(s, pair.topic(s), 1)
	}
	writeGenerated(s)
	writeOrdinary(s)
	// The delete must not race the lookups of the updates.
	compareWithDebezium(s, all[1].topic(s), 1+3)
	compareWithDebezium(s, all[2].topic(s), 1+7)
	compareWithDebezium(s, all[3].topic(s), 1+7)
	runCommands(s, `{"delete":"people","deletes":[{"q":{"_id":{"$numberLong":"1"}},"limit":1}]}`)
	for _, pair := range all {
		compareWithDebezium(s, pair.topic(s), 1+pair.records)
		if topic := "__debezium-heartbeat." + pair.prefix(s); pair.collection != "outbox" {
			theirs, ours := asCaptured(topic, s.Reader(topic).Await(1)[:1]), asCaptured(topic, s.Reader("ours." + topic).Await(1)[:1])
			if diff := cmp.Diff(byPartition(theirs), byPartition(ours)); diff != "" {
				t.Errorf("%s: (-Debezium +ours)\n%s", topic, diff)
			}
		}
	}
}

func (p liveCase) prefix(s *harness.Scenario) string { return s.Name + p.name }

func (p liveCase) topic(s *harness.Scenario) string {
	if p.name == "added" {
		return p.prefix(s) + "." + s.NS("folk")
	}
	return p.prefix(s) + "." + s.NS(p.collection)
}

func (p liveCase) config(s *harness.Scenario) map[string]string {
	config := map[string]string{
		"connector.class": "io.debezium.connector.mongodb.MongoDbConnector", "mongodb.connection.string": s.MongoURI,
		"topic.prefix": p.prefix(s), "filters.match.mode": "literal", "collection.include.list": s.NS(p.collection),
		"capture.scope": "database", "capture.target": s.DB.Name(), "poll.interval.ms": "50",
		"key.converter": jsonConverter, "value.converter": jsonConverter,
		"topic.creation.default.partitions": "3", "topic.creation.default.replication.factor": "-1",
	}
	for _, option := range p.options {
		name, value, _ := strings.Cut(option, "=")
		config[name] = value
	}
	return config
}

func compareWithDebezium(s *harness.Scenario, topic string, records int) {
	theirs, ours := asCaptured(topic, s.Reader(topic).Await(records)), asCaptured(topic, s.Reader("ours."+topic).Await(records))
	if diff := cmp.Diff(byPartition(theirs), byPartition(ours)); diff != "" {
		s.T.Errorf("%s: (-Debezium +ours)\n%s", topic, diff)
	}
}

// writeGenerated inserts, updates and deletes documents with values and ids of every type.
func writeGenerated(s *harness.Scenario) {
	var inserts, updates bson.A
	for seed := range generatedDocuments {
		id := bsoncore.NewDocumentBuilder().AppendInt32("n", int32(seed)).AppendValue("v", bsontest.Values(0).Filter(func(v bsoncore.Value) bool {
			return v.Type != bsoncore.TypeRegex
		}).Example(seed)).Build()
		inserts = append(inserts, bson.D{{Key: "_id", Value: bson.Raw(id)}, {Key: "v", Value: bson.Raw(bsontest.Documents(3).Example(seed))}})
		updates = append(updates, bson.M{"q": bson.M{"_id.n": seed}, "u": bson.M{"$set": bson.M{"w": bson.Raw(bsontest.Documents(2).Example(-seed))}}})
	}
	for _, command := range []bson.D{
		{{Key: "insert", Value: "things"}, {Key: "documents", Value: inserts}},
		{{Key: "update", Value: "things"}, {Key: "updates", Value: updates}},
	} {
		harness.Must(s.T, s.DB.RunCommand(s.T.Context(), command).Err())
	}
	runCommands(s, `{"delete":"things","deletes":[{"q":{"_id":{"$ne":"first"}},"limit":0}]}`)
	for seed := range 20 { // the router fails on most arrays of documents
		_, err := s.DB.Collection("outbox").InsertOne(s.T.Context(), bson.M{"aggregatetype": "outbox", "aggregateid": seed, "type": fmt.Sprint("é", seed),
			"n": float64(seed) * 1e6, "payload": bson.Raw(bsontest.Documents(1).Example(seed))})
		harness.Must(s.T, err)
	}
}

// writeOrdinary writes what the transforms can type, which is far from everything.
func writeOrdinary(s *harness.Scenario) {
	const person = `"name":"Zoë 😀","home":{"city":"Oslo","geo":{"lat":59.9},"none":{}},"lines":[{"price":1.5,"sku":"a"},{"n":2,"sku":"b"}],"tags":[],` +
		`"grid":[[1],[2,3]],"at":{"$date":"2023-11-14T22:13:20Z"},"seen":{"$timestamp":{"t":1,"i":2}},"total":{"$numberDecimal":"1E+3"},"note":null,` +
		`"nan":{"$numberDouble":"NaN"},"blob":{"$binary":{"base64":"AP8=","subType":"00"}},"re":{"$regularExpression":{"pattern":"a","options":"i"}},"ok":true`
	runCommands(s,
		`{"insert":"people","documents":[{"_id":{"$numberLong":"1"},`+person+`},{"_id":{"a":5000000000,"b":"x"},`+person+`},{"_id":2.5,`+person+`},{"_id":{"$date":"2023-11-14T22:13:20Z"}}]}`,
		`{"update":"people","updates":[{"q":{"_id":1},"u":{"$set":{"home.city":"Bonn","lines.0.price":2.5,"ok":false}}},`+
			`{"q":{"_id":2.5},"u":{"$set":{"lines":[{"price":1.5,"n":1}],"name":"Bo"},"$unset":{"note":1}}},{"q":{"_id.b":"x"},"u":{"name":"Cy","n":1}}]}`,
		`{"insert":"outbox","documents":[{"_id":1,"aggregatetype":"outbox","aggregateid":{"$oid":"596e275826f08b2730779e1f"},"type":"T","n":{"$numberLong":"2"},"payload":null},`+
			`{"_id":2,"aggregatetype":"outbox","aggregateid":{"a":1,"b":"x"},"type":"T","n":true,"payload":7}]}`)
}
