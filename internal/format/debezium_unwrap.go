package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// Deletes is the unwrap transform's delete.tombstone.handling.mode.
type Deletes string

// The ways to unwrap a delete.
const (
	DeleteTombstone     Deletes = "tombstone" // also delete-to-tombstone, which gives the same bytes
	DeleteDrop          Deletes = "drop"
	DeleteRewrite       Deletes = "rewrite"
	DeleteRewriteAndEnd Deletes = "rewrite-with-tombstone"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Deletes) UnmarshalText(text []byte) error {
	const synonym = "delete-to-tombstone"
	err := setting.Choose(d, text, DeleteTombstone, DeleteDrop, DeleteRewrite, DeleteRewriteAndEnd, synonym)
	if *d == synonym {
		*d = DeleteTombstone
	}
	return err
}

func (d Deletes) rewrites() bool { return d == DeleteRewrite || d == DeleteRewriteAndEnd }

func (d *debezium) unwrapped(out *Output, event *change.Event) error {
	deleted := event.Op == change.Delete
	if deleted && d.Deletes == DeleteDrop {
		return nil
	}
	if !deleted && event.Document == nil {
		return missingDocument(event)
	}
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	id := out.keep(rawbson.End(appendNarrowed(dst, []byte("id"), event.ID()), start))
	key, err := d.key.typed(out, rawbson.Document(id), connectdata.Root{})
	if err != nil {
		return err
	}
	if len(d.AddFields)+len(d.AddHeaders) > 0 {
		d.origin.read(event)
		d.AddHeaders.addHeaders(out, &d.origin)
	}
	if !deleted || d.Deletes.rewrites() {
		value, err := d.value.typed(out, rawbson.Document(d.row(out, event, id)), connectdata.Root{Name: d.name})
		if err != nil {
			return err
		}
		out.emit(Record{Key: key, Value: value})
	}
	if deleted && (!d.Deletes.rewrites() || d.Deletes == DeleteRewriteAndEnd && bool(d.Tombstones)) {
		if d.Deletes.rewrites() { // Debezium's tombstone shares the delete's headers, and then gets op again
			d.AddHeaders.only("op").addHeaders(out, &d.origin)
		}
		out.emit(Record{Key: key})
	}
	return nil
}

// row returns the document with what the rewrite modes and add.fields add to it.
func (d *debezium) row(out *Output, event *change.Event, id bsoncore.Document) bsoncore.Document {
	rewrites := d.Deletes.rewrites()
	if !rewrites && len(d.AddFields) == 0 {
		return event.Document
	}
	document, deleted := event.Document, event.Op == change.Delete
	if deleted {
		document = event.Before
	}
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	for name, value := range rawbson.Fields(document) {
		if (!rewrites || string(name) != "__deleted") && !d.AddFields.has(name) {
			dst = rawbson.AppendField(dst, name, value)
		}
	}
	if rewrites {
		dst = bsoncore.AppendBooleanElement(dst, "__deleted", deleted)
	}
	if document == nil && d.DeletesID {
		dst = bsoncore.AppendValueElement(dst, "_id", id.Lookup("id"))
	}
	return out.keep(rawbson.End(d.AddFields.appendFields(dst, &d.origin), start))
}

// appendNarrowed turns small longs into ints, as happens to Debezium's key on
// its way through relaxed JSON.
func appendNarrowed(dst, name []byte, value bsoncore.Value) []byte {
	if n, ok := value.Int64OK(); ok && n == int64(int32(n)) {
		return bsoncore.AppendInt32(rawbson.AppendName(dst, bsoncore.TypeInt32, name), int32(n))
	}
	if !rawbson.IsContainer(value) {
		return rawbson.AppendField(dst, name, value)
	}
	start, dst := bsoncore.AppendDocumentStart(rawbson.AppendName(dst, value.Type, name))
	for name, inner := range rawbson.Fields(value.Data) {
		dst = appendNarrowed(dst, name, inner)
	}
	return rawbson.End(dst, start)
}
