package change

import (
	"encoding/json"
	"time"
)

// AuditCopy is the type of the audit record that begins a collection's snapshot.
// Its Event has the collection's options and indexes.
const AuditCopy = "copy"

// AuditCopied is the type of the audit record that ends a snapshot. Its position is above every row's.
const AuditCopied = "copied"

// Audit is the value of a record in the audit topic.
type Audit struct {
	Time      time.Time `json:"time"`
	Connector string    `json:"connector"`
	Namespace Namespace `json:"ns"`
	Topic     string    `json:"topic,omitempty"` // the collection's, which need not exist yet
	// Type is an event's operationType, AuditCopy, "history-lost", "parked" or "request".
	Type     string          `json:"type"`
	Message  string          `json:"message,omitempty"`
	Position Position        `json:"position,omitempty"`
	Event    json.RawMessage `json:"event,omitempty"` // canonical Extended JSON
}
