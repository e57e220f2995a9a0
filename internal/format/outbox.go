package format

import (
	"cmp"
	"fmt"
	"slices"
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
	Topic   string       `env:"OUTBOX_TOPIC" envDefault:"outbox.event.{route}"`
	Route   string       `env:"OUTBOX_ROUTE_FIELD" envDefault:"aggregatetype"`
	Key     string       `env:"OUTBOX_KEY_FIELD" envDefault:"aggregateid"`
	Payload string       `env:"OUTBOX_PAYLOAD_FIELD" envDefault:"payload"`
	ID      string       `env:"OUTBOX_ID_FIELD" envDefault:"_id"`
	Headers setting.List `env:"OUTBOX_HEADERS"` // path, or path=header
}

const routeVariable = "{route}"

func (s OutboxSettings) validate() error {
	if s.Topic != "" && !legalTopic(strings.ReplaceAll(strings.TrimSpace(s.Topic), routeVariable, "r")) {
		return setting.Invalid("OUTBOX_TOPIC", fmt.Errorf("%w, and %s", notATopic(s.Topic), routeVariable))
	}
	for i, header := range parseOutbox(s).headers {
		if header.name == "" || slices.Contains(header.path, "") || strings.HasPrefix(header.name, "tailrace.") {
			return setting.Invalid("OUTBOX_HEADERS", fmt.Errorf("%q is not a field or field=header, with a header outside tailrace.*", s.Headers[i]))
		}
	}
	return nil
}

// outboxField is a path, with the setting that chose it or the header that it fills.
type outboxField struct {
	path []string
	name string
}

type outbox struct {
	template                string
	route, key, payload, id outboxField
	headers                 []outboxField
	// The last route and its topic, which spares most events an allocation.
	lastRoute, lastTopic string
}

func parseOutbox(s OutboxSettings) *outbox {
	field := func(path, name string) outboxField {
		return outboxField{strings.Split(strings.TrimSpace(path), "."), strings.TrimSpace(name)}
	}
	o := &outbox{
		template: strings.TrimSpace(s.Topic),
		route:    field(s.Route, "OUTBOX_ROUTE_FIELD"),
		key:      field(s.Key, "OUTBOX_KEY_FIELD"),
		payload:  field(s.Payload, "OUTBOX_PAYLOAD_FIELD"),
		id:       field(s.ID, "OUTBOX_ID_FIELD"),
	}
	for _, item := range s.Headers {
		path, name, named := strings.Cut(item, "=")
		if !named {
			name = path
		}
		o.headers = append(o.headers, field(path, name))
	}
	return o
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

func (o *outbox) read(event *change.Event) (m message, err error) {
	find := func(field outboxField) bsoncore.Value {
		value := event.Document.Lookup(field.path...)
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
	m.topic, err = o.topic(event)
	return m, err
}

func (o *outbox) topic(event *change.Event) (string, error) {
	if !strings.Contains(o.template, routeVariable) {
		return o.template, nil
	}
	route, _ := rawbson.Text(event.Document.Lookup(o.route.path...))
	if len(route) == 0 {
		return "", o.route.fault(event, "is missing, empty or not a string")
	}
	if string(route) != o.lastRoute {
		topic := strings.ReplaceAll(o.template, routeVariable, string(route))
		if !legalTopic(topic) {
			return "", o.route.fault(event, "does not give a legal topic name")
		}
		o.lastRoute = string(route)
		o.lastTopic = topic
	}
	return o.lastTopic, nil
}

func (f outboxField) fault(event *change.Event, fault string) error {
	return fmt.Errorf("outbox document %.200s cannot be routed: its field %q %s; change %s%s, or pass the document with `tailrace checkpoints skip`",
		AppendIdentity(nil, event.ID()), strings.Join(f.path, "."), fault, setting.Prefix, f.name)
}

// addHeaders adds the id, and those of the further headers that the document has.
func (o *outbox) addHeaders(out *Output, event *change.Event, id bsoncore.Value, text func(*Output, bsoncore.Value) []byte) {
	out.header("id", text(out, id))
	for _, header := range o.headers {
		if value := event.Document.Lookup(header.path...); !rawbson.IsAbsent(value) {
			out.header(header.name, text(out, value))
		}
	}
}

func (e *Encoder) newOutbox(s Settings) layout {
	o := parseOutbox(s.Outbox)
	if len(o.headers) == 0 {
		o.headers = []outboxField{{[]string{"type"}, "type"}}
	}
	dialect := s.Encoding.dialect()
	return func(out *Output, event *change.Event) error {
		if !isMessage(event) {
			return nil
		}
		m, err := o.read(event)
		if err != nil {
			return err
		}
		if rawbson.IsAbsent(m.key) {
			return o.key.fault(event, "is null")
		}
		out.ownHeaders(event.Op, e.namespace, event.Position)
		o.addHeaders(out, event, m.id, outboxText)
		record := Record{Topic: m.topic, Key: outboxText(out, m.key)}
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

// outboxText is a key or header as applications expect it: bare where the value
// is a scalar, and JSON otherwise.
func outboxText(out *Output, value bsoncore.Value) []byte {
	if text, name := bareText(out, value); name != "" {
		return text
	}
	dst, _, _ := extjson.Plain.AppendValue(out.bytes, value)
	text := out.keep(dst)
	if len(text) > 1 && text[0] == '"' {
		return text[1 : len(text)-1]
	}
	return text
}
