package format

import (
	"errors"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

func (e *Encoder) event(out *Output, event *change.Event, to address) error {
	return e.emit(out, event, to, event.Raw)
}

func (e *Encoder) keyOnly(out *Output, event *change.Event, to address) error {
	addTime(out, event)
	if event.Op == change.Rename {
		return e.emit(out, event, to, summary(out, event, "ns", "to"))
	}
	return e.emit(out, event, to, summary(out, event))
}

func (e *Encoder) document(out *Output, event *change.Event, to address) error {
	body := event.Document
	switch {
	case !event.Op.OnDocument():
		return nil
	case event.Op == change.Delete:
		body = e.deletedRow(out, event)
	case body == nil:
		return missingDocument(event)
	}
	addTime(out, event)
	return e.emit(out, event, to, body)
}

// addTime adds the header with the write's time, for a value that has none.
func addTime(out *Output, event *change.Event) {
	var facts eventFacts
	facts.read(event)
	out.header(HeaderTime, out.keep(strconv.AppendInt(out.bytes, facts.time().UnixMilli(), 10)))
}

// missingDocument is the outcome of a write without its document in a format
// that publishes nothing else. A lookup finds none only if a delete follows.
func missingDocument(event *change.Event) error {
	if event.Op == change.Update {
		return nil
	}
	return errors.New("the event has no fullDocument, which this format needs: let TAILRACE_PIPELINE keep it")
}

// emit adds the event's record with body as its value, or its tombstone for nil.
func (e *Encoder) emit(out *Output, event *change.Event, to address, body bsoncore.Document) (err error) {
	record := Record{Topic: to.topic, Key: to.key}
	if !event.Op.OnDocument() {
		record.Place = Everywhere
	}
	out.ownHeaders(event.Op, e.namespace, event.Position)
	e.headers.add(out, to.from, fieldText)
	if len(e.applyHeader) > 0 {
		out.header(HeaderApply, e.applyHeader)
	}
	if body != nil {
		record.Value, err = e.values(out, body)
		if err != nil {
			return err
		}
	}
	out.emit(record)
	out.endHeaders()
	return nil
}

// summary returns the event's operationType and those of fields that it has.
func summary(out *Output, event *change.Event, fields ...string) bsoncore.Document {
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	dst = bsoncore.AppendStringElement(dst, "operationType", string(event.Op))
	for _, name := range fields {
		dst = appendIfPresent(dst, event.Raw, name)
	}
	return out.keep(rawbson.End(dst, start))
}

func appendIfPresent(dst []byte, from bsoncore.Document, name string) []byte {
	if value := from.Lookup(name); value.Type != 0 {
		return bsoncore.AppendValueElement(dst, name, value)
	}
	return dst
}
