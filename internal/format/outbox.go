package format

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// OutboxSettings name, by dotted paths, the fields of an outbox document. They
// serve the outbox format and Debezium's outbox transform.
type OutboxSettings struct {
	Topic   string       `env:"OUTBOX_TOPIC" envDefault:"outbox.event.{route}" help:"A template for the topic of an outbox message, where {route} is the value of OUTBOX_ROUTE_FIELD."`
	Route   string       `env:"OUTBOX_ROUTE_FIELD" envDefault:"aggregatetype" help:"The field of an outbox document that chooses its topic."`
	Key     string       `env:"OUTBOX_KEY_FIELD" envDefault:"aggregateid" help:"The field of an outbox document that becomes the record's key."`
	Payload string       `env:"OUTBOX_PAYLOAD_FIELD" envDefault:"payload" help:"The field of an outbox document that becomes the record's value."`
	ID      string       `env:"OUTBOX_ID_FIELD" envDefault:"_id" help:"The field of an outbox document that becomes the id header."`
	Headers setting.List `env:"OUTBOX_HEADERS" example:"type,trace.id=traceparent" help:"Fields of an outbox document that become headers, each as field or field=header. Without it the outbox format uses the field named type."`
}

const routeVariable = "{route}"

func (s OutboxSettings) validate() error {
	if s.Topic != "" && !legalTopic(strings.ReplaceAll(strings.TrimSpace(s.Topic), routeVariable, "r")) {
		return setting.Invalid("OUTBOX_TOPIC", fmt.Errorf("%w, and %s", notATopic(s.Topic), routeVariable))
	}
	return validateHeaders(s.Headers, "OUTBOX_HEADERS")
}

type outbox struct {
	route            *route
	key, payload, id field
	headers          fieldHeaders
}

var routePattern = regexp.MustCompile("(" + regexp.QuoteMeta(routeVariable) + ")")

func parseOutbox(s OutboxSettings) *outbox {
	return &outbox{
		route:   newRoute(strings.TrimSpace(s.Topic), routePattern, func(string) field { return newField(s.Route, "OUTBOX_ROUTE_FIELD") }),
		key:     newField(s.Key, "OUTBOX_KEY_FIELD"),
		payload: newField(s.Payload, "OUTBOX_PAYLOAD_FIELD"),
		id:      newField(s.ID, "OUTBOX_ID_FIELD"),
		headers: parseHeaders(s.Headers, "OUTBOX_HEADERS"),
	}
}

// message is an outbox document taken apart.
type message struct {
	topic            string
	key, payload, id bsoncore.Value
}

// isMessage is false for updates and deletes, which only tidy an outbox.
func isMessage(event *change.Event) bool {
	return event.Op == change.Insert || event.Op == change.Snapshot
}

func (o *outbox) read(out *Output, event *change.Event) (m message, err error) {
	from := image{document: event.Document}
	find := func(field field) bsoncore.Value {
		value := field.in(from)
		if value.Type == 0 && err == nil {
			err = field.fault(event, "is missing")
		}
		return value
	}
	m.key = find(o.key)
	m.payload = find(o.payload)
	m.id = find(o.id)
	if err != nil {
		return m, err
	}
	m.topic, err = o.route.topic(out, event, from)
	return m, err
}

// addHeaders adds the id, and those of the further headers that the document has.
func (o *outbox) addHeaders(out *Output, event *change.Event, id bsoncore.Value, text func(*Output, bsoncore.Value) []byte) {
	out.header("id", text(out, id))
	o.headers.add(out, image{document: event.Document}, text)
}

func (e *Encoder) newOutbox(s Settings) layout {
	o := parseOutbox(s.Outbox)
	if len(o.headers) == 0 {
		o.headers = parseHeaders(setting.List{"type"}, "OUTBOX_HEADERS")
	}
	dialect := s.Encoding.dialect()
	return func(out *Output, event *change.Event) error {
		if !isMessage(event) {
			return nil
		}
		m, err := o.read(out, event)
		if err != nil {
			return err
		}
		if rawbson.IsAbsent(m.key) {
			return o.key.fault(event, "is null")
		}
		out.ownHeaders(event.Op, e.namespace, event.Position)
		o.addHeaders(out, event, m.id, fieldText)
		record := Record{Topic: m.topic, Key: fieldText(out, m.key)}
		record.Value, err = e.outboxPayload(out, m.payload, dialect)
		out.emit(record)
		return err
	}
}

func (e *Encoder) outboxPayload(out *Output, payload bsoncore.Value, dialect *extjson.Dialect) ([]byte, error) {
	if text, ok := rawbson.Text(payload); ok {
		return text, nil
	}
	if _, data, ok := payload.BinaryOK(); ok {
		return data, nil
	}
	switch {
	case rawbson.IsAbsent(payload):
		return nil, nil
	case payload.Type == bsoncore.TypeEmbeddedDocument:
		return e.values(out, payload.Data)
	default:
		dst, _, err := cmp.Or(dialect, extjson.Canonical).AppendValue(out.bytes, payload)
		return out.keep(dst), err
	}
}
