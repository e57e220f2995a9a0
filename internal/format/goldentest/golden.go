// Package goldentest reads records captured from Debezium and from MongoDB's
// connector, and compares ours with them. The capture is not in the repository.
package goldentest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/referencetest"
)

// Folder returns the capture's folder, which GOLDEN names.
func Folder(t testing.TB) string { return referencetest.Folder(t, "GOLDEN") }

// Configurations returns the name of each folder of the capture that has a config.json.
func Configurations(t testing.TB) (names []string) {
	files, _ := filepath.Glob(filepath.Join(Folder(t), "*", "config.json"))
	if len(files) == 0 {
		t.Fatalf("%s has no configurations", Folder(t))
	}
	for _, file := range files {
		names = append(names, filepath.Base(filepath.Dir(file)))
	}
	return names
}

// ReadLines parses a file with one JSON value on each line.
func ReadLines[T any](t testing.TB, path ...string) (all []T) {
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var item T
		if err := json.Unmarshal(line, &item); err != nil {
			t.Fatal(err)
		}
		all = append(all, item)
	}
	return all
}

// Record is a captured record, or one of ours.
type Record struct {
	Step       *int // of the input; 0 for a snapshot row and nil for a heartbeat
	Topic      string
	Partition  int32
	Key, Value *string
	KeyBSON    []byte `json:"key_base64"`
	ValueBSON  []byte `json:"value_base64"`
	Headers    [][2]string
}

// NewRecord returns one of our records, to which the caller adds the headers.
func NewRecord(topic string, key, value []byte) Record {
	text := func(data []byte) (*string, []byte) {
		if data == nil || bsoncore.Document(data).Validate() == nil {
			return nil, data
		}
		return new(string(data)), nil
	}
	r := Record{Topic: topic}
	r.Key, r.KeyBSON = text(key)
	r.Value, r.ValueBSON = text(value)
	return r
}

// varying is what differs between two runs of one connector: times, tokens and
// sessions. Each is kept up to the start of its value, however deeply quoted.
var varying = regexp.MustCompile(strings.NewReplacer("Q", `\\*"`, "_", `: ?`).Replace(strings.Join([]string{
	`(Q(?:ts.ms|ts.us|ts.ns|ord|txnNumber)Q_(?:\{Q\$numberLongQ_Q)?)\d+`,
	`(Q.dataQ_Q)82[0-9A-F]+`,
	`(QclusterTimeQ_\{Q\$timestampQ_)\{QtQ_\d+, ?QiQ_\d+\}`,
	`(QwallTimeQ_(?:\{Q\$dateQ_)?(?:\{Q\$numberLongQ_)?(?:Q)?)\d[-+.TZ:\d]+`,
	`(QlsidQ_(?:Q)?\{QidQ_(?:\{Q\$binaryQ_)?(?:\{Qbase64Q_)?Q)[\w+/]{22}==`,
	`(runId )[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}`,
}, "|")))

// Comparable is the record's topic, key, value and headers, less what varies
// between runs. A snapshot's last row is any row, since that depends on the order of reading.
func (r Record) Comparable() string {
	text := fmt.Sprintf("%s\nkey %s\nvalue %s\nheaders %v", r.Topic, show(r.Key, r.KeyBSON), show(r.Value, r.ValueBSON), r.Headers)
	return varying.ReplaceAllString(strings.Replace(text, `"snapshot":"last"`, `"snapshot":"true"`, 1), "$1$2$3$4$5$6…")
}

// KeyVaries reports whether the key, and so the partition, differs between runs.
func (r Record) KeyVaries() bool { return varying.MatchString(show(r.Key, r.KeyBSON)) }

func show(text *string, document []byte) string {
	if document != nil {
		canonical, _, err := extjson.Canonical.AppendDocument(nil, document)
		return fmt.Sprint("BSON ", string(canonical), err)
	}
	if text == nil {
		return "(none)"
	}
	return *text
}
