package format

import (
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/setting"
)

// field is a value that a record takes from its document, for its topic, its key
// or a header. It is read after the field rules, and so never shows what they hide.
type field struct {
	dotted   string
	path     []string
	variable string // the setting that names it
}

func newField(dotted, variable string) field {
	dotted = strings.TrimSpace(dotted)
	return field{dotted, strings.Split(dotted, "."), variable}
}

func (f field) malformed() bool {
	return slices.Contains(f.path, "") || strings.ContainsAny(f.dotted, "\"';[]{}=") || strings.HasPrefix(f.dotted, "$")
}

// image is where fields are read: a document or, where an event has none, its documentKey.
type image struct{ document, key bsoncore.Document }

// in returns the field's value, which has no type if it is missing.
func (f field) in(from image) bsoncore.Value {
	if from.document != nil {
		return from.document.Lookup(f.path...)
	}
	for name, value := range rawbson.Fields(from.key) { // a shard key's fields have dotted names
		switch {
		case string(name) == f.dotted:
			return value
		case isInside(f.dotted, name) && value.Type == bsoncore.TypeEmbeddedDocument:
			return bsoncore.Document(value.Data).Lookup(f.path[1+strings.Count(f.dotted[:len(name)], "."):]...)
		}
	}
	return bsoncore.Value{}
}

// isInside reports whether a dotted path lies inside another.
func isInside[Inner, Outer string | []byte](path Inner, parent Outer) bool {
	return len(path) > len(parent) && path[len(parent)] == '.' && string(path[:len(parent)]) == string(parent)
}

// isInKey reports whether the documentKey of a collection with some shard key holds the field.
func (f field) isInKey(shardKey []string) bool {
	return f.path[0] == "_id" || slices.ContainsFunc(shardKey, func(name string) bool { return name == f.dotted || isInside(f.dotted, name) })
}

// changedBy reports whether an updateDescription may have changed the field.
func (f field) changedBy(delta bsoncore.Document) bool {
	touches := func(path []byte) bool {
		return string(path) == f.dotted || isInside(f.dotted, path) || isInside(path, f.dotted)
	}
	updated, listed := delta.Lookup("updatedFields").DocumentOK()
	for path := range rawbson.Fields(updated) {
		if touches(path) {
			return true
		}
	}
	for _, list := range [...]string{"removedFields", "truncatedArrays"} {
		for _, item := range rawbson.Fields(rawbson.Contents(delta.Lookup(list))) {
			if truncated, ok := item.DocumentOK(); ok {
				item = truncated.Lookup("field")
			}
			if path, _ := rawbson.Text(item); touches(path) {
				return true
			}
		}
	}
	return !listed
}

// FieldError is a document whose field gives no topic or no key. It holds no value but the _id.
type FieldError struct {
	id    []byte
	field field
	fault string
}

func (e *FieldError) Error() string {
	subject := "document"
	if strings.HasPrefix(e.field.variable, "OUTBOX_") {
		subject = "outbox document"
	}
	return fmt.Sprintf("%s %.200s cannot be routed: its field %q %s; change %s%s, or pass the document with `tailrace checkpoints skip`",
		subject, e.id, e.field.dotted, e.fault, setting.Prefix, e.field.variable)
}

func (f field) fault(event *change.Event, fault string) error {
	return &FieldError{AppendIdentity(nil, event.ID()), f, fault}
}

// fieldText is a key or header as applications expect it: bare where the value
// is a scalar, and JSON otherwise.
func fieldText(out *Output, value bsoncore.Value) []byte {
	if text, name := bareText(out, value); name != "" {
		return text
	}
	dst, _, _ := extjson.Plain.AppendValue(out.bytes, value)
	text := out.keep(dst)
	if len(text) > 1 && text[0] == '"' {
		return text[1 : len(text)-1]
	}
	return text
}

// fieldHeader is a header that a field fills.
type fieldHeader struct {
	field
	name string
}

type fieldHeaders []fieldHeader

// parseHeaders reads items of the form path, or path=header.
func parseHeaders(items setting.List, variable string) (headers fieldHeaders) {
	for _, item := range items {
		path, name, named := strings.Cut(item, "=")
		if !named {
			name = path
		}
		headers = append(headers, fieldHeader{newField(path, variable), strings.TrimSpace(name)})
	}
	return headers
}

func validateHeaders(items setting.List, variable string) error {
	for i, header := range parseHeaders(items, variable) {
		if header.name == "" || slices.Contains(header.path, "") || strings.HasPrefix(header.name, "tailrace.") {
			return setting.Invalid(variable, fmt.Errorf("%q is not a field or field=header, with a header outside tailrace.*", items[i]))
		}
	}
	return nil
}

// add adds the headers whose fields are there, and are not null.
func (h fieldHeaders) add(out *Output, from image, text func(*Output, bsoncore.Value) []byte) {
	for _, header := range h {
		if value := header.in(from); !rawbson.IsAbsent(value) {
			out.header(header.name, text(out, value))
		}
	}
}
