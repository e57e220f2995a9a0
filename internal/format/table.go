package format

import (
	"errors"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/avro"
	"tailrace/internal/format/infer"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
)

// useSchemas has the Encoder write typed values or keys, if the settings ask for them.
func (e *Encoder) useSchemas(s Settings, c Collection) (err error) {
	if !s.Encoding.IsTyped() && !s.KeyEncoding.IsTyped() {
		return nil
	}
	subject := avro.Subject{Namespace: c.Namespace, Options: c.Options, Filter: e.filter, Fields: s.Fields, Events: s.Format != Document}
	e.versions, err = newVersions(s, c, subject)
	if err != nil {
		return err
	}
	if s.KeyEncoding.IsTyped() {
		e.keys.typed = &typedKeys{versions: e.versions, namespace: c.Namespace.String()}
	}
	if s.Encoding.IsTyped() {
		e.values = e.versions.value
		if subject.Events {
			e.summaries = e.values // a document's schema has no room for one
		}
	}
	return nil
}

// prepare sees to it that there is an accepted version, so that making a key cannot fail for the lack of one.
func (v *versions) prepare(out *Output, event *change.Event) error {
	if v == nil || v.settings.Format == Document && !event.Op.OnDocument() {
		return nil
	}
	out.documentKey = event.Key
	if v.accepted != nil {
		return nil
	}
	return v.learn(rowsOf(event.Key, event.Document, event.Before)...)
}

// rowsOf returns the rows of those documents that there are, or else one with the key alone.
func rowsOf(key bsoncore.Document, documents ...bsoncore.Document) (rows []typed.Row) {
	for _, document := range documents {
		if document != nil {
			rows = append(rows, typed.Row{Document: document, Key: key})
		}
	}
	if rows == nil {
		return []typed.Row{{Key: key}}
	}
	return rows
}

// value is the encoding of typed values.
func (v *versions) value(out *Output, body bsoncore.Document) ([]byte, error) {
	value, exact, err := v.row(out, body, out.headers[out.firstHeader:])
	if err == nil && !exact {
		out.header(HeaderRaw, body)
	}
	return value, err
}

// row writes a document or an event for a record with some headers, under a new version if it needs one.
func (v *versions) row(out *Output, body bsoncore.Document, headers []Header) (value []byte, exact bool, err error) {
	row := typed.Row{Document: body, Key: out.documentKey, Metadata: v.metadata(out, headers)}
	value, exact, err = v.accepted.value.write(out, row)
	if err == nil || !errors.Is(err, typed.ErrNoColumn) {
		return value, exact, err
	}
	documents := []bsoncore.Document{body}
	if v.settings.Format != Document {
		documents = []bsoncore.Document{rawbson.Contents(body.Lookup("fullDocument")), rawbson.Contents(body.Lookup("fullDocumentBeforeChange"))}
	}
	if err := v.learn(rowsOf(row.Key, documents...)...); err != nil {
		return nil, false, err
	}
	row.Settled = true
	return v.accepted.value.write(out, row)
}

// metadata returns the facts that METADATA_FIELDS names. They are those of a record's headers.
func (v *versions) metadata(out *Output, headers []Header) bsoncore.Document {
	if len(v.settings.Metadata) == 0 {
		return nil
	}
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	for _, name := range v.settings.Metadata {
		switch name {
		case infer.Op:
			dst = appendText(dst, name, headerValue(headers, HeaderOp))
		case infer.Position:
			dst = appendText(dst, name, headerValue(headers, HeaderPosition))
		case infer.Deleted:
			dst = bsoncore.AppendBooleanElement(dst, name, string(headerValue(headers, HeaderOp)) == string(change.Delete))
		case infer.Time:
			millis, _ := strconv.ParseInt(string(headerValue(headers, HeaderTime)), 10, 64)
			dst = bsoncore.AppendDateTimeElement(dst, name, millis)
		}
	}
	return out.keep(rawbson.End(dst, start))
}

func appendText(dst []byte, name string, text []byte) []byte {
	dst = bsoncore.AppendInt32(bsoncore.AppendHeader(dst, bsoncore.TypeString, name), int32(len(text)+1))
	return append(append(dst, text...), 0)
}

func headerValue(headers []Header, key string) []byte {
	for _, header := range headers {
		if header.Key == key {
			return header.Value
		}
	}
	return nil
}

// hasRows reports whether values are rows of inferred columns, in which all but _id may be null.
func (v *versions) hasRows() bool {
	return v != nil && v.accepted != nil && v.accepted.value != nil && v.accepted.value.record.Mode == schema.Columns
}

func (v *versions) deletesAreRows() bool { return v.hasRows() && v.settings.Metadata.Deleted() }

// onlyID returns a document that has nothing but an _id.
func onlyID(out *Output, id bsoncore.Value) bsoncore.Document {
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	return out.keep(rawbson.End(bsoncore.AppendValueElement(dst, "_id", id), start))
}

// deletedRow returns the document that stands for a delete, or nil if that is a tombstone.
func (e *Encoder) deletedRow(out *Output, event *change.Event) bsoncore.Document {
	if !e.versions.deletesAreRows() {
		return nil
	}
	return onlyID(out, event.ID())
}

// reference returns the value that stands for one which is too large. A table's readers could read nothing but a row.
func (e *Encoder) reference(out *Output, event *change.Event, headers []Header) ([]byte, error) {
	if !e.versions.hasRows() {
		return e.summaries(out, summary(out, event, "ns", "documentKey"))
	}
	value, _, err := e.versions.row(out, onlyID(out, event.ID()), headers)
	return value, err
}

// deadRow returns the row that deletes a key which was found in the topic. It is nil, as
// for a tombstone, unless METADATA_FIELDS has deleted and the key has an _id that fits.
func (e *Encoder) deadRow(out *Output, key []byte) []byte {
	if !e.versions.deletesAreRows() {
		return nil
	}
	id := e.keys.id(key)
	if id.Type == 0 {
		return nil
	}
	row := typed.Row{Document: onlyID(out, id), Metadata: e.versions.metadata(out, out.headers), Settled: true}
	value, _, _ := e.versions.accepted.value.write(out, row)
	return value
}

// Comparable returns the part of a record's value that depends only on its document and on the
// Encoder's version of the schema. It leaves out the schema or its id, and METADATA_FIELDS.
// It uses out without resetting it, and so leaves the records in it valid.
func (e *Encoder) Comparable(out *Output, value []byte, headers []Header) []byte {
	if e.versions == nil || e.versions.accepted == nil || e.versions.accepted.value == nil {
		return value
	}
	p, kept := e.versions.accepted.value, len(out.bytes)
	tail := len(p.after)
	// Metadata comes last, so it takes as many bytes here as it does in a row without a document.
	if len(e.versions.settings.Metadata) > 0 {
		row := typed.Row{Metadata: e.versions.metadata(out, headers)}
		empty, _, err := out.walker.Append(out.bytes, p.codec, row)
		if start := out.walker.MetadataStart(); err == nil && start >= 0 {
			tail += len(empty) - start
		}
	}
	out.bytes = out.bytes[:kept]
	if len(value) < len(p.before)+tail {
		return value
	}
	return value[len(p.before) : len(value)-tail]
}
