package format

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
)

// The headers of the records of a MongoDB transaction.
const (
	HeaderTransaction      = "tailrace.txn"
	HeaderTransactionIndex = "tailrace.txn.index" // from 1
	// HeaderDeadLetters stands for dead_letters in an END record of the debezium format, whose value has no room for it.
	HeaderDeadLetters = "tailrace.txn.dead-letters"
)

// Transactions makes a format's records about MongoDB transactions. One goroutine
// uses it at a time, and each result is valid until the next call.
type Transactions interface {
	// ID returns what the format calls the transaction that an event is the first of.
	ID(event *change.Event, sharded bool) string
	// Mark returns a record with its place in a transaction, and in the transaction's events of its collection.
	Mark(record Record, id string, index, inCollection int64) Record
	// Counts returns how many an event adds to the counts, given how many records it has had.
	Counts(op change.Op, records int) int64
	// Ready returns a confluent.MissingIDError for as long as Begin and End lack a schema's id.
	Ready() error
	// Begin returns the record that opens a transaction, if the format has one.
	Begin(id string, at time.Time) (Record, bool)
	// End returns the record that closes a transaction, unless a transform drops it.
	End(id string, at time.Time, counts []change.Count) (Record, bool)
}

// TransactionPlace is where an event is in its transaction, and in the transaction's events of its collection.
type TransactionPlace struct {
	ID                  string // "" outside any
	Index, InCollection int64  // from 1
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
	return key == otherKey && value == otherValue && s.Java == other.Java && s.Transforms.String() == other.Transforms.String() &&
		(!s.ConvertersRegister() || maps.Equal(s.KeyOptions, other.KeyOptions) && maps.Equal(s.ValueOptions, other.ValueOptions) && slices.Equal(s.Registry.URLs, other.Registry.URLs))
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

// ID has the cluster time where there are shards. The part of one that commits
// after the END record then has an id of its own, so that no id ever ends twice.
func (o *ownTransactions) ID(event *change.Event, sharded bool) string {
	o.out.reset()
	id := event.AppendTransactionID(o.out.bytes)
	if sharded {
		id = fmt.Appendf(id, ":%d.%d", event.Time().T, event.Time().I)
	}
	return string(o.out.keep(id))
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

func (*ownTransactions) Ready() error { return nil }

func (*ownTransactions) Begin(string, time.Time) (Record, bool) { return Record{}, false }

func (o *ownTransactions) End(id string, _ time.Time, counts []change.Count) (Record, bool) {
	out := &o.out
	out.reset()
	key := out.text(id)
	dst := extjson.Jackson.AppendQuoted(append(out.bytes, `{"id":`...), key)
	dst = strconv.AppendInt(append(dst, `,"status":"END","event_count":`...), change.Total(counts), 10)
	dst = appendByCollection(append(dst, `,"collections":`...), counts, func(c change.Count) int64 { return c.Events })
	if dead := deadLetterCounts(counts); dead != nil {
		dst = append(append(dst, `,"dead_letters":`...), dead...)
	}
	return Record{Key: key, Value: out.keep(append(dst, '}'))}, true
}

// deadLetterCounts returns them as a JSON object, or nil if there are none.
func deadLetterCounts(counts []change.Count) []byte {
	if !slices.ContainsFunc(counts, func(c change.Count) bool { return c.DeadLetters > 0 }) {
		return nil
	}
	return appendByCollection(nil, counts, func(c change.Count) int64 { return c.DeadLetters })
}

// appendByCollection appends a JSON object with one number of each count, unless that is zero.
func appendByCollection(dst []byte, counts []change.Count, number func(change.Count) int64) []byte {
	dst = append(dst, '{')
	separator := ""
	for _, count := range counts {
		if number(count) > 0 {
			dst = extjson.Jackson.AppendQuoted(append(dst, separator...), []byte(count.Namespace.String()))
			dst = strconv.AppendInt(append(dst, ':'), number(count), 10)
			separator = ","
		}
	}
	return append(dst, '}')
}
