//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding/spec"
	cloudevents "github.com/cloudevents/sdk-go/v2/event"
	"github.com/iskorotkov/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/e2e/harness"
	"tailrace/internal/extjson/bsontest"
)

// runCommands runs commands, given as Extended JSON, in the scenario's database.
func runCommands(s *harness.Scenario, commands ...string) {
	s.T.Helper()
	for _, command := range commands {
		harness.Must(s.T, s.DB.RunCommand(s.T.Context(), bson.Raw(bsontest.Parse(command))).Err())
	}
}

// keepsImages turns a collection's images on, where the server has that.
func keepsImages(s *harness.Scenario, collection string) bool {
	command := bsontest.Parse(`{"collMod":"` + collection + `","changeStreamPreAndPostImages":{"enabled":true}}`)
	return s.DB.RunCommand(s.T.Context(), bson.Raw(command)).Err() == nil
}

// The server's unique index on _id is the judge of which ids are equal.
func TestKeysAgreeWithTheServerOnEqualIDs(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Run("FORMAT=key")
	orders, writes, classes := s.DB.Collection("orders"), 0, bsontest.IDClasses()
	for _, class := range classes {
		for i, id := range class {
			document := bson.D{{Key: "_id", Value: bson.RawValue{Type: bson.Type(id.Type), Value: id.Data}}, {Key: "n", Value: i}}
			if _, err := orders.InsertOne(t.Context(), document); (i == 0) != (err == nil) || i > 0 && !mongo.IsDuplicateKeyError(err) {
				t.Fatalf("inserting %s: %v", id, err)
			}
			if i > 0 { // the stored id takes this spelling, which the next event shows
				_, err := orders.ReplaceOne(t.Context(), document[:1], document)
				harness.Must(t, err)
			}
			_, err := orders.UpdateOne(t.Context(), bson.M{"$expr": bson.M{"$eq": bson.A{"$_id", bson.M{"$literal": document[0].Value}}}}, bson.M{"$inc": bson.M{"n": 100}})
			harness.Must(t, err)
			writes += 2
		}
	}
	if keys := harness.Latest(s.Reader(s.NS("orders")).Await(writes)); len(keys) != len(classes) {
		t.Errorf("%d documents have %d keys: %v", len(classes), len(keys), keys)
	}
}

func TestMaskedFieldNeverLeaks(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	const (
		user   = `{"email":"secret@example.com","name":"Ada"}`
		phones = `["secret secret secret 1","secret secret secret 2","secret secret secret 3"]`
	)
	runCommands(s, `{"insert":"orders","documents":[{"_id":1,"user":`+user+`,"cards":[{"number":"secret"}],"phones":`+phones+`,"ssn":"secret","pad":"`+strings.Repeat("x", 500)+`"}]}`)
	if keepsImages(s, "orders") {
		s.Set("BEFORE=required")
	}
	bridge := s.Run("FULL_DOCUMENT=lookup", "FIELDS_MASK=user.email, cards.number, phones,", "FIELDS_EXCLUDE=ssn", "MASK_KEY=secret key")
	reader := s.Reader(s.NS("orders"))
	reader.Await(1)
	updates := []string{
		`{"$set":{"user":{"email":"secret 2"}}}`, `{"$set":{"user.email":"secret@example.com"}}`,
		`{"$set":{"cards.0.number":"secret 3"}}`, `{"$push":{"cards":{"number":"secret 4"}}}`,
		`{"$set":{"phones.1":{"secret":1}}}`, `[{"$set":{"phones":{"$slice":["$phones",2]}}}]`, `{"$unset":{"phones.1.secret":1}}`,
		`[{"$replaceWith":{"$setField":{"field":"user.email","input":"$$ROOT","value":"secret 5"}}}]`,
		`{"$set":{"ssn":"secret 6"}}`, `{"user":` + user + `}`,
	}
	for _, update := range updates {
		runCommands(s, `{"update":"orders","updates":[{"q":{"_id":1},"u":`+update+`}]}`)
	}
	_, err := s.DB.Collection("orders").InsertOne(t.Context(), bson.M{"_id": 2, "user": bson.M{"email": "secret@example.com", "name": "\xff"}})
	harness.Must(t, err)

	hashes, raws := map[string]bool{}, 0
	for _, r := range reader.Await(len(updates) + 2) {
		if whole := fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers); strings.Contains(whole, "secret") || strings.Contains(whole, "ssn") {
			t.Errorf("leaked: %s", whole)
		}
		if r.Op() != "update" {
			hashes[r.Field("fullDocument", "user", "email").StringValue()] = true
			raws += min(1, len(r.Header("tailrace.raw")))
		}
	}
	if _, status := bridge.Get("/"); len(hashes) != 1 || raws != 1 || strings.Contains(bridge.Log()+status, "secret") {
		t.Errorf("one address has the hashes %v; %d records have their BSON; the log is:\n%s", hashes, raws, bridge.Log())
	}
}

