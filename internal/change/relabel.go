package change

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// AppendRelabelled appends an event as one of another operation, without some fields.
func AppendRelabelled(dst []byte, event bsoncore.Document, op Op, without ...string) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	for fields := []byte(event[4 : len(event)-1]); len(fields) > 0; {
		name, _, rest, _ := NextField(fields)
		switch {
		case string(name) == "operationType":
			dst = bsoncore.AppendStringElement(dst, "operationType", string(op))
		case !slices.Contains(without, string(name)):
			dst = append(dst, fields[:len(fields)-len(rest)]...)
		}
		fields = rest
	}
	return end(dst, start)
}
