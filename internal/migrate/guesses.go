package migrate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// guesses reports whether the settings rest on something that the topics can show to be wrong.
func (m *Migration) guesses() bool { return len(m.guessed) > 0 || m.guessesHeaders() }

// guessesHeaders reports whether only the assumed release says that records have Debezium's headers.
func (m *Migration) guessesHeaders() bool {
	return m.versionAssumed && m.variable("FORMAT").Value == string(format.Debezium) && m.options["extended.headers.enabled"] == ""
}

// checkGuesses compares the guesses with the last records of the collections' topics, and returns how many it has read.
func (m *Migration) checkGuesses(ctx context.Context, settings plan.Settings, kafka *broker.Client, existing []change.Namespace) (compared int, err error) {
	const enough = 20 // topics, which all have the one connector's form
	for _, namespace := range existing {
		if !settings.Selector().Match(namespace) || settings.For(namespace).Format.Traits().Routed || compared == enough || !m.guesses() {
			continue
		}
		topic := settings.TopicOf(namespace, "")
		last, err := lastRecord(ctx, kafka, topic)
		if err != nil {
			return compared, err
		}
		if last == nil {
			continue
		}
		compared++
		if fault := m.contradiction(last); fault != "" {
			return compared, fmt.Errorf("the last record of topic %s %s", topic, fault)
		}
	}
	return compared, nil
}

func (m *Migration) contradiction(last *broker.Record) string {
	for _, part := range m.guessed {
		data := map[string][]byte{"key": last.Key, "value": last.Value}[part]
		guess := formWithSchema
		if m.variable(strings.ToUpper(part)+"_CONVERTER").Value == string(format.BytesConverter) {
			guess = formBSON
		}
		if form := formOf(data); data != nil && form != guess {
			return fmt.Sprintf("has a %s that is %s, and the worker's converter was taken to write %s: give the worker's properties to --worker, "+
				"or put its %[1]s.converter lines in the file", part, form, guess)
		}
	}
	if m.guessesHeaders() && !slices.ContainsFunc(last.Headers, func(h broker.Header) bool { return strings.HasPrefix(h.Key, "__debezium.context.") }) {
		return fmt.Sprintf("lacks the headers that Debezium writes since 3.2, and the release was taken to be %s: give %s", m.version, versionFlag)
	}
	return ""
}

const (
	formWithSchema = "JSON with a schema"
	formBSON       = "BSON"
)

// formOf says what a converter has written.
func formOf(data []byte) string {
	const registryPrefix = 5 // a zero, and the schema's id
	switch {
	case bytes.HasPrefix(data, []byte(`{"schema":`)) && bytes.Contains(data, []byte(`,"payload":`)):
		return formWithSchema
	case json.Valid(data):
		return "JSON without a schema"
	case bsoncore.Document(data).Validate() == nil:
		return formBSON
	case len(data) >= registryPrefix && data[0] == 0:
		return "in a schema registry's format"
	}
	return "plain text"
}

// lastRecord returns a topic's newest record that has a value, or nil if there is none near the end.
func lastRecord(ctx context.Context, kafka *broker.Client, topic string) (last *broker.Record, err error) {
	const nearTheEnd = 16 // offsets, of which tombstones and the markers of transactions take some
	spans, err := kafka.Spans(ctx, topic)
	if errors.Is(err, broker.ErrNoTopic) {
		return nil, nil
	}
	for partition := 0; partition < len(spans) && err == nil; partition++ {
		span := spans[partition]
		err = kafka.Scan(ctx, topic, partition, max(span.Start, span.End-nearTheEnd), span.End, func(record *broker.Record) error {
			if record.Value != nil && (last == nil || !record.Time.Before(last.Time)) {
				last = &broker.Record{Time: record.Time, Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value), Headers: slices.Clone(record.Headers)}
			}
			return nil
		})
	}
	return last, err
}
