package format

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"time"
	"unicode/utf16"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
)

// The Connect schemas of the records in Debezium's transaction topic.
const (
	transactionKeySchema   = keySchema + `io.debezium.connector.common.TransactionMetadataKey","version":1}`
	transactionValueSchema = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"status"},` +
		`{"type":"string","optional":false,"field":"id"},{"type":"int64","optional":true,"field":"event_count"},` +
		`{"type":"array","items":{"type":"struct","fields":[{"type":"string","optional":false,"field":"data_collection"},` +
		`{"type":"int64","optional":false,"field":"event_count"}],"optional":true,"name":"event.collection","version":1},` +
		`"optional":true,"field":"data_collections"},{"type":"int64","optional":false,"field":"ts_ms"}],` +
		`"optional":false,"name":"io.debezium.connector.common.TransactionMetadataValue","version":1}`
)

// debeziumTransactions writes what Debezium does under provide.transaction.metadata.
type debeziumTransactions struct {
	key, value Converter
	java       *extjson.Java
	enveloped  bool // no transform has taken the envelope, and its transaction block, away
	skip       Operations
	out        Output
}

func newDebeziumTransactions(s Settings) *debeziumTransactions {
	d := &debeziumTransactions{java: s.Java.dialects(), skip: s.Skip, enveloped: cmp.Or(s.Debezium.Transform, NoTransform) == NoTransform}
	d.key, d.value = s.converters()
	return d
}

func (d *debeziumTransactions) ID(event *change.Event, _ bool) string {
	var server eventFacts
	server.read(event)
	e := embedder{Output: &d.out}
	session := e.json(d.java.DebeziumDocument, rawbson.Document(server.session))
	return string(appendConnect(append(session, ':'), server.transaction))
}

// Mark fills in the block with which every envelope ends.
func (d *debeziumTransactions) Mark(record Record, id string, index, inCollection int64) Record {
	if !d.enveloped || record.Value == nil {
		return record
	}
	const block = `,"transaction":`
	at := bytes.LastIndex(record.Value, []byte(block+"null}"))
	if at < 0 { // a reference has no envelope
		return record
	}
	d.out.reset()
	dst := append(d.out.bytes, record.Value[:at]...)
	dst = extjson.Jackson.AppendQuoted(append(dst, block+`{"id":`...), []byte(id))
	dst = strconv.AppendInt(append(dst, `,"total_order":`...), index, 10)
	dst = strconv.AppendInt(append(dst, `,"data_collection_order":`...), inCollection, 10)
	record.Value = d.out.keep(d.value.close(append(dst, "}}"...)))
	return record
}

// Counts follows Debezium, which counts no tombstone, and counts before a transform drops anything.
func (d *debeziumTransactions) Counts(op change.Op, records int) int64 {
	if records > 0 || !d.enveloped && !slices.Contains(d.skip, op) {
		return 1
	}
	return 0
}

func (d *debeziumTransactions) Begin(id string, at time.Time) (Record, bool) {
	return d.record("BEGIN", id, at, nil), true
}

func (d *debeziumTransactions) End(id string, at time.Time, counts []change.Count) Record {
	record := d.record("END", id, at, inHashMapOrder(counts))
	if dead := deadLetterCounts(counts); dead != nil {
		record.Headers = []Header{{HeaderDeadLetters, dead}}
	}
	return record
}

func (d *debeziumTransactions) record(status, id string, at time.Time, counts []change.Count) Record {
	out := &d.out
	out.reset()
	key := d.key.textStruct(out, "id", []byte(id), transactionKeySchema)
	var dst []byte
	if d.value == StringConverter {
		dst = append(append(append(append(out.bytes, "Struct{status="...), status...), ",id="...), id...)
		dst = append(appendCountsAsString(dst, counts), ",ts_ms="...)
	} else {
		dst = append(append(d.value.open(out.bytes, transactionValueSchema), `{"status":"`...), status...)
		dst = extjson.Jackson.AppendQuoted(append(dst, `","id":`...), []byte(id))
		dst = append(appendCountsAsJSON(dst, counts), `,"ts_ms":`...)
	}
	dst = append(strconv.AppendInt(dst, at.UnixMilli(), 10), '}')
	return Record{Key: key, Value: out.keep(d.value.close(dst))}
}

func appendCountsAsJSON(dst []byte, counts []change.Count) []byte {
	if counts == nil {
		return append(dst, `,"event_count":null,"data_collections":null`...)
	}
	dst = strconv.AppendInt(append(dst, `,"event_count":`...), change.Total(counts), 10)
	before := `,"data_collections":[`
	for _, count := range counts {
		dst = extjson.Jackson.AppendQuoted(append(append(dst, before...), `{"data_collection":`...), []byte(count.Namespace.String()))
		dst = append(strconv.AppendInt(append(dst, `,"event_count":`...), count.Events, 10), '}')
		before = ","
	}
	return append(dst, ']')
}

func appendCountsAsString(dst []byte, counts []change.Count) []byte {
	if counts == nil {
		return dst
	}
	dst = strconv.AppendInt(append(dst, ",event_count="...), change.Total(counts), 10)
	before := ",data_collections=["
	for _, count := range counts {
		dst = append(append(append(dst, before...), "Struct{data_collection="...), count.Namespace.String()...)
		dst = append(strconv.AppendInt(append(dst, ",event_count="...), count.Events, 10), '}')
		before = ", "
	}
	return append(dst, ']')
}

// inHashMapOrder returns counts as a java.util.HashMap of the usual 16 buckets lists their names.
func inHashMapOrder(counts []change.Count) []change.Count {
	bucket := func(count change.Count) int {
		var hash uint32
		for _, unit := range utf16.Encode([]rune(count.Namespace.String())) {
			hash = 31*hash + uint32(unit)
		}
		return int((hash ^ hash>>16) % 16)
	}
	return slices.SortedStableFunc(slices.Values(counts), func(a, b change.Count) int { return bucket(a) - bucket(b) })
}
