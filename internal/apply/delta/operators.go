package delta

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// AppendOperators appends the $set and $unset that have the server do what Apply
// does, which spares reading the document. That holds for ordinary top-level
// names that are listed in the order in which $set adds fields.
func AppendOperators(dst []byte, delta bsoncore.Document) (_ []byte, ok bool) {
	updated, ok := delta.Lookup("updatedFields").DocumentOK()
	if !ok || len(rawbson.Contents(delta.Lookup("truncatedArrays"))) > emptySize {
		return dst, false
	}
	var previous []byte
	for name, value := range rawbson.Fields(updated) {
		if !ordinary(name) || bytes.Compare(previous, name) >= 0 || value.Type == bsoncore.TypeTimestamp {
			return dst, false
		}
		previous = name
	}
	start, out := bsoncore.AppendDocumentStart(dst)
	out = bsoncore.AppendDocumentElement(out, "$set", updated)
	if removed := rawbson.Contents(delta.Lookup("removedFields")); len(removed) > emptySize {
		var unset int32
		unset, out = bsoncore.AppendDocumentElementStart(out, "$unset")
		for _, item := range rawbson.Fields(removed) {
			name, _ := rawbson.Text(item)
			if !ordinary(name) {
				return dst, false
			}
			out = rawbson.AppendName(out, bsoncore.TypeNull, name)
		}
		out = rawbson.End(out, unset)
	}
	return rawbson.End(out, start), true
}

const emptySize = 5 // of a document or an array

func ordinary(name []byte) bool {
	return len(name) > 0 && name[0] > '9' && !bytes.ContainsAny(name, ".\x00") && string(name) != "_id"
}
