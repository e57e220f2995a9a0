package format

import (
	"strconv"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
)

// The headers of the records of a MongoDB transaction.
const (
	HeaderTransaction      = "tailrace.txn"
	HeaderTransactionIndex = "tailrace.txn.index" // from 1
)

// Transactions makes a format's records about MongoDB transactions. One goroutine
// uses it at a time, and each result is valid until the next call.
type Transactions interface {
	// ID returns what the format calls an event's transaction.
	ID(event *change.Event) string
	// Mark returns a record with its place in a transaction, and in the transaction's events of its collection.
	Mark(record Record, id string, index, inCollection int64) Record
	// Counts returns how many an event adds to the counts, given how many records it has had.
	Counts(op change.Op, records int) int64
	// Begin returns the record that opens a transaction, if the format has one.
	Begin(id string, at time.Time) (Record, bool)
	End(id string, at time.Time, counts []change.Count) Record
}

// Transactions returns the format's way to tell of transactions.
func (s Settings) Transactions() Transactions {
	if s.Format == Debezium {
		return newDebeziumTransactions(s)
	}
	return &ownTransactions{}
}

// SameTransactionRecords reports whether two formats write the same records to a transaction topic.
func (s Settings) SameTransactionRecords(other Settings) bool {
	if s.Format != Debezium || other.Format != Debezium {
		return s.Format != Debezium && other.Format != Debezium
	}
	key, value := s.converters()
	otherKey, otherValue := other.converters()
	return key == otherKey && value == otherValue && s.Java == other.Java
}

// WriteTime returns when an event's write was made.
func WriteTime(event *change.Event) time.Time {
	var server eventFacts
	server.read(event)
	return server.time().UTC()
}

// ownTransactions marks records with headers. It counts records, so that a consumer
// can tell when it has them all, even where one write gives two.
type ownTransactions struct{ out Output }

func (o *ownTransactions) ID(event *change.Event) string {
	o.out.reset()
	return string(o.out.keep(event.AppendTransactionID(o.out.bytes)))
}

func (o *ownTransactions) Mark(record Record, id string, index, _ int64) Record {
	out := &o.out
	out.reset()
	out.headers = append(out.headers, record.Headers...)
	out.header(HeaderTransaction, out.text(id))
	out.header(HeaderTransactionIndex, out.keep(strconv.AppendInt(out.bytes, index, 10)))
	record.Headers = out.headers
	return record
}

func (*ownTransactions) Counts(_ change.Op, records int) int64 { return int64(records) }

func (*ownTransactions) Begin(string, time.Time) (Record, bool) { return Record{}, false }

func (o *ownTransactions) End(id string, _ time.Time, counts []change.Count) Record {
	out := &o.out
	out.reset()
	key := out.text(id)
	dst := extjson.Jackson.AppendQuoted(append(out.bytes, `{"id":`...), key)
	dst = strconv.AppendInt(append(dst, `,"status":"END","event_count":`...), change.Total(counts), 10)
	dst = append(dst, `,"collections":{`...)
	for i, count := range counts {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = extjson.Jackson.AppendQuoted(dst, []byte(count.Namespace.String()))
		dst = strconv.AppendInt(append(dst, ':'), count.Events, 10)
	}
	return Record{Key: key, Value: out.keep(append(dst, "}}"...))}
}
