package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
)

// encoding turns a document into a record's value, and may add headers.
type encoding func(out *Output, document bsoncore.Document) ([]byte, error)

// dialect is nil for BSON. Avro holds relaxed JSON where it holds any.
func (e Encoding) dialect() *extjson.Dialect {
	switch e {
	case BSON:
		return nil
	case Canonical:
		return extjson.Canonical
	case Plain:
		return extjson.Plain
	default:
		return extjson.Relaxed
	}
}

// schemaless is the encoding of documents for which no schema is registered.
func (e Encoding) schemaless() encoding {
	if dialect := e.dialect(); dialect != nil {
		return exactly(dialect.AppendDocument)
	}
	return func(_ *Output, document bsoncore.Document) ([]byte, error) { return document, nil }
}

// exactly sends the BSON along wherever an encoding cannot carry all of it.
func exactly(appendDocument func([]byte, bsoncore.Document) ([]byte, bool, error)) encoding {
	return func(out *Output, document bsoncore.Document) ([]byte, error) {
		dst, exact, err := appendDocument(out.bytes, document)
		if !exact {
			out.header(HeaderRaw, document)
		}
		return out.keep(dst), err
	}
}
