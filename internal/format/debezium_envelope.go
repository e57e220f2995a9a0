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

func (d *debezium) describe() {
	d.keySchema = schemaText(d.schemas.key)
	d.envelopeSchema = schemaText(d.schemas.envelope)
	quoted := func(text string) string { return string(extjson.Jackson.AppendQuoted(nil, []byte(text))) }
	d.sourceName = `,"source":{"version":"` + debeziumVersion + `","connector":"mongodb","name":` + quoted(d.prefix) + `,"ts_ms":`
	d.sourceDatabase = `","db":` + quoted(d.source.Database) + `,"sequence":null,"ts_us":`
	d.sourceCollection = `,"collection":` + quoted(d.source.Collection) + `,"ord":`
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
	out.headers = append(out.headers, d.headers...)
	key := d.key.textStruct(out, "id", e.json(d.java.DebeziumID, event.ID()), d.keySchema)

	dst := d.value.open(out.bytes, d.envelopeSchema)
	dst = e.appendString(append(dst, `{"before":`...), d.java.DebeziumDocument, event.Before)
	dst = e.appendString(append(dst, `,"after":`...), d.java.DebeziumDocument, event.Document)
	dst = e.appendDelta(append(dst, `,"updateDescription":`...), d.java.DebeziumDelta, event.Delta)
	dst = d.appendSource(dst, &e, event, now)
	dst = append(append(dst, `,"op":"`...), debeziumOp(event.Op))
	dst = strconv.AppendInt(append(dst, `","ts_ms":`...), now.UnixMilli(), 10)
	out.emit(Record{Key: key, Value: out.keep(d.value.close(append(out.Transaction.appendJSON(append(dst, `,"transaction":`...)), '}')))})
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

func snapshotMark(event *change.Event) string {
	switch {
	case event.Op != change.Snapshot:
		return "false"
	case event.Last:
		return "last"
	default:
		return "true"
	}
}

func (p TransactionPlace) appendJSON(dst []byte) []byte {
	if p.ID == "" {
		return append(dst, "null"...)
	}
	dst = extjson.Jackson.AppendQuoted(append(dst, `{"id":`...), []byte(p.ID))
	dst = strconv.AppendInt(append(dst, `,"total_order":`...), p.Index, 10)
	return append(strconv.AppendInt(append(dst, `,"data_collection_order":`...), p.InCollection, 10), '}')
}

func (d *debezium) appendSource(dst []byte, e *embedder, event *change.Event, now time.Time) []byte {
	var server eventFacts
	at, ordinal := sourceTime(event, &server, now)
	dst = strconv.AppendInt(append(dst, d.sourceName...), at.UnixMilli(), 10)
	dst = append(append(dst, `,"snapshot":"`...), snapshotMark(event)...)
	dst = strconv.AppendInt(append(dst, d.sourceDatabase...), at.UnixMicro(), 10)
	dst = strconv.AppendInt(append(dst, `,"ts_ns":`...), at.UnixNano(), 10)
	dst = strconv.AppendInt(append(dst, d.sourceCollection...), ordinal, 10)
	dst = e.appendString(append(dst, `,"lsid":`...), d.java.DebeziumDocument, server.session)
	dst = appendConnect(append(dst, `,"txnNumber":`...), server.transaction)
	return append(appendConnect(append(dst, `,"wallTime":`...), server.wallTime), '}')
}
