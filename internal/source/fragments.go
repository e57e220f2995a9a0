package source

import (
	"errors"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// fragments joins the parts of events that the server had to split.
type fragments struct {
	fields []byte // of the parts so far, under the whole event's token
	seen   int64  // how many parts that is
}

var errFragmentOrder = errors.New("the parts of a split event came out of order")

// add returns the whole event that ends with this part, or nil if more must come.
func (f *fragments) add(part bsoncore.Document) (bsoncore.Document, error) {
	number, split := part.Lookup("splitEvent", "fragment").AsInt64OK()
	if !split && f.seen == 0 {
		return part, nil
	}
	if f.seen++; number != f.seen {
		return nil, errFragmentOrder
	}
	if number == 1 {
		f.fields = appendToken(nil, unsplit(tokenOf(part)))
	}
	f.fields = appendFieldsWithout(f.fields, part, "_id", "splitEvent")
	if total, _ := part.Lookup("splitEvent", "of").AsInt64OK(); number < total {
		return nil, nil
	}
	whole := bsoncore.BuildDocument(nil, f.fields)
	*f = fragments{}
	return whole, nil
}

// appendToken appends an event's _id field.
func appendToken(fields []byte, token change.Position) []byte {
	return bsoncore.AppendDocumentElement(fields, "_id", bsoncore.NewDocumentBuilder().AppendString("_data", string(token)).Build())
}

// splitChangesTokens reports whether a cursor's tokens are of another version than those of one without the split stage.
func (r Reader) splitChangesTokens(split bool) bool { return split && r.Server.Major == 6 }

// unsplit turns a first part's token into the event's own, which stays the same
// however the event is split on a replay. The part's number, zero (29), stands
// just before the byte that ends a token (04).
func unsplit(first change.Position) change.Position {
	return change.Position(strings.TrimSuffix(string(first), "2904") + "04")
}
