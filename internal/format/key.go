package format

import (
	"bytes"
	"encoding/hex"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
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

type keys struct {
	kind Key
	// idType is the one type of _id that plain keys have stood for. With a
	// second, 1 and "1" could share a key.
	idType string
}

func (k *keys) of(out *Output, event *change.Event) ([]byte, error) {
	switch k.kind {
	case KeyPlain:
		return k.plain(out, event.ID())
	case KeyDocumentKey:
		dst, _, err := extjson.Identity.AppendDocument(out.bytes, event.Key)
		return out.keep(dst), err
	default:
		dst, _, err := extjson.Identity.AppendValue(append(out.bytes, KeyStart...), event.ID())
		return out.keep(append(dst, '}')), err
	}
}

func (k *keys) plain(out *Output, id bsoncore.Value) ([]byte, error) {
	text, idType := bareText(out, id)
	if idType == "" {
		return nil, fmt.Errorf("TAILRACE_KEY=plain takes an ObjectId, a string or a number, and this _id is of type %s: use TAILRACE_KEY=id", id.Type)
	}
	if k.idType != "" && k.idType != idType {
		return nil, fmt.Errorf("this _id is of type %s and earlier ones were of type %s, which TAILRACE_KEY=plain could not tell apart: use TAILRACE_KEY=id", idType, k.idType)
	}
	k.idType = idType
	return text, nil
}

// bareText returns an ObjectId, a string or a number without quotes or wrapper,
// and the name of its type. For any other value the name is "".
func bareText(out *Output, value bsoncore.Value) (text []byte, name string) {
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
