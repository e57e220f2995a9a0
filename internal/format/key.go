package format

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/wire"
)

// AppendIdentity appends the text that keys use for a well-formed value. Two
// values get the same text exactly when MongoDB holds them equal under the
// simple collation.
func AppendIdentity(dst []byte, value bsoncore.Value) []byte {
	dst, _, _ = extjson.Identity.AppendValue(dst, value)
	return dst
}

// KeyStart is how a key begins under KEY=id.
const KeyStart = `{"_id":`

// AppendKey appends the key that KEY=id gives a well-formed _id.
func AppendKey(dst []byte, id bsoncore.Value) []byte {
	return append(AppendIdentity(append(dst, KeyStart...), id), '}')
}

// HasKey reports whether a document has the values of a documentKey.
func HasKey(document, key bsoncore.Document) bool {
	own := change.AppendKey(nil, document, change.FieldNames(key))
	return bytes.Equal(AppendIdentity(nil, rawbson.Document(own)), AppendIdentity(nil, rawbson.Document(key)))
}

// namespaceStart is how a key begins under KEY=namespace-id.
const namespaceStart = `{"ns":"`

type keys struct {
	kind   Key
	fields []field // none for the _id
	// labels has the JSON that comes before each value: `{"tenant":` and `,"number":`.
	labels [][]byte
	own    []byte     // how the collection's keys begin under KEY=namespace-id
	typed  *typedKeys // nil where keys are text

	// plainType is the one type that plain keys have stood for. With a second, 1 and "1" could share a key.
	plainType string
	stored    string // plainType after typeLabel
	typeLabel string // tells the type of a field from that of an earlier KEY_FIELD
}

func newKeys(s Settings, c Collection) keys {
	k := keys{kind: s.Key, fields: s.keyFields()}
	start, names := []byte("{"), []string{"_id"}
	if s.Key == KeyNamespaceID {
		k.own = append(extjson.Lossless.AppendQuoted([]byte(`{"ns":`), []byte(c.Namespace.String())), ',')
		start = bytes.Clone(k.own)
	}
	if len(k.fields) > 0 {
		names = s.KeyFields
		k.typeLabel = names[0] + ":"
	}
	for _, name := range names {
		k.labels = append(k.labels, append(extjson.Lossless.AppendQuoted(start, []byte(name)), ':'))
		start = []byte(",")
	}
	if name, found := strings.CutPrefix(c.IDType, k.typeLabel); found && !strings.Contains(name, ":") {
		k.plainType = name
		k.stored = c.IDType
	}
	return k
}

func (k *keys) owns(key []byte) bool {
	if k.own != nil && wire.IsRecord(key) {
		return k.typed.isOwn(key)
	}
	return k.own == nil || bytes.HasPrefix(key, k.own) || !bytes.HasPrefix(key, []byte(namespaceStart))
}

// of returns the key that an image of an event's document gives.
func (k *keys) of(out *Output, event *change.Event, from image) (_ []byte, err error) {
	if k.typed != nil {
		return k.typedOf(out, event, from)
	}
	dst := out.bytes
	if k.kind == KeyDocumentKey {
		dst, _, err = extjson.Identity.AppendDocument(dst, event.Key)
		return out.keep(dst), err
	}
	for i, label := range k.labels {
		value, err := k.value(i, event, from)
		if err != nil {
			return nil, err
		}
		if k.kind == KeyPlain {
			return k.plain(out, value)
		}
		dst, _, err = extjson.Identity.AppendValue(append(dst, label...), value)
		if err != nil {
			return nil, err
		}
	}
	return out.keep(append(dst, '}')), nil
}

func (k *keys) value(i int, event *change.Event, from image) (bsoncore.Value, error) {
	if len(k.fields) == 0 {
		return event.ID(), nil
	}
	value := k.fields[i].in(from)
	if rawbson.IsAbsent(value) {
		return value, k.fields[i].fault(event, "is missing or null")
	}
	return value, nil
}

func (k *keys) plain(out *Output, value bsoncore.Value) ([]byte, error) {
	name := "_id"
	if len(k.fields) > 0 {
		name = k.fields[0].dotted
	}
	text, plainType := bareText(out, value)
	switch {
	case plainType == "":
		return nil, fmt.Errorf("TAILRACE_KEY=plain takes an ObjectId, a UUID, a string or a number, and this %s is of type %s: use TAILRACE_KEY=id", name, value.Type)
	case k.plainType == "":
		k.plainType = plainType
		k.stored = k.typeLabel + plainType
	case k.plainType != plainType:
		return nil, fmt.Errorf("this %s is of type %s and earlier ones were of type %s, which TAILRACE_KEY=plain could not tell apart: use TAILRACE_KEY=id",
			name, plainType, k.plainType)
	}
	return text, nil
}

// bareText returns an ObjectId, a UUID, a string or a number without quotes or
// wrapper, and the name of its type. For any other value the name is "".
func bareText(out *Output, value bsoncore.Value) (text []byte, name string) {
	if subtype, data, ok := value.BinaryOK(); ok && subtype == bson.TypeBinaryUUID && len(data) == 16 {
		dst, _, _ := extjson.Plain.AppendValue(out.bytes, value)
		return bytes.Trim(out.keep(dst), `"`), "uuid"
	}
	switch value.Type {
	case bsoncore.TypeObjectID:
		return out.keep(hex.AppendEncode(out.bytes, value.Data)), "objectId"
	case bsoncore.TypeString, bsoncore.TypeSymbol:
		text, _ = rawbson.Text(value)
		return text, "string"
	case bsoncore.TypeInt32, bsoncore.TypeInt64, bsoncore.TypeDouble:
		return bareNumber(out.keep(AppendIdentity(out.bytes, value))), "number"
	case bsoncore.TypeDecimal128: // a type of its own, because the decimal 0.1 is not the double 0.1
		return bareNumber(out.keep(AppendIdentity(out.bytes, value))), "decimal"
	default:
		return nil, ""
	}
}

func namespaceKey(out *Output, namespace []byte) []byte {
	return out.keep(append(extjson.Lossless.AppendQuoted(append(out.bytes, `{"ns":`...), namespace), '}'))
}

// bareNumber takes the wrapper off a number's identity.
func bareNumber(identity []byte) []byte {
	if _, wrapped, ok := bytes.Cut(identity, []byte(`:"`)); ok {
		return bytes.TrimSuffix(wrapped, []byte(`"}`))
	}
	return identity
}
