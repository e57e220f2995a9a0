package format

import (
	"cmp"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
)

// debeziumVersion is the release whose records the format reproduces.
const debeziumVersion = "3.6.1.Final"

// The Connect schemas of key and value, up to the name of the collection.
const (
	keySchema      = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"id"}],"optional":false,"name":"`
	jsonSchema     = `{"type":"string","optional":true,"name":"io.debezium.data.Json","version":1,"field":`
	envelopeSchema = `{"type":"struct","fields":[` + jsonSchema + `"before"},` + jsonSchema + `"after"},` +
		`{"type":"struct","fields":[` +
		`{"type":"array","items":{"type":"string","optional":false},"optional":true,"field":"removedFields"},` +
		jsonSchema + `"updatedFields"},` +
		`{"type":"array","items":{"type":"struct","fields":[{"type":"string","optional":false,"field":"field"},{"type":"int32","optional":false,"field":"size"}],` +
		`"optional":false,"name":"io.debezium.connector.mongodb.changestream.truncatedarray","version":1},"optional":true,"field":"truncatedArrays"}],` +
		`"optional":true,"name":"io.debezium.connector.mongodb.changestream.updatedescription","version":1,"field":"updateDescription"},` +
		`{"type":"struct","fields":[` +
		`{"type":"string","optional":false,"field":"version"},{"type":"string","optional":false,"field":"connector"},` +
		`{"type":"string","optional":false,"field":"name"},{"type":"int64","optional":false,"field":"ts_ms"},` +
		`{"type":"string","optional":true,"name":"io.debezium.data.Enum","version":1,` +
		`"parameters":{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"},"default":"false","field":"snapshot"},` +
		`{"type":"string","optional":false,"field":"db"},{"type":"string","optional":true,"field":"sequence"},` +
		`{"type":"int64","optional":true,"field":"ts_us"},{"type":"int64","optional":true,"field":"ts_ns"},` +
		`{"type":"string","optional":false,"field":"collection"},{"type":"int32","optional":false,"field":"ord"},` +
		`{"type":"string","optional":true,"field":"lsid"},{"type":"int64","optional":true,"field":"txnNumber"},` +
		`{"type":"int64","optional":true,"field":"wallTime"}],` +
		`"optional":false,"name":"io.debezium.connector.mongo.Source","version":1,"field":"source"},` +
		`{"type":"string","optional":true,"field":"op"},{"type":"int64","optional":true,"field":"ts_ms"},` +
		`{"type":"struct","fields":[{"type":"string","optional":false,"field":"id"},{"type":"int64","optional":false,"field":"total_order"},` +
		`{"type":"int64","optional":false,"field":"data_collection_order"}],"optional":true,"name":"event.block","version":1,"field":"transaction"}],` +
		`"optional":false,"name":"`
)

func (d *debezium) describeSource(prefix string, namespace change.Namespace) {
	quoted := func(text string) string { return string(extjson.Jackson.AppendQuoted(nil, []byte(text))) }
	d.sourceName = `,"source":{"version":"` + debeziumVersion + `","connector":"mongodb","name":` + quoted(prefix) + `,"ts_ms":`
	d.sourceDatabase = `","db":` + quoted(namespace.Database) + `,"sequence":null,"ts_us":`
	d.sourceCollection = `,"collection":` + quoted(namespace.Collection) + `,"ord":`
}

// embedder writes documents as JSON inside JSON strings.
type embedder struct {
	*Output
	err error
}

func (e *embedder) json(dialect *extjson.Dialect, value bsoncore.Value) []byte {
	var err error
	e.inner, _, err = dialect.AppendValue(e.inner[:0], value)
	e.err = cmp.Or(e.err, err)
	return e.inner
}

func (e *embedder) appendString(dst []byte, dialect *extjson.Dialect, document []byte) []byte {
	if document == nil {
		return append(dst, "null"...)
	}
	return extjson.Jackson.AppendQuoted(dst, e.json(dialect, rawbson.Document(document)))
}

