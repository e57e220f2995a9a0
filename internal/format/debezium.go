package format

import (
	"cmp"
	"fmt"
	"sync"
	"uuid"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/setting"
)

// DebeziumSettings mirror the options of Debezium and of its two transforms.
type DebeziumSettings struct {
	Prefix      string         `env:"DEBEZIUM_PREFIX" help:"Debezium's topic.prefix. Without it the prefix is NAME."`
	Tombstones  setting.Bool   `env:"DEBEZIUM_TOMBSTONES" envDefault:"true" help:"Whether a tombstone follows each delete, as with Debezium's tombstones.on.delete."`
	Headers     setting.Bool   `env:"DEBEZIUM_HEADERS" envDefault:"true" help:"Whether records have Debezium's context headers, as with extended.headers.enabled."`
	SchemaNames NameAdjustment `env:"DEBEZIUM_SCHEMA_NAMES" envDefault:"none" help:"How the names of schemas are made legal in Avro, as with Debezium's schema.name.adjustment.mode."`
	Transform   Transform      `env:"DEBEZIUM_TRANSFORM" envDefault:"none" help:"The transform that Debezium ran with: unwrap is ExtractNewDocumentState, and outbox is MongoEventRouter."`
	Deletes     Deletes        `env:"DEBEZIUM_DELETES" envDefault:"tombstone" help:"What the unwrap transform makes of a delete, as with delete.tombstone.handling.mode."`
	DeletesID   setting.Bool   `env:"DEBEZIUM_DELETES_WITH_ID" help:"Whether a rewritten delete holds the _id, as with delete.tombstone.handling.mode.rewrite-with-id."`
	AddFields   Additions      `env:"DEBEZIUM_ADD_FIELDS" example:"op,source.ts_ms=time" help:"Facts about the event that the unwrap transform adds to the value, as with add.fields."`
	AddHeaders  Additions      `env:"DEBEZIUM_ADD_HEADERS" example:"op,source.db" help:"Facts about the event that the unwrap transform adds as headers, as with add.headers."`
}

func (s DebeziumSettings) prefix(connector string) string { return cmp.Or(s.Prefix, connector) }

func (s DebeziumSettings) validate() error {
	if s.Prefix != "" && !legalTopic(s.Prefix) {
		return setting.Invalid("DEBEZIUM_PREFIX", notATopic(s.Prefix))
	}
	if s.Transform != Unwrap && len(s.AddFields)+len(s.AddHeaders) > 0 {
		return setting.Invalid("DEBEZIUM_TRANSFORM", fmt.Errorf("only %s adds fields and headers", Unwrap))
	}
	return nil
}

// NameAdjustment is schema.name.adjustment.mode.
type NameAdjustment string

const unicodeNames NameAdjustment = "avro-unicode"

func (n NameAdjustment) adjust(name string) string {
	if n == unicodeNames {
		return connectdata.AvroUnicodeNames.SchemaName(name)
	}
	return connectdata.Adjustment(n).SchemaName(name)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *NameAdjustment) UnmarshalText(text []byte) error {
	return setting.Choose(n, text, NameAdjustment(connectdata.NoAdjustment), NameAdjustment(connectdata.AvroNames), unicodeNames)
}

// Transform is the transform that Debezium ran with.
type Transform string

// The transforms.
const (
	NoTransform  Transform = "none"
	Unwrap       Transform = "unwrap" // ExtractNewDocumentState
	OutboxRouter Transform = "outbox" // MongoEventRouter
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Transform) UnmarshalText(text []byte) error {
	return setting.Choose(t, text, NoTransform, Unwrap, OutboxRouter)
}

// transforms reports whether DEBEZIUM_TRANSFORM names one.
func (s DebeziumSettings) transforms() bool {
	return s.Transform == Unwrap || s.Transform == OutboxRouter
}

type debezium struct {
	DebeziumSettings
	java    *extjson.Java
	headers []Header
	connect *connectPath
	schemas debeziumSchemas
	source  change.Namespace
	prefix  string
	outbox  *outbox

	// These serve the envelope that is written without the data model.
	key, value                Converter
	keySchema, envelopeSchema string
	// The constant text of source, before and after its times.
	sourceName, sourceDatabase, sourceCollection string
}

func newDebezium(s Settings, c Collection) layout {
	d := &debezium{DebeziumSettings: s.Debezium, java: s.Java.dialects(), prefix: s.Debezium.prefix(c.Connector), source: c.Namespace, connect: s.connectPathOf(c)}
	d.key, d.value = s.converters()
	name, _ := s.UntransformedTopic("", c.Connector, c.Namespace)
	d.schemas = newDebeziumSchemas(d.SchemaNames.adjust(name), d.java)
	if d.Headers {
		d.headers = []Header{
			{"__debezium.context.connectorLogicalName", []byte(d.prefix)},
			{"__debezium.context.taskId", []byte("0")},
			{"__debezium.context.connectorName", []byte("mongodb")},
			{"__debezium.context.runId", runID()},
		}
	}
	encode := d.transformed
	switch {
	case d.Transform == OutboxRouter:
		d.outbox = parseOutbox(s.Outbox)
		encode = d.routed
	case !d.transforms() && s.Transforms.OnlyRoutes() && d.key.takesText() && d.value.isJSON() && len(s.ValueOptions) == 0:
		d.describe()
		encode = d.envelope
	}
	return func(out *Output, event *change.Event) error {
		if !event.Op.OnDocument() {
			return nil
		}
		return encode(out, event)
	}
}

// runID is a version 7 UUID that stands for this process.
var runID = sync.OnceValue(func() []byte { return []byte(uuid.NewV7().String()) })
