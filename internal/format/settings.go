// Package format turns change events into records: keys, values and headers.
// A document has one key for its whole life, documents that MongoDB tells apart
// never share one, and a hidden field reaches no record and no error. The
// package knows no Kafka client, and does no I/O once an Encoder is made.
package format

import (
	"cmp"
	"errors"
	"fmt"

	"tailrace/internal/change"
	"tailrace/internal/format/avro"
	"tailrace/internal/format/fields"
	"tailrace/internal/format/transform"
	"tailrace/internal/registry"
	"tailrace/internal/setting"
)

// Settings choose the shape of a collection's records.
type Settings struct {
	Format   Format     `env:"FORMAT" envDefault:"event" help:"What a record holds: the change event, the whole document, only the key, a CloudEvent, an outbox message, or what one of the two Java connectors writes."`
	Encoding Encoding   `env:"ENCODING" envDefault:"relaxed" help:"How a record's value is written: as relaxed or canonical Extended JSON, plain JSON or BSON, or typed by a schema as Avro, Protobuf, JSON Schema or Kafka Connect's JSON."`
	Key      Key        `env:"KEY" envDefault:"id" help:"What a record's key holds: the _id as JSON (id), the _id and the shard key (document-key), the _id as bare text (plain), or the collection's name and the _id (namespace-id)."`
	Skip     Operations `env:"SKIP_OPERATIONS" example:"delete,drop" help:"Operations that give no record. Snapshot rows do not count as inserts."`

	KeyFields setting.List `env:"KEY_FIELD" example:"tenant,number" help:"Fields of the document that make the record's key, in place of _id."`
	Headers   setting.List `env:"HEADERS" example:"traceparent,meta.user=actor" help:"Fields of the document that become headers, each as field or field=header."`
	// Route is the topic's template, if that takes a part from the document.
	Route string
	// Unasked is the images that events have only for the sake of those fields, and that records leave out.
	Unasked Images
	// Positions adds HeaderPosition to the records of a connector's format, for comparing them with the connector's.
	Positions bool
	// ApplyHeader is the value of HeaderApply in every record, or "" for no such header.
	ApplyHeader string

	Fields fields.Settings `section:"Fields"`
	// Projection comes from the pipeline.
	Projection  fields.Projection
	Outbox      OutboxSettings    `section:"Outbox"`
	Avro        avro.Settings     `section:"Schemas"`
	KeyEncoding KeyEncoding       `env:"KEY_ENCODING" section:"Schemas" envDefault:"text" help:"Whether a record's key is text, or a record in one of the typed encodings."`
	Flatten     Separator         `env:"FLATTEN" section:"Schemas" example:"_" help:"Makes nested fields top-level columns of an inferred schema, with this text between the parts of their names. Arrays become JSON text."`
	Metadata    Metadata          `env:"METADATA_FIELDS" section:"Schemas" example:"op,time,position,deleted" help:"Facts about the write that become columns of an inferred schema in the document format. With deleted, a delete gives a row and not a tombstone."`
	Registry    registry.Settings `section:"Schemas"`

	// The rest belongs to the debezium and mongo-kafka formats.
	KeyConverter   Converter        `env:"KEY_CONVERTER" section:"The Java connectors' formats" help:"The key.converter that the Java connector ran with. The default is json for the debezium format, and string for mongo-kafka."`
	ValueConverter Converter        `env:"VALUE_CONVERTER" section:"The Java connectors' formats" help:"The value.converter that the Java connector ran with. The default is json for the debezium format, and string for mongo-kafka."`
	KeyOptions     ConverterOptions `env:"KEY_CONVERTER_OPTIONS" section:"The Java connectors' formats" example:"decimal.format=numeric" help:"Options of the key's converter, under Connect's names, such as decimal.format or scrub.invalid.names."`
	ValueOptions   ConverterOptions `env:"VALUE_CONVERTER_OPTIONS" section:"The Java connectors' formats" example:"decimal.format=numeric" help:"Options of the value's converter, under Connect's names, such as decimal.format or scrub.invalid.names."`
	Transforms     transform.Chain  `env:"TRANSFORMS" section:"The Java connectors' formats" example:"[{\"type\":\"ExtractField$Key\",\"field\":\"id\"}]" help:"Kafka Connect's transforms for the debezium and mongo-kafka formats, as a JSON list. Each has a type, that class's own options, and perhaps a predicate."`
	Untransformed  Untransformed
	Java           Java               `env:"CONNECTOR_JAVA" section:"The Java connectors' formats" envDefault:"17" help:"The release of Java that the Connect worker ran on, which decides how a few rare characters are escaped."`
	HeartbeatEvery setting.Duration   `env:"HEARTBEAT_INTERVAL" section:"The Java connectors' formats" example:"5s" help:"How often the debezium and mongo-kafka formats publish a heartbeat. Without it they publish none."`
	HeartbeatTopic string             `env:"HEARTBEAT_TOPIC" section:"The Java connectors' formats" help:"The topic for heartbeats. Without it they go to the topic that the Java connector would use."`
	Debezium       DebeziumSettings   `section:"The Java connectors' formats"`
	MongoKafka     MongoKafkaSettings `section:"The Java connectors' formats"`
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
	return setting.Choose(f, text, Event, Document, KeyOnly, CloudEvents, Outbox, Debezium, MongoKafka)
}

