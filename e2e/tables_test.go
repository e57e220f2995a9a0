//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/registry/registrytest"
)

// withRegistry gives the scenario a fake schema registry.
func (s scene) withRegistry() (_ *registrytest.Registry, url string) {
	fake, server := registrytest.Start()
	s.t.Cleanup(server.Close)
	s.Set("SCHEMA_REGISTRY_URL=" + server.URL)
	return fake, server.URL
}

// placeOrders inserts some orders, with nesting, an array, a decimal, a date and an optional field.
func (s scene) placeOrders(collection string, from, to int) {
	var orders []string
	for id := from; id < to; id++ {
		note := ""
		if id%3 == 0 {
			note = `,"note":"für \"Zoë\""`
		}
		orders = append(orders, fmt.Sprintf(`{"_id":%d,"customer":{"name":"c%[1]d","address":{"zip":%[1]d}},"items":[{"sku":"a","count":%[1]d},{"sku":"b"}],
			"total":{"$numberDecimal":"%d.95"},"placed":{"$date":"2027-01-02T03:04:05.%03[1]dZ"},"weight":%[1]d.5,"card":"4111"%[3]s}`, id, 10-id, note))
	}
	s.do(`{"insert":%q,"documents":[%s]}`, collection, strings.Join(orders, ","))
}

// The three steps by which the orders drift: a field changes its type, and one appears at each of two depths.
var drift = []func(s scene, collection string){
	func(s scene, collection string) {
		s.set(collection, 1, bson.M{"weight": "heavy"})
		s.remove(collection, 2)
	},
	func(s scene, collection string) {
		s.set(collection, 3, bson.M{"coupon": "spring"})
		s.placeOrders(collection, 20, 30)
	},
	func(s scene, collection string) {
		s.set(collection, 4, bson.M{"customer.vip": true})
		s.remove(collection, 21)
	},
}

// rowsOf returns a collection's documents as a table should have them, in the form that canonical gives.
func (s scene) rowsOf(collection string) (rows []string) {
	cursor, err := s.DB.Collection(collection).Aggregate(s.t.Context(), bson.A{bson.M{"$unset": "card"}})
	harness.Must(s.t, err)
	for cursor.Next(s.t.Context()) {
		row, err := bson.MarshalExtJSON(cursor.Current, false, false)
		harness.Must(s.t, err)
		rows = append(rows, strings.Replace(string(row), `"weight":"`, `"weight__string":"`, 1))
	}
	harness.Must(s.t, cursor.Err())
	return s.canonical(rows)
}

// canonical sorts rows in JSON, after it has taken out what readers spell in their own ways: nulls, numbers and times.
func (s scene) canonical(rows []string) (sorted []string) {
	for _, row := range rows {
		var value any
		decoder := json.NewDecoder(strings.NewReader(row))
		decoder.UseNumber()
		harness.Must(s.t, decoder.Decode(&value))
		sorted = append(sorted, fmt.Sprintf("%#v", plainValue(value)))
	}
	slices.Sort(sorted)
	return sorted
}

// exactNumber is a number as a fraction, or a time in milliseconds.
type exactNumber struct{ text string }

func plainValue(value any) any {
	switch value := value.(type) {
	case json.Number:
		number, _ := new(big.Rat).SetString(string(value))
		return exactNumber{number.RatString()}
	case string:
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05"} {
			if moment, err := time.Parse(layout, value); err == nil {
				return exactNumber{fmt.Sprint(moment.UnixMilli())}
			}
		}
	case []any:
		for i := range value {
			value[i] = plainValue(value[i])
		}
	case map[string]any:
		for name, field := range value {
			switch {
			case name == "$numberDecimal":
				return plainValue(json.Number(field.(string)))
			case name == "$date":
				return plainValue(field)
			case field == nil:
				delete(value, name)
			default:
				value[name] = plainValue(field)
			}
		}
	}
	return value
}

// latestValues returns what compaction would leave of a topic.
func latestValues(records []harness.Record) (values [][]byte) {
	latest := map[string][]byte{}
	for _, record := range records {
		latest[string(record.Key)] = record.Value
	}
	for _, value := range latest {
		if value != nil {
			values = append(values, value)
		}
	}
	return values
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// The registry is a fake. The readers are Confluent's deserializers, Kafka's JsonConverter and Apache Avro's checker.
func TestOtherPeoplesReadersRebuildADriftingCollection(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	fake, url := s.withRegistry()
	encodings := []string{"avro", "protobuf", "json-schema", "connect"} // each names a collection too
	s.Watch("*")
	s.Set("FORMAT=document", "AVRO_SCHEMA=infer", "FIELDS_EXCLUDE=card")
	for i, encoding := range encodings {
		s.Set(fmt.Sprintf("RULE_R%d_MATCH=%s", i, s.NS(encoding)), fmt.Sprintf("RULE_R%d_ENCODING=%s", i, encoding))
		s.placeOrders(encoding, 0, 20)
	}
	bridge := s.Run()
	for _, encoding := range encodings {
		s.Reader(s.NS(encoding)).Await(20)
	}
	for i, step := range drift {
		for _, encoding := range encodings {
			step(s, encoding)
		}
		if i == 1 {
			bridge.Kill()
			bridge = s.Run("DELIVERY=exactly-once")
		}
	}

	confluent := filepath.Join(t.TempDir(), "confluent")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-tags=e2e", "-o", confluent, "tailrace/e2e/confluent").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for _, encoding := range encodings {
		topic := s.NS(encoding)
		s.exits(s.Launch([]string{"DELIVERY=exactly-once"}, "verify", topic).Wait(), 0)
		values := latestValues(s.Reader(topic).Read())
		var printed string
		if encoding == "connect" {
			printed = s.runJava("ConnectRecords", "org.apache.kafka:connect-json:"+stack.ConnectVersion, string(bytes.Join(values, []byte("\n"))))
		} else {
			printed = s.deserialize(exec.CommandContext(t.Context(), confluent, url, encoding, topic), values)
		}
		if difference := cmp.Diff(s.rowsOf(encoding), s.canonical(lines(printed))); difference != "" {
			t.Errorf("as %s: %s", encoding, difference)
		}
	}

	var versions []string
	for _, version := range fake.Versions(s.NS("avro") + "-value") {
		versions = append(versions, version.Text)
	}
	verdicts := s.runJava("AvroCompatibility", "org.apache.avro:avro:1.12.2", strings.Join(versions, "\n"))
	if verdicts != strings.Repeat("COMPATIBLE []\n", 16) || strings.Contains(strings.Join(versions, ""), "card") {
		t.Errorf("of the versions %q, Apache Avro says:\n%s", versions, verdicts)
	}
}

func (s scene) runJava(program, artifact, input string) string {
	printed, err := stack.RunJava(s.t.Context(), "testdata/readers/"+program+".java", artifact, input)
	harness.Must(s.t, err)
	return printed
}

func (s scene) deserialize(confluent *exec.Cmd, values [][]byte) string {
	var input strings.Builder
	for _, value := range values {
		fmt.Fprintln(&input, base64.StdEncoding.EncodeToString(value))
	}
	confluent.Stdin = strings.NewReader(input.String())
	printed, err := confluent.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", confluent.Args[1:], err, printed)
	}
	return string(printed)
}
