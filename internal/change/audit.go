package change

import (
	"encoding/json"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// The types of audit records that report no event.
const (
	// AuditCopy begins a collection's snapshot. Its Event has the collection's options and indexes.
	AuditCopy = "copy"
	// AuditCopied ends a snapshot. Its position is above every row's.
	AuditCopied = "copied"
	// AuditDeadLetter has the position of an event or a row that its collection's topic lacks.
	AuditDeadLetter = "dead-letter"
	// AuditUnappliable says, at each start, that apply cannot use a collection's records. It has no position.
	AuditUnappliable = "unappliable"

	// These have no position, and their Event is of the type that is named.
	AuditDefinition = "definition" // Definition
	AuditCatalog    = "catalog"    // Catalog
	AuditApplied    = "applied"    // Applied
	AuditPartitions = "partitions" // Repartition
)

// Audit is the value of a record in the audit topic.
type Audit struct {
	Time      time.Time `json:"time"`
	Connector string    `json:"connector"`
	Namespace Namespace `json:"ns"`
	Topic     string    `json:"topic,omitempty"` // the collection's, which need not exist yet
	// Type is an event's operationType, one of the constants, "history-lost", "parked" or "request".
	Type     string          `json:"type"`
	Message  string          `json:"message,omitempty"`
	Position Position        `json:"position,omitempty"`
	Skipped  []Op            `json:"skipped,omitempty"` // the operations that the collection's topic leaves out
	Omitted  []string        `json:"omitted,omitempty"` // the fields of Event that were too large for the topic
	Event    json.RawMessage `json:"event,omitempty"`   // canonical Extended JSON

	// Unappliable is the setting under which the collection's records are of no use to `tailrace apply`.
	Unappliable string `json:"unappliable,omitempty"`
}

// Definition describes what no snapshot does, or what its records cannot rebuild: a
// view, a time-series collection, or a collection of Queryable Encryption.
type Definition struct {
	ClusterTime bson.Timestamp `bson:"clusterTime"` // it was listed after this
	Options     bson.Raw       `bson:"options"`
}

// Catalog names all that a connector has a Definition or an Applied of. What it lacks is gone, or no longer watched.
type Catalog struct {
	ClusterTime bson.Timestamp `bson:"clusterTime"`
	Definitions []string       `bson:"definitions"`
	Applied     []string       `bson:"applied"`
	Denied      bool           `bson:"denied,omitempty"` // the bridge may not read which collections apply writes to
}

// Applied says that `tailrace apply` writes to a collection. From has that
// sync, and then each one that feeds its source. It is empty once they have finished.
type Applied struct {
	Namespace string `bson:"ns"`
	From      []Sync `bson:"from"`
}

// AppliedCollection is the collection in OwnDatabase, and AppliedField the field
// of its documents, in which apply stores an Applied for a bridge to read.
const AppliedCollection, AppliedField = "targets", "applied"

// A Sync is `tailrace apply` at work on one collection.
type Sync struct {
	UUID  string    `bson:"uuid" json:"uuid"` // of its source collection, in hex; "" stands for any that is not known
	Since time.Time `bson:"since" json:"since"`
}

// Repartition says that a collection's keys move to other partitions. Its records
// from EndOffsets on follow all that lie before, and begin after Position.
type Repartition struct {
	Position   Position `bson:"position"`
	Partitions int      `bson:"partitions"` // that its keys were spread over
	EndOffsets []int64  `bson:"endOffsets"`
	Snapshot   bool     `bson:"snapshot"` // tombstones and a snapshot follow, as the topic folds by key
}

// Encrypted reports whether a collection with these options is one of Queryable
// Encryption's: one with encrypted fields, or one that holds the state of such a collection.
func Encrypted(name Namespace, options bson.Raw) bool {
	return strings.HasPrefix(name.Collection, "enxcol_.") || options.Lookup("encryptedFields").Type != 0
}
