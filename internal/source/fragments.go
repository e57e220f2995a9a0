package source

import (
	"errors"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// fragments joins the parts of events that the server had to split.
type fragments struct {
	parts []bsoncore.Document // of one event, so far
}

var errFragmentOrder = errors.New("the parts of a split event came out of order")

// pending reports whether an event has begun and not ended.
func (f *fragments) pending() bool { return len(f.parts) > 0 }

// add returns the whole event that ends with this part, or nil if more must come.
func (f *fragments) add(part bsoncore.Document) (bsoncore.Document, error) {
	number, split := part.Lookup("splitEvent", "fragment").AsInt64OK()
	if !split && !f.pending() {
		return part, nil
	}
	f.parts = append(f.parts, part)
	if number != int64(len(f.parts)) {
		return nil, errFragmentOrder
	}
	if total, _ := part.Lookup("splitEvent", "of").AsInt64OK(); number < total {
		return nil, nil
	}
	// The event is tens of megabytes, so it is copied once, into room for all of it.
	start, whole := bsoncore.AppendDocumentStart(make([]byte, 0, SizeOf(f.parts)))
	whole = appendToken(whole, unsplit(tokenOf(f.parts[0])))
	for _, part := range f.parts {
		whole = appendFieldsWithout(whole, part, "_id", "splitEvent")
	}
	f.parts = nil
	return bsoncore.AppendDocumentEnd(whole, start)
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
