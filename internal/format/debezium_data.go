package format

import (
	"cmp"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/rawbson"
)

// debeziumSchemas are those of one collection's key and envelope, and of their parts.
type debeziumSchemas struct {
	key, envelope, delta, source *connectdata.Schema
}

var (
	truncatedArray = debeziumStruct("mongodb.changestream.truncatedarray", false,
		connectdata.NewField("field", connectdata.String, false), connectdata.NewField("size", connectdata.Int32, false))
	transactionBlock = &connectdata.Schema{Type: connectdata.Struct, Optional: true, Name: "event.block", Version: 1, Fields: []connectdata.Field{
		connectdata.NewField("id", connectdata.String, false),
		connectdata.NewField("total_order", connectdata.Int64, false),
		connectdata.NewField("data_collection_order", connectdata.Int64, false)}}
	snapshotMarks = &connectdata.Schema{Type: connectdata.String, Optional: true, Name: "io.debezium.data.Enum", Version: 1,
		Parameters: []connectdata.Parameter{{Name: "allowed", Value: "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}},
		Default:    bsoncore.Value{Type: bsoncore.TypeString, Data: bsoncore.AppendString(nil, "false")}}
)

func debeziumStruct(name string, optional bool, fields ...connectdata.Field) *connectdata.Schema {
	return &connectdata.Schema{Type: connectdata.Struct, Optional: optional, Name: "io.debezium.connector." + name, Version: 1, Fields: fields}
}

func arrayField(name string, items *connectdata.Schema) connectdata.Field {
	return connectdata.Field{Name: name, Schema: &connectdata.Schema{Type: connectdata.Array, Optional: true, Items: items}}
}

// newDebeziumSchemas takes the name that the schemas of key and envelope start with.
func newDebeziumSchemas(name string, java *extjson.Java) (s debeziumSchemas) {
	const text, long = connectdata.String, connectdata.Int64
	field := connectdata.NewField
	json := func(name string, dialect *extjson.Dialect) connectdata.Field {
		return connectdata.Field{Name: name, Schema: &connectdata.Schema{Type: text, Optional: true, Name: "io.debezium.data.Json", Version: 1, Dialect: dialect}}
	}
	s.key = &connectdata.Schema{Type: connectdata.Struct, Name: name + ".Key",
		Fields: []connectdata.Field{{Name: "id", Schema: &connectdata.Schema{Type: text, Dialect: java.DebeziumID}}}}
	s.delta = debeziumStruct("mongodb.changestream.updatedescription", true,
		arrayField("removedFields", requiredString), json("updatedFields", java.DebeziumDelta), arrayField("truncatedArrays", truncatedArray))
	s.source = debeziumStruct("mongo.Source", false,
		field("version", text, false), field("connector", text, false), field("name", text, false), field("ts_ms", long, false),
		connectdata.Field{Name: "snapshot", Schema: snapshotMarks}, field("db", text, false), field("sequence", text, true),
		field("ts_us", long, true), field("ts_ns", long, true), field("collection", text, false), field("ord", connectdata.Int32, false),
		connectdata.Field{Name: "lsid", Schema: &connectdata.Schema{Type: text, Optional: true, Dialect: java.DebeziumDocument}},
		field("txnNumber", long, true), field("wallTime", long, true))
	s.envelope = &connectdata.Schema{Type: connectdata.Struct, Name: name + ".Envelope", Fields: []connectdata.Field{
		json("before", java.DebeziumDocument), json("after", java.DebeziumDocument), {Name: "updateDescription", Schema: s.delta},
		{Name: "source", Schema: s.source}, field("op", text, true), field("ts_ms", long, true), {Name: "transaction", Schema: transactionBlock}}}
	return s
}

// transformed is the layout that hands Debezium's records to the transforms and the converters.
func (d *debezium) transformed(out *Output, event *change.Event) error {
	if d.Transform == Unwrap && event.Op != change.Delete && event.Document == nil {
		return missingDocument(event)
	}
	s, now := &out.connect, time.Now()
	record := out.newConnectRecord(0, d.connect.topic, d.headers...)
	record.Key = s.Struct(d.schemas.key, s.JSON(nil, event.ID()))
	record.Value = s.Struct(d.schemas.envelope, jsonOf(s, event.Before), jsonOf(s, event.Document), d.deltaOf(s, event.Delta),
		d.sourceOf(s, event, now), s.String(nil, string(debeziumOp(event.Op))), s.Int(nil, now.UnixMilli()), out.Transaction.block(s))
	if event.Op != change.Delete || !d.Tombstones {
		return d.connect.emit(out, record)
	}
	tombstone := out.newConnectRecord(1, d.connect.topic, d.headers...)
	tombstone.Key = record.Key
	record.Tombstone = tombstone
	if err := cmp.Or(d.connect.emit(out, record), d.connect.emit(out, tombstone)); err != nil {
		return partlyFailed{err}
	}
	return nil
}

// partlyFailed is the failure of a delete or of its tombstone. The output has the other, if that has passed.
type partlyFailed struct{ error }

func (p partlyFailed) Unwrap() error { return p.error }

func jsonOf(s *connectdata.Scratch, document []byte) connectdata.Value {
	if document == nil {
		return connectdata.Value{}
	}
	return s.JSON(nil, rawbson.Document(document))
}

func (d *debezium) deltaOf(s *connectdata.Scratch, delta bsoncore.Document) connectdata.Value {
	if delta == nil {
		return connectdata.Value{}
	}
	var removed, truncated connectdata.Value // null where they are empty
	for range rawbson.Fields(rawbson.Contents(delta.Lookup("removedFields"))) {
		removed.BSON = delta.Lookup("removedFields")
		break
	}
	var items []connectdata.Value
	for _, item := range rawbson.Fields(rawbson.Contents(delta.Lookup("truncatedArrays"))) {
		truncation := bsoncore.Document(rawbson.Contents(item))
		items = append(items, s.Struct(truncatedArray, connectdata.Value{BSON: truncation.Lookup("field")}, numberOf(s, truncation.Lookup("newSize"))))
	}
	if items != nil {
		truncated = s.Array(nil, items...)
	}
	return s.Struct(d.schemas.delta, removed, jsonOf(s, rawbson.Contents(delta.Lookup("updatedFields"))), truncated)
}

// numberOf returns one of the server's numbers or dates, or null.
func numberOf(s *connectdata.Scratch, value bsoncore.Value) connectdata.Value {
	n, ok := value.DateTimeOK()
	if !ok {
		n, ok = value.AsInt64OK()
	}
	if !ok {
		return connectdata.Value{}
	}
	return s.Int(nil, n)
}

func (d *debezium) sourceOf(s *connectdata.Scratch, event *change.Event, now time.Time) connectdata.Value {
	var server eventFacts
	at, ordinal := sourceTime(event, &server, now)
	var snapshot connectdata.Value // null in the stream, for which a converter writes the default
	if event.Op == change.Snapshot {
		snapshot = s.String(nil, snapshotMark(event))
	}
	return s.Struct(d.schemas.source, s.String(nil, debeziumVersion), s.String(nil, "mongodb"), s.String(nil, d.prefix), s.Int(nil, at.UnixMilli()),
		snapshot, s.String(nil, d.source.Database), connectdata.Value{}, s.Int(nil, at.UnixMicro()), s.Int(nil, at.UnixNano()),
		s.String(nil, d.source.Collection), s.Int(nil, ordinal), jsonOf(s, server.session), numberOf(s, server.transaction), numberOf(s, server.wallTime))
}

func (p TransactionPlace) block(s *connectdata.Scratch) connectdata.Value {
	if p.ID == "" {
		return connectdata.Value{}
	}
	return s.Struct(transactionBlock, s.String(nil, p.ID), s.Int(nil, p.Index), s.Int(nil, p.InCollection))
}
