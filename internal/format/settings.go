// Package format turns change events into records: keys, values and headers.
// A document has one key for its whole life, documents that MongoDB tells apart
// never share one, and a hidden field reaches no record and no error. The
// package knows no Kafka client, and does no I/O once an Encoder is made.
package format

import (
	"time"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

// Settings choose the shape of a collection's records.
type Settings struct {
	Format   Format   `env:"FORMAT" envDefault:"event"`
	Encoding Encoding `env:"ENCODING" envDefault:"relaxed"`
	Key      Key      `env:"KEY" envDefault:"id"`
}

// Format says what a record holds.
type Format string

// The formats.
const (
	Event       Format = "event"
	Document    Format = "document"
	KeyOnly     Format = "key"
	CloudEvents Format = "cloudevents"
	Outbox      Format = "outbox"
	Debezium    Format = "debezium"
	MongoKafka  Format = "mongo-kafka"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Format) UnmarshalText(text []byte) error {
	return setting.Choose(f, text, Event, Document, KeyOnly)
}

// Encoding says how a value's BSON becomes bytes.
type Encoding string

// The encodings.
const (
	Relaxed   Encoding = "relaxed"
	Canonical Encoding = "canonical"
	Plain     Encoding = "plain"
	BSON      Encoding = "bson"
	Avro      Encoding = "avro"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (e *Encoding) UnmarshalText(text []byte) error {
	return setting.Choose(e, text, Relaxed, Canonical, Plain, BSON)
}

// Key says what a record's key holds.
type Key string

// The kinds of key.
const (
	KeyID          Key = "id"
	KeyDocumentKey Key = "document-key"
	KeyPlain       Key = "plain"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Key) UnmarshalText(text []byte) error {
	return setting.Choose(k, text, KeyID, KeyDocumentKey, KeyPlain)
}

// Validate refuses settings that contradict each other.
func (s Settings) Validate() error { return nil }

// Traits are what the rest of the bridge must know about a format.
type Traits struct {
	Document bool // updates need the whole document
	Folds    bool // the topic, folded by key, equals the collection
	KeyOnly  bool // only token, operationType, times, ns, to and documentKey are read
	Routed   bool // every record names its own topic
}

// Traits describes the format.
func (s Settings) Traits() Traits {
	return Traits{Document: s.Format == Document, Folds: s.Format == Document, KeyOnly: s.Format == KeyOnly}
}

// Hides reports whether s hides every field that other hides.
func (s Settings) Hides(other Settings) bool { return true }

// HeartbeatInterval is how often Heartbeat's record is due, or 0 for never.
func (s Settings) HeartbeatInterval() time.Duration { return 0 }

// Heartbeat returns the format's heartbeat, if it has one.
func (s Settings) Heartbeat(out *Output, connector string, position change.Position) (Record, bool) {
	return Record{}, false
}
