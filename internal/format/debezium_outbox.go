package format

import (
	"bytes"
	"encoding/json"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/connectdata"
)

func (d *debezium) routed(out *Output, event *change.Event) error {
	if !isMessage(event) {
		return nil
	}
	m, err := d.outbox.read(out, event)
	if err != nil {
		return err
	}
	d.outbox.addHeaders(out, event, m.id, connectHeader)
	record := Record{Topic: m.topic}
	record.Key, err = d.key.typed(out, m.key, routedRoot(d.outbox.key))
	if err != nil {
		return err
	}
	if m.payload.Type == bsoncore.TypeEmbeddedDocument {
		record.Value, err = d.indentedPayload(out, m.payload.Data)
	} else {
		record.Value, err = d.value.typed(out, m.payload, routedRoot(d.outbox.payload))
	}
	out.emit(record)
	return err
}

// routedRoot names a field's schema after the schema of the envelope's after.
func routedRoot(field field) connectdata.Root {
	return connectdata.Root{Name: "io.debezium.data.Json." + field.path[0], Optional: true}
}

func connectHeader(out *Output, value bsoncore.Value) []byte {
	if value.Type == bsoncore.TypeEmbeddedDocument {
		return out.keep(appendConnect(out.bytes, value))
	}
	text, _ := StringConverter.typed(out, value, connectdata.Root{})
	return text
}

func (d *debezium) indentedPayload(out *Output, payload bsoncore.Document) ([]byte, error) {
	e := embedder{Output: out}
	compact := e.json(d.java.DebeziumPayload, bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: payload})
	if e.err != nil {
		return nil, e.err
	}
	indented := bytes.NewBuffer(out.bytes)
	err := json.Indent(indented, compact, "", "  ")
	return d.value.text(out, out.keep(indented.Bytes()), `{"type":"string","optional":true}`), err
}
