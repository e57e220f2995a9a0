package transform

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/rawbson"
)

// outboxRouter is a MongoEventRouter.
type outboxRouter struct {
	id, key, payload, route string // fields of the document
	topics                  *renamer
	expands                 bool
	emptyIsTombstone        bool
	failsOnUpdate           bool
	ignoresMissing          bool
	headers, wrapped        []placement

	wrappers connectdata.Memo[string, *schema] // without fields, for each route
	widened  connectdata.Memo[widening, *schema]
}

// placement is a further field that goes into a header, or beside the payload.
type placement struct{ field, name string }

func newOutboxRouter(o *options) func(*scratch, *record) error {
	const collection = "collection."
	router := &outboxRouter{
		id:      o.text(collection+"field.event.id", "_id"),
		key:     o.text(collection+"field.event.key", "aggregateid"),
		payload: o.text(collection+"field.event.payload", "payload"),
		route:   o.text("route.by.field", "aggregatetype"),
		topics: o.renamer("route.topic.regex", o.text("route.topic.regex", "(?<routedByValue>.*)"),
			"route.topic.replacement", o.text("route.topic.replacement", "outbox.event.${routedByValue}")),
		expands:          o.flag(collection+"expand.json.payload", false),
		emptyIsTombstone: o.flag("route.tombstone.on.empty.payload", false),
		failsOnUpdate:    o.choice(collection+"op.invalid.behavior", "warn", "error", "fatal") == "fatal",
		ignoresMissing:   o.choice(collection+"field.additional.missing", "error", "ignore") == "ignore",
	}
	if option := collection + "field.event.timestamp"; o.text(option, "") != "" {
		o.refuse(option, "it is not reproduced, because a record's timestamp is the time of sending")
	}
	const option = collection + "fields.additional.placement"
	for _, item := range o.list(option) {
		switch parts := append(strings.Split(item, ":"), strings.Split(item, ":")[0]); {
		case len(parts) >= 3 && len(parts) <= 4 && strings.EqualFold(parts[1], "header"):
			router.headers = append(router.headers, placement{parts[0], parts[2]})
		case len(parts) >= 3 && len(parts) <= 4 && strings.EqualFold(parts[1], "envelope"):
			router.wrapped = append(router.wrapped, placement{parts[0], parts[2]})
		default:
			o.refuse(option, "%q is not field:header or field:envelope, with or without :name; records are placed by their keys alone", item)
		}
	}
	if option := collection + "field.event.schema.version"; o.text(option, "") != "" && router.wrapped != nil { // else it has no effect
		o.refuse(option, "it is not reproduced: SetSchemaMetadata$Value sets one version")
	}
	router.wrappers.Make = func(route string) (*schema, error) {
		return &schema{Type: connectdata.Struct, Name: "io.debezium.data." + route + ".Json"}, nil
	}
	router.widened.Make = func(w widening) (*schema, error) {
		out := w.Basics()
		out.Fields = append(slices.Clone(w.Fields), w.Field)
		return out, nil
	}
	return router.apply
}

func (x *outboxRouter) apply(s *scratch, r *record) (err error) {
	if r.Value.IsNull() {
		return errDropped
	}
	if !isEnvelope(r.Value) {
		return nil
	}
	op, at := r.Value.Field("op"), r.Value.Field("ts_ms")
	if op.IsNull() || op.Schema.Type != connectdata.String || at.IsNull() || at.Schema.Type != connectdata.Int64 {
		return errChangedEnvelope
	}
	switch op := string(op.Text(s)); {
	case op == "u" && x.failsOnUpdate:
		return errors.New("an outbox document was updated, and collection.op.invalid.behavior is fatal")
	case op == "u" || op == "d":
		return errDropped
	}
	after, err := source(r.Value, "after")
	if err != nil {
		return err
	}
	r.Time = time.UnixMilli(at.Int())
	return x.fill(s, r, &outboxDocument{scratch: s, router: x, java: r.Java, bson: after.Data})
}

func (x *outboxRouter) fill(s *scratch, r *record, document *outboxDocument) error {
	addHeader(r, "id", document.field(x.id, true))
	for _, p := range x.headers {
		if field := document.field(p.field, !x.ignoresMissing); field.Schema != nil {
			addHeader(r, p.name, field)
		}
	}
	route, payload := document.field(x.route, true), document.field(x.payload, true)
	r.Key = document.field(x.key, true)
	if document.err != nil {
		return document.err
	}
	if route.IsNull() || route.Schema.Type != connectdata.String {
		return fmt.Errorf("the field %q is not a string", x.route)
	}
	r.Topic = string(route.Text(s))
	switch {
	case x.emptyIsTombstone && (payload.IsNull() || payload.Schema.Type == connectdata.String && isBlank(payload.Text(s))):
		r.Value = value{}
	case x.wrapped != nil:
		r.Value = x.wrap(s, r.Topic, payload, document)
	default:
		r.Value = payload
	}
	r.Topic = x.topics.rename(s, r.Topic).name
	return document.err
}

func isBlank(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r > ' ' })
}

// wrap puts further fields beside the payload, in a struct that is named after the route.
func (x *outboxRouter) wrap(s *scratch, route string, payload value, document *outboxDocument) value {
	values := append(s.Values(1 + len(x.wrapped))[:0], payload)
	out, _ := x.wrappers.Of(s, route) // neither can fail
	out, _ = x.widened.Of(s, widening{out, connectdata.Field{Name: "payload", Schema: payload.Schema}})
	for _, p := range x.wrapped {
		if field := document.field(p.field, !x.ignoresMissing); field.Schema != nil {
			out, _ = x.widened.Of(s, widening{out, connectdata.Field{Name: p.name, Schema: field.Schema}})
			values = append(values, field)
		}
	}
	return s.Struct(out, values...)
}

// widening is a struct's schema and one more field for it.
type widening struct {
	*schema
	connectdata.Field
}

// outboxDocument types the fields that the router asks for, and notes the first error.
type outboxDocument struct {
	scratch *scratch
	router  *outboxRouter
	java    *extjson.Java
	bson    bsoncore.Document
	err     error
}

// field has no schema if it is missing, or after an error.
func (d *outboxDocument) field(name string, required bool) (typed value) {
	found := d.bson.Lookup(name)
	switch {
	case d.err != nil:
	case found.Type == 0 && required:
		d.err = noField(name)
	case found.Type != 0:
		typed, d.err = OutboxField(d.scratch, name, found, name == d.router.payload && !d.router.expands, d.java)
	}
	return typed
}

// OutboxField types a field of an outbox document. With asText, a document becomes indented JSON.
func OutboxField(s *connectdata.Scratch, name string, field bsoncore.Value, asText bool, java *extjson.Java) (connectdata.Value, error) {
	if !asText || field.Type != bsoncore.TypeEmbeddedDocument {
		typing := connectdata.DebeziumTyping{Optional: true}
		if rawbson.IsContainer(field) {
			typing.Name = "io.debezium.data.Json." + name // after the schema of the envelope's after
		}
		return typing.Value(s, field)
	}
	compact, _, err := java.DebeziumPayload.AppendValue(s.Free(), field)
	if err != nil {
		return value{}, err
	}
	text := s.Keep(0, compact).Data
	return s.Text(optionalString, func(dst []byte) []byte {
		indented := bytes.NewBuffer(dst)
		_ = json.Indent(indented, text, "", "  ") // canonical JSON is always valid
		return indented.Bytes()
	}), nil
}
