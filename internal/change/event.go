// Package change is the vocabulary that the reading and the encoding side
// share: namespaces, positions in the oplog, and change events seen in place,
// without decoding or copying their BSON.
package change

import (
	"encoding/binary"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Op is an event's operationType.
type Op string

// The operations that the bridge acts on. Any other is DDL for the audit topic.
const (
	Insert       Op = "insert"
	Update       Op = "update"
	Replace      Op = "replace"
	Delete       Op = "delete"
	Snapshot     Op = "snapshot" // ours: a document of a snapshot
	Create       Op = "create"
	Modify       Op = "modify"
	Shard        Op = "shardCollection"
	Reshard      Op = "reshardCollection"
	RefineKey    Op = "refineCollectionShardKey"
	Drop         Op = "drop"
	Rename       Op = "rename"
	DropDatabase Op = "dropDatabase"
	Invalidate   Op = "invalidate"
)

// OnDocument reports whether the operation concerns one document.
func (o Op) OnDocument() bool {
	return o == Insert || o == Update || o == Replace || o == Delete || o == Snapshot
}

// Event is a view of one change event. Every slice points into Raw, and is nil
// where the event lacks the field or holds null.
type Event struct {
	Raw bsoncore.Document
	Op  Op

	// Position is the event's resume token in hex or, for a snapshot row, a
	// place between two tokens. Positions rise as byte strings.
	Position []byte

	Database, Collection []byte
	Key                  bsoncore.Document // documentKey
	Document             bsoncore.Document // fullDocument
	Before               bsoncore.Document // fullDocumentBeforeChange
	Delta                bsoncore.Document // updateDescription

	// Last marks the final row of a collection's snapshot.
	Last bool
}

var errMalformed = errors.New("malformed change event")

// ErrNoKey says that a pipeline took from an event what its record is built from.
var ErrNoKey = errors.New("the event has lost its _id, operationType, ns or documentKey; change TAILRACE_PIPELINE to keep them")

// Parse points the view at raw. It allocates nothing for a document event.
func (e *Event) Parse(raw bsoncore.Document) error {
	*e = Event{Raw: raw}
	if len(raw) < 5 {
		return errMalformed
	}
	for rest := []byte(raw[4 : len(raw)-1]); len(rest) > 0; {
		name, value, next, ok := NextField(rest)
		if !ok {
			return errMalformed
		}
		rest = next
		if value.Type == bsoncore.TypeString && string(name) == "operationType" {
			e.Op = intern(text(value))
		}
		if value.Type != bsoncore.TypeEmbeddedDocument {
			continue
		}
		switch string(name) {
		case "_id":
			e.Position = textField(value.Data, "_data")
		case "ns":
			e.Database = textField(value.Data, "db")
			e.Collection = textField(value.Data, "coll")
		case "documentKey":
			e.Key = value.Data
		case "fullDocument":
			e.Document = value.Data
		case "fullDocumentBeforeChange":
			e.Before = value.Data
		case "updateDescription":
			e.Delta = value.Data
		}
	}
	return nil
}

// Namespace returns the namespace that the event happened in.
func (e *Event) Namespace() Namespace {
	return Namespace{string(e.Database), string(e.Collection)}
}

// To returns the new name that a rename gave.
func (e *Event) To() Namespace {
	to, _ := e.Raw.Lookup("to").DocumentOK()
	return Namespace{string(textField(to, "db")), string(textField(to, "coll"))}
}

// ID returns the document's _id.
func (e *Event) ID() bsoncore.Value { return Field(e.Key, "_id") }

// Time returns the event's cluster time.
func (e *Event) Time() bson.Timestamp { return timeOf(e.Position) }

// Sharded reports whether the document's key has more fields than _id.
func (e *Event) Sharded() bool {
	name, _, rest, _ := NextField(e.Key[4:])
	return string(name) != "_id" || len(rest) > 1
}

func textField(document bsoncore.Document, name string) []byte {
	if value := Field(document, name); value.Type == bsoncore.TypeString {
		return text(value)
	}
	return nil
}

func text(value bsoncore.Value) []byte {
	return value.Data[4 : 3+binary.LittleEndian.Uint32(value.Data)]
}

func intern(name []byte) Op {
	for _, op := range [...]Op{Insert, Update, Delete, Replace, Snapshot} {
		if string(op) == string(name) {
			return op
		}
	}
	return Op(name)
}
