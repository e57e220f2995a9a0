package format

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/transform"
)

// routed is the layout of DEBEZIUM_TRANSFORM=outbox, which finds its fields as the outbox format does.
func (d *debezium) routed(out *Output, event *change.Event) error {
	if !isMessage(event) {
		return nil
	}
	m, err := d.outbox.read(out, event)
	if err != nil {
		return err
	}
	out.headers = append(out.headers, d.headers...)
	d.outbox.addHeaders(out, event, m.id, connectHeader)
	record := out.newConnectRecord(0, m.topic, out.headers...)
	record.Time = time.Now()
	out.endHeaders()
	record.Key, err = transform.OutboxField(&out.connect, d.outbox.key.path[0], m.key, false, d.java)
	if err != nil {
		return err
	}
	record.Value, err = transform.OutboxField(&out.connect, d.outbox.payload.path[0], m.payload, true, d.java)
	if err != nil {
		return err
	}
	return d.connect.emit(out, record)
}

func connectHeader(out *Output, value bsoncore.Value) []byte {
	typed, err := connectdata.DebeziumTyping{}.Value(&out.connect, value)
	if err != nil || value.Type == bsoncore.TypeEmbeddedDocument {
		return out.keep(appendConnect(out.bytes, value))
	}
	text, _ := out.convert(connectdata.StringConverter{JSONParts: true}, "", typed) // it cannot fail
	return text
}