// imitates reports whether the records are those of a Kafka Connect connector.
func (f Format) imitates() bool { return f == Debezium || f == MongoKafka }

// Encoding says how a value's BSON becomes bytes.
type Encoding string

// The encodings.
const (
	Relaxed   Encoding = "relaxed"
	Canonical Encoding = "canonical"
	Plain     Encoding = "plain"
	BSON      Encoding = "bson"
	// These have a schema.
	Avro       Encoding = "avro"
	Protobuf   Encoding = "protobuf"
	JSONSchema Encoding = "json-schema"
	Connect    Encoding = "connect"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (e *Encoding) UnmarshalText(text []byte) error {
	return setting.Choose(e, text, Relaxed, Canonical, Plain, BSON, Avro, Protobuf, JSONSchema, Connect)
}

// Key says what a record's key holds.
type Key string

// The kinds of key.
const (
	KeyID          Key = "id"
	KeyDocumentKey Key = "document-key"
	KeyPlain       Key = "plain"
	KeyNamespaceID Key = "namespace-id"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *Key) UnmarshalText(text []byte) error {
	return setting.Choose(k, text, KeyID, KeyDocumentKey, KeyPlain, KeyNamespaceID)
}

// Operations is a list of the operations that give records.
type Operations []change.Op

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *Operations) UnmarshalText(text []byte) error {
	var names setting.List
	err := names.UnmarshalText(text)
	*o = make(Operations, len(names))
	for i, name := range names {
		err = cmp.Or(err, setting.Choose(&(*o)[i], []byte(name), change.Insert, change.Update, change.Replace, change.Delete, change.Drop, change.Rename))
	}
	return err
}

// Validate refuses malformed settings, and settings that contradict each other.
func (s Settings) Validate() error {
	return cmp.Or(s.validateFormat(), s.validateTable(), s.validateConverters(), s.validateTransforms(), s.validateHeartbeat(), s.Fields.Validate(), s.Outbox.validate(), s.Debezium.validate(),
		s.validateAddress())
}

func (s Settings) validateFormat() error {
	ownKey := s.Traits().OwnKey
	switch {
	case s.Format.imitates() && cmp.Or(s.Encoding, Relaxed) != Relaxed:
		return setting.Invalid("ENCODING", fmt.Errorf("the %s format writes that connector's encoding: see TAILRACE_VALUE_CONVERTER", s.Format))
	case ownKey && cmp.Or(s.Key, KeyID) != KeyID:
		return setting.Invalid("KEY", fmt.Errorf("the %s format has its own key", s.Format))
	case s.Format == Document && len(s.Skip) > 0:
		return setting.Invalid("SKIP_OPERATIONS", errors.New("a document topic equals its collection only with every operation"))
	}
	return nil
}

// Traits are what the rest of the bridge must know about a format.
type Traits struct {
	Document bool // updates need the whole document
	// OnlyDocument says that an update without its document gives no record, so
	// that FULL_DOCUMENT=off, or an image that has expired, would lose it.
	OnlyDocument bool
	Folds        bool // the topic, folded by key, equals the collection
	KeyOnly      bool // only token, operationType, times, ns, to and documentKey are read
	Routed       bool // every record names its own topic
	Outbox       bool // only inserts give records, each with its own topic and key
	Moves        bool // a write can give its document another topic or key
	OwnKey       bool // KEY does not apply
	ByID         bool // two documents with one _id, on two shards, would share a key
}

// Traits describes the format.
func (s Settings) Traits() Traits {
	debezium, reads := s.Format == Debezium, s.Reads()
	t := Traits{
		OnlyDocument: s.Format == Document || debezium && s.Debezium.Transform == Unwrap ||
			s.Format == MongoKafka && s.MongoKafka.Publish.onlyDocument(),
		Folds:   s.Format == Document,
		KeyOnly: s.Format == KeyOnly && !reads.Document,
		Moves:   reads.Before,
		Outbox:  s.Format == Outbox || debezium && (s.Debezium.Transform == OutboxRouter || s.Transforms.IsOutbox()),
	}
	t.Routed = t.Outbox || s.Route != ""
	t.OwnKey = s.Format.imitates() || s.Format == Outbox
	t.ByID = s.Key != KeyDocumentKey && s.Format != MongoKafka && !t.Outbox
	t.Document = t.OnlyDocument || debezium && !t.Outbox
	return t
}

// Hides reports whether s hides every field that other hides.
func (s Settings) Hides(other Settings) bool { return s.Fields.Hides(other.Fields) }
