package format

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

func (e *Encoder) event(out *Output, event *change.Event) error {
	return e.emit(out, event, event.Raw)
}

func (e *Encoder) keyOnly(out *Output, event *change.Event) error {
	if event.Op == change.Rename {
		return e.emit(out, event, summary(out, event, "ns", "to"))
	}
	return e.emit(out, event, summary(out, event))
}

func (e *Encoder) document(out *Output, event *change.Event) error {
	switch {
	case !event.Op.OnDocument():
		return nil
	case event.Op == change.Delete:
		return e.emit(out, event, nil)
	case event.Document == nil:
		return missingDocument(event)
	default:
		return e.emit(out, event, event.Document)
	}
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
func (e *Encoder) emit(out *Output, event *change.Event, body bsoncore.Document) (err error) {
	var record Record
	if event.Op.OnDocument() {
		record.Key, err = e.keys.of(out, event)
		if err != nil {
			return err
		}
	} else {
		record.Key = namespaceKey(out, e.namespace)
		record.Place = Everywhere
	}
	out.ownHeaders(event.Op, e.namespace, event.Position)
	if body != nil {
		record.Value, err = e.values(out, body)
		if err != nil {
			return err
		}
	}
	out.emit(record)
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