func TestOutboxNeverMisroutesOrSkipsADocument(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	s.Watch("outbox", "orders")
	bridge := s.Run("RULE_O_MATCH="+s.NS("outbox"), "RULE_O_FORMAT=outbox", "RULE_O_OUTBOX_TOPIC="+s.Name+".{route}",
		"RULE_O_OUTBOX_ROUTE_FIELD=to", "RULE_O_OUTBOX_HEADERS=type,trace.parent=traceparent")
	runCommands(s,
		`{"insert":"outbox","documents":[{"_id":"e1","to":"orders","aggregateid":7,"type":"Placed","trace":{"parent":"00-ab"},"payload":{"n":1}}]}`,
		`{"delete":"outbox","deletes":[{"q":{},"limit":0}]}`,
		`{"insert":"outbox","documents":[{"_id":"e2","to":"users","aggregateid":"ada","payload":"text"},{"_id":"e3","aggregateid":7,"payload":{}}]}`)
	bridge.AwaitLog("outbox document", "e3", "OUTBOX_ROUTE_FIELD")
	for topic, want := range map[string]string{"orders": `7 {"n":1} e1 Placed 00-ab`, "users": `ada text e2  `} {
		records := s.Reader(s.Name + "." + topic).Await(1)
		r := records[0]
		if got := fmt.Sprintf("%s %s %s %s %s", r.Key, r.Value, r.Header("id"), r.Header("type"), r.Header("traceparent")); got != want || len(records) != 1 {
			t.Errorf("%s has %d records, the first %q", topic, len(records), got)
		}
	}
}

// cloudEvent reads a record as the SDK's Kafka protocols do in binary mode.
func cloudEvent(t *testing.T, r harness.Record) cloudevents.Event {
	version := spec.WithPrefix("ce_").Version(r.Header("ce_specversion"))
	event := cloudevents.Event{Context: version.NewContext(), DataEncoded: r.Value}
	for _, header := range r.Headers {
		if strings.HasPrefix(header.Key, "ce_") {
			harness.Must(t, version.SetAttribute(event.Context, header.Key, string(header.Value)))
		}
	}
	event.SetDataContentType(r.Header("content-type"))
	harness.Must(t, event.Validate())
	return event
}

func TestCloudEventsSDKReadsEveryRecord(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	runCommands(s, `{"insert":"orders","documents":[{"_id":1},{"_id":"é\n"}]}`)
	s.Run("FORMAT=cloudevents", "TOPIC_PARTITIONS=1")
	reader := s.Reader(s.NS("orders"))
	reader.Await(2)
	runCommands(s, `{"insert":"orders","documents":[{"_id":3}]}`, `{"drop":"orders"}`)
	var got []string
	ids := map[string]bool{}
	for _, r := range reader.Await(4) {
		event := cloudEvent(t, r)
		var data struct{ OperationType string }
		harness.Must(t, event.DataAs(&data))
		if event.Source() != "/tailrace/"+s.Name+"/"+s.DB.Name()+"/orders" || ids[event.ID()] || time.Since(event.Time()).Abs() > time.Hour {
			t.Errorf("%s", event)
		}
		got, ids[event.ID()] = append(got, event.Type()+" "+data.OperationType+" "+event.Subject()), true
	}
	want := []string{`tailrace.mongodb.drop drop `, `tailrace.mongodb.insert insert {"_id":3}`,
		`tailrace.mongodb.snapshot snapshot {"_id":"é\n"}`, `tailrace.mongodb.snapshot snapshot {"_id":1}`}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// The registry is franz-go's srfake, behind TLS and a login. It is down at first.
func TestAvroIsReadableAndAMismatchParks(t *testing.T) {
	t.Parallel()
	s := harness.New(t)
	registry := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("ada:secret"))))
	t.Cleanup(registry.Close)
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		registry.Handler().ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	authority := filepath.Join(t.TempDir(), "ca.pem")
	harness.Must(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	runCommands(s, `{"create":"orders","validator":{"$jsonSchema":{"required":["total"],"properties":{"_id":{"bsonType":"int"},"total":{"bsonType":"decimal"}}}}}`)
	s.Watch("orders", "users")
	bridge := s.Run("ENCODING=avro", "SCHEMA_REGISTRY_URL="+server.URL, "SCHEMA_REGISTRY_USERNAME=ada", "SCHEMA_REGISTRY_PASSWORD=secret",
		"SCHEMA_REGISTRY_TLS_CA="+authority, "RULE_O_MATCH="+s.NS("orders"), "RULE_O_FORMAT=document", "RULE_O_AVRO_SCHEMA=validator")
	runCommands(s, `{"insert":"users","documents":[{"_id":1}]}`,
		`{"insert":"orders","documents":[{"_id":1,"total":{"$numberDecimal":"19.90"}},{"_id":2,"total":{"$numberDecimal":"1"},"coupon":"secret"}]}`)
	bridge.AwaitLog("coupon", "is not in the schema")

	for collection, want := range map[string]string{"orders": "map[_id:1 total:19.90]", "users": `fullDocument:{"_id":1}`} {
		records := s.Reader(s.NS(collection)).Await(1)
		id, body, err := new(sr.ConfluentHeader).DecodeID(records[0].Value)
		harness.Must(t, err)
		registered, _ := registry.GetSchema(s.NS(collection)+"-value", 1)
		var value map[string]any
		harness.Must(t, avro.Unmarshal(avro.MustParse(registered.Schema.Schema), body, &value))
		if id != registered.ID || len(records) != 1 || !strings.Contains(fmt.Sprint(value), want) || strings.Contains(bridge.Log(), "secret") {
			t.Errorf("%s has %d records, the first of schema %d: %v\n%s", collection, len(records), id, value, bridge.Log())
		}
	}
}
