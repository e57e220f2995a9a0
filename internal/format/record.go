package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/typed"
)

// The headers of Tailrace's own formats.
const (
	HeaderOp        = "tailrace.op"
	HeaderNamespace = "tailrace.ns"
	HeaderPosition  = "tailrace.position"
	HeaderTime      = "tailrace.time"     // of the write, in Unix milliseconds
	HeaderRaw       = "tailrace.raw"      // the value as BSON, where its JSON is not exact
	HeaderOversize  = "tailrace.oversize" // the size of the value that a reference stands for
)

// Header is a record header.
type Header struct {
	Key   string
	Value []byte
}

// Place says which partitions get a record.
type Place uint8

// The places.
const (
	ByKey      Place = iota
	Everywhere       // each partition
	First            // partition 0
)

// Record is what gets published.
type Record struct {
	Topic      string // "" for the collection's own
	Key, Value []byte // a nil Value is a tombstone
	Headers    []Header
	Place      Place
	Leaves     bool // it deletes its document from the topic and key that a write has taken it from
}

// Output is a worker's scratch space, shared by its encoders. The zero value
// works. Records point into it and into their event, and are valid until the
// next call with the same Output.
type Output struct {
	// Ahead has the JSON of values that were named in advance: see Encoder.JSONSource.
	Ahead extjson.Ahead
	// Transaction is the place of the event that is encoded next, if it is counted in a transaction.
	Transaction TransactionPlace

	// bytes only grows during a call, so a part cut from it stays intact.
	bytes   []byte
	headers []Header
	records []Record
	inner   []byte       // JSON on its way into a JSON string
	event   change.Event // after the field filter

	connect        connectdata.Scratch
	connectRecords [2]connectdata.Record // a record, and the tombstone after it

	rewritten   change.Event // as one of its records shows it
	firstHeader int          // of the record that is being built

	walker      typed.Walker
	documentKey bsoncore.Document // of the event, where records are typed
}

func (o *Output) reset() {
	o.bytes = connectdata.Emptied(o.bytes)
	o.headers = o.headers[:0]
	o.firstHeader = 0
	o.documentKey = nil
	o.records = o.records[:0]
	o.inner = connectdata.Emptied(o.inner)
	o.connect.Reset()
}

// keep takes o.bytes with something appended, and returns that something,
// which is never nil.
func (o *Output) keep(grown []byte) []byte {
	if grown == nil {
		return []byte{}
	}
	start := len(o.bytes)
	o.bytes = grown
	return grown[start:len(grown):len(grown)]
}

func (o *Output) text(text string) []byte { return o.keep(append(o.bytes, text...)) }

// header adds a header to the record that the next emit completes.
func (o *Output) header(key string, value []byte) { o.headers = append(o.headers, Header{key, value}) }

// emit adds a record with all the headers of this call, or since endHeaders.
func (o *Output) emit(record Record) {
	record.Headers = o.headers[o.firstHeader:]
	o.records = append(o.records, record)
}

func (o *Output) endHeaders() { o.firstHeader = len(o.headers) }

func (o *Output) ownHeaders(op change.Op, namespace, position []byte) {
	o.header(HeaderOp, o.text(string(op)))
	o.header(HeaderNamespace, namespace)
	o.header(HeaderPosition, position)
}
