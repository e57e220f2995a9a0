package transform

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/rawbson"
)

// Deletes says what becomes of a delete's envelope.
type Deletes uint8

// The ways to unwrap a delete.
const (
	DeleteToTombstone Deletes = iota
	DeleteDropped
	DeleteRewritten // to its pre-image, if there is one, and __deleted
)

// Unwrapping is the options of ExtractNewDocumentState.
type Unwrapping struct {
	Deletes         Deletes
	KeepTombstones  bool // those that follow the deletes
	WithID          bool // a rewritten delete has _id
	Fields, Headers []Addition

	arraysAsDocuments bool
	names             connectdata.Adjustment
	flattens          bool
	delimiter         string
}

func newUnwrap(o *options) func(*scratch, *record) error {
	const mode = "delete.tombstone.handling.mode"
	chosen := o.choice(mode, "tombstone", "delete-to-tombstone", "drop", "rewrite", "rewrite-with-tombstone")
	u := Unwrapping{
		KeepTombstones:    chosen == "rewrite-with-tombstone",
		WithID:            o.flag(mode+".rewrite-with-id", false),
		Fields:            o.additions("add.fields"),
		Headers:           o.additions("add.headers"),
		arraysAsDocuments: o.choice("array.encoding", "array", "document") == "document",
		names:             o.adjustment("field.name.adjustment.mode"),
		flattens:          o.flag("flatten.struct", false),
		delimiter:         o.text("flatten.struct.delimiter", "_"),
	}
	if chosen == "drop" {
		u.Deletes = DeleteDropped
	} else if strings.HasPrefix(chosen, "rewrite") {
		u.Deletes = DeleteRewritten
	}
	return u.compile().apply
}

// Before returns a chain that unwraps, and then goes on with another.
func (u Unwrapping) Before(rest Chain) Chain {
	found, _ := findKind(Unwrap)
	rest.steps = slices.Insert(slices.Clone(rest.steps), 0, step{name: "unwrap", kind: found, apply: u.compile().apply})
	return rest
}

type unwrap struct {
	Unwrapping
	flatten     partFunc
	schemaNames connectdata.Memo[string, string]  // for the name of an envelope
	additions   connectdata.Memo[*schema, *added] // for an envelope's schema
}

func (u Unwrapping) compile() *unwrap {
	compiled := &unwrap{Unwrapping: u, flatten: flatten(u.delimiter)}
	compiled.additions.Make = u.resolve
	compiled.schemaNames.Make = func(name string) (string, error) {
		parts := strings.Split(strings.TrimSuffix(name, envelopeSuffix), ".")
		for i, part := range parts {
			parts[i] = u.names.SchemaName(part)
		}
		return strings.Join(parts, "."), nil
	}
	return compiled
}

const envelopeSuffix = ".Envelope"

func isEnvelope(v value) bool {
	return v.Schema != nil && strings.HasSuffix(v.Schema.Name, envelopeSuffix)
}

var errChangedEnvelope = errors.New("an earlier transform has removed or changed a part of the key or the envelope that it reads")

// source returns the BSON behind one of a key's or an envelope's JSON strings. It has no type for null.
func source(parent value, name string) (bsoncore.Value, error) {
	field := parent.Field(name)
	found, ok := field.Source()
	if field.Schema == nil || !ok && !field.IsNull() {
		return found, errChangedEnvelope
	}
	return found, nil
}

