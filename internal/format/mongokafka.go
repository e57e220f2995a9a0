package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// MongoKafkaSettings mirror the options of MongoDB's connector.
type MongoKafkaSettings struct {
	JSON     Formatter    `env:"MONGO_KAFKA_JSON" envDefault:"default" help:"How the mongo-kafka format spells JSON, as output.json.formatter does in MongoDB's connector."`
	Publish  Publish      `env:"MONGO_KAFKA_PUBLISH" envDefault:"event" help:"Whether the mongo-kafka format publishes events or only documents, as publish.full.document.only does. With document, deletes give no record."`
	TokenKey setting.Bool `env:"MONGO_KAFKA_TOKEN_KEY" help:"Whether the mongo-kafka format uses the resume token as the key, as change.stream.document.key.as.key=false does."`

	KeySchema   OutputSchema `env:"MONGO_KAFKA_KEY_SCHEMA" example:"default" help:"Makes the key a struct of the change event's fields, as output.format.key=schema does. It is default for the connector's own schema, or an Avro record as JSON."`
	ValueSchema OutputSchema `env:"MONGO_KAFKA_VALUE_SCHEMA" example:"infer" help:"Makes the value a struct, as output.format.value=schema does. It is default for the connector's own schema, infer for one that each record gives, or an Avro record as JSON."`
}

// Formatter is output.json.formatter.
type Formatter string

// The formatters.
const (
	DefaultJSON    Formatter = "default"
	ExtendedJSON   Formatter = "extended"
	SimplifiedJSON Formatter = "simplified"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (f *Formatter) UnmarshalText(text []byte) error {
	return setting.Choose(f, text, DefaultJSON, ExtendedJSON, SimplifiedJSON)
}

func (f Formatter) dialect(java *extjson.Java) *extjson.Dialect {
	switch f {
	case ExtendedJSON:
		return java.MongoKafkaExtended
	case SimplifiedJSON:
		return java.MongoKafkaSimplified
	default:
		return java.MongoKafkaDefault
	}
}

// Publish is publish.full.document.only and its tombstone option.
type Publish string

// What the mongo-kafka format can publish.
const (
	PublishEvent      Publish = "event"
	PublishDocument   Publish = "document"
	PublishTombstones Publish = "document-and-tombstone"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Publish) UnmarshalText(text []byte) error {
	return setting.Choose(p, text, PublishEvent, PublishDocument, PublishTombstones)
}

func (p Publish) onlyDocument() bool { return p == PublishDocument || p == PublishTombstones }

type mongoKafka struct {
	MongoKafkaSettings
	namespace              change.Namespace
	key, value             Converter
	dialect                *extjson.Dialect
	connect                *connectPath        // nil where the records need no data model
	keySchema, valueSchema *connectdata.Schema // nil to infer one
}

func newMongoKafka(s Settings, c Collection) layout {
	m := &mongoKafka{MongoKafkaSettings: s.MongoKafka, namespace: c.Namespace, dialect: s.MongoKafka.JSON.dialect(s.Java.dialects())}
	m.key, m.value = s.converters()
	m.keySchema = m.KeySchema.or(defaultKeySchema)
	m.valueSchema = m.ValueSchema.or(defaultValueSchema)
	isDirect := func(c Converter) bool { return c.takesText() || c == BytesConverter }
	if m.KeySchema.isSet() || m.ValueSchema.isSet() || !s.Transforms.OnlyRoutes() || !isDirect(m.key) || !isDirect(m.value) {
		m.connect = s.connectPathOf(c)
	}
	return m.encode
}

func (m *mongoKafka) encode(out *Output, event *change.Event) (err error) {
	if event.Op == change.Rename && event.Namespace() != m.namespace {
		return nil // it goes to the old name's topic only
	}
	body := event.Document
	switch {
	case !m.Publish.onlyDocument():
		body = m.changeEvent(out, event)
	case event.Op == change.Delete || !event.Op.OnDocument():
		body = nil
		if m.Publish != PublishTombstones {
			return nil
		}
	case body == nil:
		return missingDocument(event)
	}
	key := event.Key
	if m.KeySchema.isSet() {
		key = m.changeEvent(out, event)
	} else if !event.Op.OnDocument() || bool(m.TokenKey) {
		start, dst := bsoncore.AppendDocumentStart(out.bytes)
		key = out.keep(rawbson.End(appendEventID(dst, event), start))
	}
	if m.connect != nil {
		return m.transformed(out, key, body)
	}
	var record Record
	record.Key, err = m.convert(out, m.key, key)
	if err == nil && body != nil {
		record.Value, err = m.convert(out, m.value, body)
	}
	out.emit(record)
	return err
}

func (m *mongoKafka) convert(out *Output, c Converter, document bsoncore.Document) ([]byte, error) {
	if c == BytesConverter {
		return document, nil
	}
	dst, _, err := m.dialect.AppendDocument(out.bytes, document)
	return c.text(out, out.keep(dst)), err
}

// changeEvent returns the event as the connector would have had it.
func (m *mongoKafka) changeEvent(out *Output, event *change.Event) bsoncore.Document {
	if event.Op != change.Snapshot {
		return out.keep(appendUnexpanded(out.bytes, event.Raw))
	}
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	dst = bsoncore.AppendStringElement(appendEventID(dst, event), "operationType", string(change.Insert))
	for _, name := range [...]string{"documentKey", "fullDocument", "ns"} {
		dst = appendIfPresent(dst, event.Raw, name)
	}
	for name, value := range rawbson.Fields(event.Raw) {
		switch string(name) {
		case "_id", "operationType", "documentKey", "fullDocument", "ns":
		default: // added by a pipeline
			dst = rawbson.AppendField(dst, name, value)
		}
	}
	return out.keep(rawbson.End(dst, start))
}

// appendEventID appends the _id field: the token, or what stands for it in a snapshot.
func appendEventID(dst []byte, event *change.Event) []byte {
	if event.Op != change.Snapshot {
		return appendIfPresent(dst, event.Raw, "_id")
	}
	start, dst := bsoncore.AppendDocumentElementStart(dst, "_id")
	return rawbson.End(bsoncore.AppendBooleanElement(appendIfPresent(dst, event.Key, "_id"), "copyingData", true), start)
}

// appendUnexpanded leaves out what only showExpandedEvents adds to an event.
func appendUnexpanded(dst, document []byte) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	for name, value := range rawbson.Fields(document) {
		switch string(name) {
		case "collectionUUID", "operationDescription", "commitTimestamp", "disambiguatedPaths":
			continue
		case "updateDescription":
			if rawbson.IsContainer(value) {
				dst = appendUnexpanded(rawbson.AppendName(dst, value.Type, name), value.Data)
				continue
			}
		}
		dst = rawbson.AppendField(dst, name, value)
	}
	return rawbson.End(dst, start)
}
