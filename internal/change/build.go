package change

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// AppendRow appends the event that stands for a document of a snapshot.
func AppendRow(dst []byte, op Op, namespace Namespace, key, document bsoncore.Document) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	dst = bsoncore.AppendStringElement(dst, "operationType", string(op))
	nested, dst := bsoncore.AppendDocumentElementStart(dst, "ns")
	dst = bsoncore.AppendStringElement(dst, "db", namespace.Database)
	dst = bsoncore.AppendStringElement(dst, "coll", namespace.Collection)
	dst = end(dst, nested)
	dst = bsoncore.AppendDocumentElement(dst, "documentKey", key)
	dst = bsoncore.AppendDocumentElement(dst, "fullDocument", document)
	return end(dst, start)
}

// AppendWithDocument appends event with document, or null for nil, as its
// fullDocument, in the place where the server's own lookup puts it.
func AppendWithDocument(dst []byte, event, document bsoncore.Document) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	for fields := []byte(event[4 : len(event)-1]); len(fields) > 0; {
		name, _, rest, _ := NextField(fields)
		switch {
		case string(name) == "ns" && document == nil:
			dst = bsoncore.AppendNullElement(dst, "fullDocument")
		case string(name) == "ns":
			dst = bsoncore.AppendDocumentElement(dst, "fullDocument", document)
		}
		if string(name) != "fullDocument" {
			dst = append(dst, fields[:len(fields)-len(rest)]...)
		}
		fields = rest
	}
	return end(dst, start)
}

func end(dst []byte, start int32) []byte {
	dst = append(dst, 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}

// FieldNames returns the names of a document's fields.
func FieldNames(document bsoncore.Document) (names []string) {
	fields, _ := document.Elements()
	for _, field := range fields {
		names = append(names, field.Key())
	}
	return names
}

// AppendKey appends the documentKey that the server gives a document: the
// fields of the shard key that it has, under their dotted names, and _id.
func AppendKey(dst []byte, document bsoncore.Document, shardKey []string) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	for _, path := range shardKey {
		if value, err := document.LookupErr(strings.Split(path, ".")...); err == nil {
			dst = bsoncore.AppendValueElement(dst, path, value)
		}
	}
	if !slices.Contains(shardKey, "_id") {
		dst = bsoncore.AppendValueElement(dst, "_id", Field(document, "_id"))
	}
	return end(dst, start)
}
