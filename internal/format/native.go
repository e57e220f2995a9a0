package format

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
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

var errNoDocument = errors.New("the event has no fullDocument, which this format needs: let TAILRACE_PIPELINE keep it")

func (e *Encoder) document(out *Output, event *change.Event) error {
	switch {
	case event.Op == change.Delete:
		return e.emit(out, event, nil)
	case event.Document != nil:
		return e.emit(out, event, event.Document)
	case event.Op == change.Update || !event.Op.OnDocument():
		// An update without a document is followed by that document's delete.
		return nil
	default:
		return errNoDocument
	}
}

// emit adds the event's record with body as its value, or its tombstone for nil.
func (e *Encoder) emit(out *Output, event *change.Event, body bsoncore.Document) (err error) {
	var record Record
	if event.Op.OnDocument() {
		if record.Key, err = e.keys.of(out, event); err != nil {
			return err
		}
	} else {
		record.Key, record.Place = namespaceKey(out, e.namespace), Everywhere
	}
	out.ownHeaders(event.Op, e.namespace, event.Position)
	if body != nil {
		if record.Value, err = e.values(out, body); err != nil {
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
		if value := event.Raw.Lookup(name); value.Type != 0 {
			dst = bsoncore.AppendValueElement(dst, name, value)
		}
	}
	return out.keep(endDocument(dst, start))
}

func endDocument(dst []byte, start int32) []byte {
	dst = append(dst, 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}

func (e Encoding) encoding() encoding {
	switch e {
	case BSON:
		return func(_ *Output, document bsoncore.Document) ([]byte, error) { return document, nil }
	case Canonical:
		return asJSON(extjson.Canonical)
	case Plain:
		return asJSON(extjson.Plain)
	default:
		return asJSON(extjson.Relaxed)
	}
}

func asJSON(dialect *extjson.Dialect) encoding {
	return func(out *Output, document bsoncore.Document) ([]byte, error) {
		dst, exact, err := dialect.AppendDocument(out.bytes, document)
		if !exact {
			out.header(HeaderRaw, document)
		}
		return out.keep(dst), err
	}
}
