package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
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
		return asJSON(dialect)
	}
	return func(_ *Output, document bsoncore.Document) ([]byte, error) { return document, nil }
}

// asJSON takes the work of another core where there is any.
func asJSON(dialect *extjson.Dialect) encoding {
	convert := exactly(dialect.AppendDocument)
	return func(out *Output, document bsoncore.Document) ([]byte, error) {
		if json, exact, found := out.Ahead.Converted(dialect, document); found && exact {
			return json, nil
		}
		return convert(out, document)
	}
}

// jsonSource is the part of an event that becomes its record's JSON value just as it is, if one does.
type jsonSource struct {
	dialect *extjson.Dialect // nil if none does
	ofEvent bool             // the whole event, and not its document
}

func (s Settings) jsonSource() jsonSource {
	isJSON := s.Encoding == Relaxed || s.Encoding == Canonical || s.Encoding == Plain
	if !isJSON || s.Format != Event && s.Format != CloudEvents && s.Format != Document {
		return jsonSource{}
	}
	return jsonSource{s.Encoding.dialect(), s.Format != Document}
}

// JSONSource returns the document that Encode is likely to turn into JSON for an event, and the dialect, or nil.
func (e *Encoder) JSONSource(event *change.Event) (*extjson.Dialect, bsoncore.Document) {
	switch {
	case e.filter != nil || e.inclusion != nil || e.skips(event.Op):
		return nil, nil
	case e.json.ofEvent:
		return e.json.dialect, event.Raw
	}
	return e.json.dialect, event.Document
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
