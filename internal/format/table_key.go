package format

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
)

// The columns that two kinds of key have beside those of their fields.
const (
	namespaceColumn   = "ns"
	documentKeyColumn = "documentKey"
)

// keyRecord adds to the record of a key's fields what else its kind has.
func keyRecord(fields *schema.Type, kind Key) *schema.Type {
	record := *fields
	column := func(name string) []schema.Field {
		return []schema.Field{{Name: schema.NamesOf(fields.Fields).Take(name, ""), Number: len(fields.Fields) + 1, Path: []string{name}, Type: &schema.Type{Kind: schema.String}}}
	}
	switch kind {
	case KeyNamespaceID:
		record.Fields = slices.Concat(column(namespaceColumn), fields.Fields)
	case KeyDocumentKey:
		record.Fields = slices.Concat(fields.Fields, column(documentKeyColumn))
	default:
	}
	return &record
}

// typedKeys makes keys that are records. Their schema is the same in every version, and so are their bytes.
type typedKeys struct {
	versions  *versions
	namespace string
}

// write returns the key whose fields have what value gives for each of their numbers.
func (t *typedKeys) write(out *Output, documentKey bsoncore.Document, value func(i int) (bsoncore.Value, error)) ([]byte, error) {
	var identity []byte
	if t.versions.settings.Key == KeyDocumentKey && documentKey != nil {
		identity = out.keep(AppendIdentity(out.bytes, rawbson.Document(documentKey)))
	}
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	switch t.versions.settings.Key {
	case KeyNamespaceID:
		dst = bsoncore.AppendStringElement(dst, namespaceColumn, t.namespace)
	case KeyDocumentKey:
		dst = appendText(dst, documentKeyColumn, identity)
	default:
	}
	for i, path := range t.versions.needs.Key {
		field, err := value(i)
		if err != nil {
			return nil, err
		}
		dst = bsoncore.AppendValueElement(dst, path, field)
	}
	key, _, err := t.versions.accepted.key.write(out, typed.Row{Document: out.keep(rawbson.End(dst, start))})
	return key, err
}

func (k *keys) typedOf(out *Output, event *change.Event, from image) ([]byte, error) {
	return k.typed.write(out, event.Key, func(i int) (bsoncore.Value, error) { return k.value(i, event, from) })
}

// ofCollection returns the key of a drop or a rename. A typed one stands for an array, which no _id can be.
func (k *keys) ofCollection(out *Output, namespace []byte) []byte {
	if k.typed == nil || k.typed.versions.accepted == nil {
		return namespaceKey(out, namespace)
	}
	name := bsoncore.Value{Type: bsoncore.TypeArray, Data: bsoncore.NewArrayBuilder().AppendString(string(namespace)).Build()}
	key, _ := k.typed.write(out, nil, func(int) (bsoncore.Value, error) { return name, nil })
	return key
}

// read returns the columns of a typed key, or nil for any other key.
func (t *typedKeys) read(key []byte) map[string]wire.KeyValue {
	if t == nil || t.versions.accepted == nil {
		return nil
	}
	p := t.versions.accepted.key
	if len(key) < len(p.before)+len(p.after) || !wire.IsRecord(key) {
		return nil
	}
	return p.encoding.ReadKey(key[len(p.before):len(key)-len(p.after)], p.record)
}

// isOwn reports whether a typed key under KEY=namespace-id names the collection.
func (t *typedKeys) isOwn(key []byte) bool {
	columns := t.read(key)
	return columns != nil && columns[t.versions.accepted.key.record.Fields[0].Name].Text == t.namespace
}

// id returns the _id that a key holds, or a value without a type.
func (k *keys) id(key []byte) bsoncore.Value {
	columns := k.typed.read(key)
	if columns == nil {
		return idInJSON(key)
	}
	fields := k.typed.versions.accepted.key.record.Fields
	at := slices.IndexFunc(fields, func(f schema.Field) bool { return f.Path[0] == "_id" })
	if at < 0 {
		return bsoncore.Value{}
	}
	value := columns[fields[at].Name]
	id, _ := hex.DecodeString(strings.ReplaceAll(value.Text, "-", ""))
	switch held := fields[at].Type; {
	case held.Kind == schema.Long:
		return bsoncore.Value{Type: bsoncore.TypeInt64, Data: bsoncore.AppendInt64(nil, value.Long)}
	case strings.HasPrefix(value.Text, KeyStart):
		return idInJSON([]byte(value.Text))
	case held.Mode == schema.ObjectID && len(id) == len(bson.ObjectID{}):
		return bsoncore.Value{Type: bsoncore.TypeObjectID, Data: id}
	case held.Mode == schema.UUID:
		return bsoncore.Value{Type: bsoncore.TypeBinary, Data: bsoncore.AppendBinary(nil, bson.TypeBinaryUUID, id)}
	}
	return bsoncore.Value{Type: bsoncore.TypeString, Data: bsoncore.AppendString(nil, value.Text)}
}

// idInJSON returns the _id of a key that is text, if it can be read back exactly.
func idInJSON(key []byte) bsoncore.Value {
	var document bson.Raw
	if bson.UnmarshalExtJSON(key, false, &document) != nil {
		return bsoncore.Value{}
	}
	if again, _, _ := extjson.Identity.AppendDocument(nil, bsoncore.Document(document)); !bytes.Equal(again, key) {
		return bsoncore.Value{}
	}
	return bsoncore.Document(document).Lookup("_id")
}
