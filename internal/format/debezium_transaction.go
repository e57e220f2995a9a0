package format

import (
	"slices"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
	"tailrace/internal/format/rawbson"
)

// The schemas of the records in Debezium's transaction topic.
var (
	transactionKey   = debeziumStruct("common.TransactionMetadataKey", false, connectdata.NewField("id", connectdata.String, false))
	transactionCount = &connectdata.Schema{Type: connectdata.Struct, Optional: true, Name: "event.collection", Version: 1, Fields: []connectdata.Field{
		connectdata.NewField("data_collection", connectdata.String, false), connectdata.NewField("event_count", connectdata.Int64, false)}}
	transactionValue = debeziumStruct("common.TransactionMetadataValue", false,
		connectdata.NewField("status", connectdata.String, false),
		connectdata.NewField("id", connectdata.String, false),
		connectdata.NewField("event_count", connectdata.Int64, true),
		arrayField("data_collections", transactionCount),
		connectdata.NewField("ts_ms", connectdata.Int64, false))
)

// debeziumTransactions writes what Debezium does under provide.transaction.metadata.
type debeziumTransactions struct {
	connect    *connectPath
	topic      string // before the transforms
	transforms bool   // so an event may have no record
	skip       Operations
	ready      bool // the converters have their schemas' ids, or need none
	out        Output
}

func newDebeziumTransactions(s Settings) *debeziumTransactions {
	return &debeziumTransactions{connect: s.connectPath(), topic: s.Untransformed.TransactionTopic, skip: s.Skip,
		transforms: s.Debezium.transforms() || !s.Transforms.OnlyRoutes()}
}

func (d *debeziumTransactions) ID(event *change.Event, _ bool) string {
	var server eventFacts
	server.read(event)
	e := embedder{Output: &d.out}
	session := e.json(d.connect.java.DebeziumDocument, rawbson.Document(server.session))
	return string(appendConnect(append(session, ':'), server.transaction))
}

// Mark has nothing to add, since an envelope takes its place from Output.Transaction.
func (d *debeziumTransactions) Mark(record Record, _ string, _, _ int64) Record { return record }

// Counts follows Debezium, which counts no tombstone, and counts before a transform drops anything.
func (d *debeziumTransactions) Counts(op change.Op, records int) int64 {
	if records > 0 || d.transforms && !slices.Contains(d.skip, op) {
		return 1
	}
	return 0
}

// Ready tries a BEGIN record, which has the schemas of an END record.
func (d *debeziumTransactions) Ready() (err error) {
	if !d.ready {
		_, _, err = d.record("BEGIN", "", time.Time{}, nil)
		d.ready = err == nil
	}
	return err
}

func (d *debeziumTransactions) Begin(id string, at time.Time) (Record, bool) {
	record, kept, _ := d.record("BEGIN", id, at, nil) // see Ready
	return record, kept
}

func (d *debeziumTransactions) End(id string, at time.Time, counts []change.Count) (Record, bool) {
	listed := slices.Clone(counts)
	jdk.SortAsHashMap(listed, 16, func(count change.Count) string { return count.Namespace.String() })
	record, kept, _ := d.record("END", id, at, listed) // see Ready
	if dead := deadLetterCounts(counts); dead != nil {
		record.Headers = append(record.Headers, Header{HeaderDeadLetters, dead})
	}
	return record, kept
}

func (d *debeziumTransactions) record(status, id string, at time.Time, counts []change.Count) (Record, bool, error) {
	d.out.reset()
	s, record := &d.out.connect, d.out.newConnectRecord(0, d.topic)
	var total, collections connectdata.Value
	if counts != nil {
		items := s.Values(len(counts))
		for i, count := range counts {
			items[i] = s.Struct(transactionCount, s.String(nil, count.Namespace.String()), s.Int(nil, count.Events))
		}
		total = s.Int(nil, change.Total(counts))
		collections = s.Array(nil, items...)
	}
	record.Key = s.Struct(transactionKey, s.String(nil, id))
	record.Value = s.Struct(transactionValue, s.String(nil, status), s.String(nil, id), total, collections, s.Int(nil, at.UnixMilli()))
	return d.connect.single(&d.out, record)
}
