package oplog

import (
	"encoding/binary"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// entry is a view of an oplog entry, or of one operation in an applyOps.
type entry struct {
	op, namespace []byte
	uuid          []byte            // the whole BSON value
	object, key   bsoncore.Document // o and o2
	fromMigrate   bool

	time            bson.Timestamp
	wall            []byte
	lsid, txnNumber []byte
	// linked says that the entry names an earlier one of its transaction or retryable write.
	linked bool
	// separate marks an applyOps that holds a batch of writes, and no transaction.
	separate bool

	// unknown says that some field, or its type or value, is not on the list.
	unknown bool
}

const (
	uuidPrefix = "\x10\x00\x00\x00\x04" // the length and the subtype
	// The values of multiOpType.
	oneTransaction, separateWrites = 0, 1
)

// parse points the view at raw, and reports whether that is well formed.
func (e *entry) parse(raw []byte) bool {
	*e = entry{}
	rest, ok := fieldsOf(raw)
	for ok && len(rest) > 0 {
		var name []byte
		var value bsoncore.Value
		if name, value, rest, ok = change.NextField(rest); ok && !e.take(name, value) {
			e.unknown = true
		}
	}
	return ok
}

// take is the list of fields. It reports whether one is on it.
func (e *entry) take(name []byte, value bsoncore.Value) (known bool) {
	switch string(name) {
	case "op":
		e.op, known = textOf(value)
	case "ns":
		e.namespace, known = textOf(value)
	case "ui":
		e.uuid = value.Data
		known = value.Type == bsoncore.TypeBinary && len(value.Data) == len(uuidPrefix)+16 && string(value.Data[:len(uuidPrefix)]) == uuidPrefix
	case "o":
		e.object, known = documentOf(value)
	case "o2":
		e.key, known = documentOf(value)
	case "fromMigrate":
		e.fromMigrate, known = value.BooleanOK()
	case "ts":
		e.time.T, e.time.I, known = value.TimestampOK()
	case "wall":
		e.wall = value.Data
		known = value.Type == bsoncore.TypeDateTime
	case "v":
		version, _ := value.Int64OK()
		known = version == 2
	case "lsid":
		e.lsid, known = documentOf(value)
	case "txnNumber":
		e.txnNumber = value.Data
		known = value.Type == bsoncore.TypeInt64
	case "prevOpTime":
		var previous bsoncore.Document
		previous, known = documentOf(value)
		e.linked = string(previous) != string(noOpTime)
	case "multiOpType":
		kind, isInt := value.Int32OK()
		e.separate = kind == separateWrites
		known = isInt && (kind == oneTransaction || kind == separateWrites)
	case "t", "stmtId", "needsRetryImage", "preImageOpTime", "postImageOpTime": // for elections and retries; no event shows them
		known = true
	}
	return known
}

var noOpTime = bsoncore.NewDocumentBuilder().AppendTimestamp("ts", 0, 0).AppendInt64("t", -1).Build()

// fieldsOf returns a document or an array without its length and its last byte.
func fieldsOf(container []byte) (fields []byte, ok bool) {
	if len(container) < 5 || int(binary.LittleEndian.Uint32(container)) != len(container) || container[len(container)-1] != 0 {
		return nil, false
	}
	return container[4 : len(container)-1], true
}

// firstField splits the first field off a document.
func firstField(document []byte) (name []byte, value bsoncore.Value, rest []byte, ok bool) {
	fields, _ := fieldsOf(document)
	return change.NextField(fields)
}

// eachField visits the fields of a document or the items of an array, and
// reports whether they are well formed and visit has taken them all.
func eachField(container []byte, visit func(name []byte, value bsoncore.Value) bool) bool {
	rest, ok := fieldsOf(container)
	for ok && len(rest) > 0 {
		var name []byte
		var value bsoncore.Value
		name, value, rest, ok = change.NextField(rest)
		ok = ok && visit(name, value)
	}
	return ok
}

func documentOf(value bsoncore.Value) ([]byte, bool) {
	if _, whole := fieldsOf(value.Data); !whole || value.Type != bsoncore.TypeEmbeddedDocument {
		return nil, false
	}
	return value.Data, true
}

func textOf(value bsoncore.Value) ([]byte, bool) {
	if value.Type != bsoncore.TypeString || len(value.Data) < 5 {
		return nil, false
	}
	return value.Data[4 : len(value.Data)-1], true
}
