package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// secret is what the email field holds in collections that mask it.
const secret = "s3cret"

// highWaterMark follows a cluster time in a token that sorts below every event of that time.
const highWaterMark = "2B0429296E04"

// document is {_id, v, tenant, number, email, padding}. No two writes give the same version.
type document struct {
	id, version int32
	email       string
	padding     int
	drifts      bool
}

func (d document) bson() bsoncore.Document {
	return d.withDrift(bsoncore.NewDocumentBuilder().AppendInt32("_id", d.id).AppendInt32("v", d.version).
		AppendInt32("tenant", d.tenant()).AppendInt32("number", d.number()).
		AppendString("email", d.email).AppendString("padding", strings.Repeat("x", d.padding))).Build()
}

func idDocument(id int32) bsoncore.Document {
	return bsoncore.NewDocumentBuilder().AppendInt32("_id", id).Build()
}

// collection is never changed, so that each oplog entry can keep the data as it left it.
type collection struct {
	uuid      string
	documents map[int32]document
}

type data map[change.Namespace]collection

// entry is an event, or without an op an entry that makes none.
type entry struct {
	time        bson.Timestamp
	written     time.Time
	token       change.Position
	op          change.Op
	namespace   change.Namespace
	to          change.Namespace
	document    document
	after       data
	transaction int64 // its number, or 0 for a write outside any
}

func namespaceDocument(namespace change.Namespace) bsoncore.Document {
	return bsoncore.NewDocumentBuilder().AppendString("db", namespace.Database).AppendString("coll", namespace.Collection).Build()
}

func (e entry) event() bsoncore.Document {
	event := bsoncore.NewDocumentBuilder().StartDocument("_id").AppendString("_data", string(e.token)).FinishDocument().
		AppendString("operationType", string(e.op)).AppendTimestamp("clusterTime", e.time.T, e.time.I)
	if e.op == change.Insert || e.op == change.Replace {
		event.AppendDocument("fullDocument", e.document.bson())
	}
	event.AppendDocument("ns", namespaceDocument(e.namespace))
	if e.op.OnDocument() {
		event.AppendDocument("documentKey", idDocument(e.document.id))
	}
	if e.transaction != 0 {
		event.AppendInt64("txnNumber", e.transaction).StartDocument("lsid").AppendBinary("id", bson.TypeBinaryUUID, make([]byte, 16)).FinishDocument()
	}
	switch e.op {
	case change.Rename:
		event.AppendDocument("to", namespaceDocument(e.to))
	case change.Update:
		event.StartDocument("updateDescription").
			StartDocument("updatedFields").AppendInt32("v", e.document.version).AppendString("email", e.document.email).
			AppendInt32("tenant", e.document.tenant()).AppendInt32("number", e.document.number()).FinishDocument().
			AppendArray("removedFields", bsoncore.NewArrayBuilder().Build()).FinishDocument()
	}
	return event.Build()
}

// oplog is a replica set's whole history.
type oplog struct {
	entries   []entry
	oldest    bson.Timestamp // cursors cannot start before this
	grown     chan struct{}  // closed when an entry is added
	downUntil time.Time
	options   bson.Raw // of every collection
}

func newOplog() *oplog {
	o := &oplog{grown: make(chan struct{})}
	o.add(entry{after: data{}}, "", false)
	return o
}

func (o *oplog) last() entry { return o.entries[len(o.entries)-1] }

// at returns the data as of a cluster time.
func (o *oplog) at(moment bson.Timestamp) data {
	for _, e := range slices.Backward(o.entries) {
		if !e.time.After(moment) {
			return e.after
		}
	}
	return data{}
}

// lastBefore returns the cluster time at a moment.
func (o *oplog) lastBefore(moment time.Time) (last bson.Timestamp) {
	for _, e := range o.entries {
		if e.written.Before(moment) {
			last = e.time
		}
	}
	return last
}

// add gives an entry its time and token. Those of one transaction share a time.
func (o *oplog) add(e entry, uuid string, sameTransaction bool) {
	e.time = bson.Timestamp{T: uint32(time.Now().Unix()), I: uint32(len(o.entries) + 1)}
	e.written = time.Now()
	index := "29"
	if sameTransaction {
		e.time = o.last().time
		index = fmt.Sprintf("2B%02X", uint32(len(o.entries)+1)-e.time.I)
	}
	e.token = change.At(e.time) + highWaterMark
	if e.op != "" {
		e.token = change.At(e.time) + change.Position("2B042C0100"+index+"6E5A1004"+uuid+"04")
	}
	o.entries = append(o.entries, e)
	close(o.grown)
	o.grown = make(chan struct{})
}

func (o *oplog) noop() { o.add(entry{after: o.last().after}, "", false) }

// create makes a collection unless it exists.
func (o *oplog) create(namespace change.Namespace) {
	if _, exists := o.last().after[namespace]; exists {
		return
	}
	after := maps.Clone(o.last().after)
	after[namespace] = collection{uuid: fmt.Sprintf("%032X", len(o.entries)), documents: map[int32]document{}}
	o.add(entry{op: change.Create, namespace: namespace, after: after}, after[namespace].uuid, false)
}

// write inserts a document that is missing, and does op to one that exists.
func (o *oplog) write(namespace change.Namespace, op change.Op, written document, sameTransaction bool) {
	after := maps.Clone(o.last().after)
	changed := collection{after[namespace].uuid, maps.Clone(after[namespace].documents)}
	after[namespace] = changed
	old, exists := changed.documents[written.id]
	if !exists {
		op = change.Insert
	}
	if op == change.Update {
		written.padding = old.padding
	}
	written.version = int32(len(o.entries))
	changed.documents[written.id] = written
	if op == change.Delete {
		delete(changed.documents, written.id)
	}
	o.add(entry{op: op, namespace: namespace, document: written, after: after}, changed.uuid, sameTransaction)
}

// remove drops a collection or, with a new name, renames it over any that has that name.
func (o *oplog) remove(namespace, to change.Namespace) {
	removed, exists := o.last().after[namespace]
	if !exists || namespace == to {
		return
	}
	e := entry{op: change.Drop, namespace: namespace, to: to, after: maps.Clone(o.last().after)}
	delete(e.after, namespace)
	if to != (change.Namespace{}) {
		e.op = change.Rename
		e.after[to] = removed
	}
	o.add(e, removed.uuid, false)
}