func (d *debezium) envelope(out *Output, event *change.Event) error {
	e, now := embedder{Output: out}, time.Now()
	key := d.key.textStruct(out, "id", e.json(d.java.DebeziumID, event.ID()), keySchema, d.name, `.Key"}`)

	dst := d.value.open(out.bytes, envelopeSchema, d.name, `.Envelope"}`)
	dst = e.appendString(append(dst, `{"before":`...), d.java.DebeziumDocument, event.Before)
	dst = e.appendString(append(dst, `,"after":`...), d.java.DebeziumDocument, event.Document)
	dst = e.appendDelta(append(dst, `,"updateDescription":`...), d.java.DebeziumDelta, event.Delta)
	dst = d.appendSource(dst, &e, event, now)
	dst = append(append(dst, `,"op":"`...), debeziumOp(event.Op))
	dst = strconv.AppendInt(append(dst, `","ts_ms":`...), now.UnixMilli(), 10)
	out.emit(Record{Key: key, Value: out.keep(d.value.close(append(dst, `,"transaction":null}`...)))})
	if event.Op == change.Delete && d.Tombstones {
		out.emit(Record{Key: key})
	}
	return e.err
}

func debeziumOp(op change.Op) byte {
	switch op {
	case change.Snapshot:
		return 'r'
	case change.Insert:
		return 'c'
	case change.Delete:
		return 'd'
	default:
		return 'u'
	}
}

func (e *embedder) appendDelta(dst []byte, dialect *extjson.Dialect, delta bsoncore.Document) []byte {
	if delta == nil {
		return append(dst, "null"...)
	}
	dst = appendListOrNull(append(dst, `{"removedFields":`...), delta.Lookup("removedFields"), appendConnect)
	dst = e.appendString(append(dst, `,"updatedFields":`...), dialect, rawbson.Contents(delta.Lookup("updatedFields")))
	dst = appendListOrNull(append(dst, `,"truncatedArrays":`...), delta.Lookup("truncatedArrays"), appendTruncation)
	return append(dst, '}')
}

func appendTruncation(dst []byte, item bsoncore.Value) []byte {
	truncation := bsoncore.Document(rawbson.Contents(item))
	dst = appendConnect(append(dst, `{"field":`...), truncation.Lookup("field"))
	return append(appendConnect(append(dst, `,"size":`...), truncation.Lookup("newSize")), '}')
}

func appendListOrNull(dst []byte, list bsoncore.Value, appendItem func([]byte, bsoncore.Value) []byte) []byte {
	separator := byte('[')
	for _, item := range rawbson.Fields(rawbson.Contents(list)) {
		dst = appendItem(append(dst, separator), item)
		separator = ','
	}
	if separator == '[' {
		return append(dst, "null"...)
	}
	return append(dst, ']')
}

// appendConnect appends one of the server's own scalars, or null where it is missing.
func appendConnect(dst []byte, value bsoncore.Value) []byte {
	if out, _, err := extjson.Connect.AppendValue(dst, value); err == nil {
		return out
	}
	return append(dst, "null"...)
}

// sourceTime returns the time and the ord of an event's source, and fills server unless it is a snapshot row.
func sourceTime(event *change.Event, server *eventFacts, now time.Time) (time.Time, int64) {
	if event.Op == change.Snapshot {
		return now, -1
	}
	server.read(event)
	return server.time(), int64(server.increment)
}

func (d *debezium) appendSource(dst []byte, e *embedder, event *change.Event, now time.Time) []byte {
	var server eventFacts
	at, ordinal := sourceTime(event, &server, now)
	snapshot := "true"
	if event.Op != change.Snapshot {
		snapshot = "false"
	} else if event.Last {
		snapshot = "last"
	}
	dst = strconv.AppendInt(append(dst, d.sourceName...), at.UnixMilli(), 10)
	dst = append(append(dst, `,"snapshot":"`...), snapshot...)
	dst = strconv.AppendInt(append(dst, d.sourceDatabase...), at.UnixMicro(), 10)
	dst = strconv.AppendInt(append(dst, `,"ts_ns":`...), at.UnixNano(), 10)
	dst = strconv.AppendInt(append(dst, d.sourceCollection...), ordinal, 10)
	dst = e.appendString(append(dst, `,"lsid":`...), d.java.DebeziumDocument, server.session)
	dst = appendConnect(append(dst, `,"txnNumber":`...), server.transaction)
	return append(appendConnect(append(dst, `,"wallTime":`...), server.wallTime), '}')
}