func (u *unwrap) apply(s *scratch, r *record) error {
	if r.Key.Schema == nil || !strings.HasSuffix(r.Key.Schema.Name, ".Key") {
		return nil
	}
	extra, err := u.addHeaders(s, r)
	if err != nil || !r.Value.IsNull() && !isEnvelope(r.Value) {
		return err
	}
	id, err := source(r.Key, "id")
	if err != nil || id.Type == 0 {
		return errChangedEnvelope
	}
	start, dst := bsoncore.AppendDocumentStart(s.Free())
	key := s.Keep(bsoncore.TypeEmbeddedDocument, rawbson.End(appendNarrowed(dst, []byte("id"), id), start))
	document, err := u.document(s, r.Value, bsoncore.Document(key.Data).Lookup("id"))
	if err != nil {
		return err
	}
	typing := connectdata.DebeziumTyping{ArraysAsDocuments: u.arraysAsDocuments, Names: u.names}
	if r.Key, err = typing.Value(s, key); err != nil || document == nil {
		r.Value = value{}
		return err
	}
	typing.Name, _ = u.schemaNames.Of(s, r.Value.Schema.Name) // it cannot fail
	row, err := typing.Value(s, rawbson.Document(document))
	if err == nil && len(u.Fields) > 0 {
		row, err = extra.fields.apply(s, r, row)
	}
	if err == nil && u.flattens {
		row, err = u.flatten(s, r, row)
	}
	r.Value = row
	return err
}

// document returns what an envelope or a tombstone becomes: nil for a tombstone.
func (u *unwrap) document(s *scratch, envelope value, id bsoncore.Value) (bsoncore.Document, error) {
	if envelope.IsNull() {
		if !u.KeepTombstones {
			return nil, errDropped
		}
		return nil, nil
	}
	image, err := source(envelope, "after")
	deleted := false
	if err == nil && image.Type == 0 {
		delta := envelope.Field("updateDescription")
		deleted = delta.IsNull()
		switch {
		case !deleted:
			image, err = u.changedFields(s, delta, id)
		case u.Deletes == DeleteDropped:
			err = errDropped
		case u.Deletes == DeleteRewritten:
			image, err = source(envelope, "before")
		}
	}
	if err != nil || u.Deletes != DeleteRewritten {
		return image.Data, err
	}
	return u.rewritten(s, image.Data, deleted, id), nil
}

// changedFields stands in for the document of an update that has none.
func (u *unwrap) changedFields(s *scratch, delta value, id bsoncore.Value) (bsoncore.Value, error) {
	updated, err := source(delta, "updatedFields")
	start, dst := bsoncore.AppendDocumentStart(s.Free())
	for name, field := range rawbson.Fields(updated.Data) {
		if u.flattens {
			name = bytes.ReplaceAll(name, []byte("."), []byte(u.delimiter))
		}
		dst = appendNarrowed(dst, name, field)
	}
	return s.Keep(bsoncore.TypeEmbeddedDocument, rawbson.End(bsoncore.AppendValueElement(dst, "_id", id), start)), err
}

func (u *unwrap) rewritten(s *scratch, document []byte, deleted bool, id bsoncore.Value) bsoncore.Document {
	start, dst := bsoncore.AppendDocumentStart(s.Free())
	hasID := false
	for name, field := range rawbson.Fields(document) {
		hasID = hasID || string(name) == "_id"
		if string(name) != "__deleted" {
			dst = rawbson.AppendField(dst, name, field)
		}
	}
	dst = bsoncore.AppendBooleanElement(dst, "__deleted", deleted)
	if u.WithID && !hasID {
		dst = bsoncore.AppendValueElement(dst, "_id", id)
	}
	return s.Keep(bsoncore.TypeEmbeddedDocument, rawbson.End(dst, start)).Data
}

// appendNarrowed turns small longs into ints, as happens to the key and to
// updatedFields on their way through relaxed JSON.
func appendNarrowed(dst, name []byte, field bsoncore.Value) []byte {
	if n, ok := field.Int64OK(); ok && n == int64(int32(n)) {
		return bsoncore.AppendInt32(rawbson.AppendName(dst, bsoncore.TypeInt32, name), int32(n))
	}
	if !rawbson.IsContainer(field) {
		return rawbson.AppendField(dst, name, field)
	}
	start, dst := bsoncore.AppendDocumentStart(rawbson.AppendName(dst, field.Type, name))
	for name, inner := range rawbson.Fields(field.Data) {
		dst = appendNarrowed(dst, name, inner)
	}
	return rawbson.End(dst, start)
}
