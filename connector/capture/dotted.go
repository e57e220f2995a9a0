package capture

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/rawbson"
)

// Before 6.1, MongoDB writes a field named "a.b" into a delta just as it writes the b
// of a. In a topic that apply can read, an update with such a path therefore gets its
// document if that has a name with a dot. A pipeline would not see the document, so none may be set.

// mayHideDottedName reports whether an update's document must be looked at for that.
func (c *collection) mayHideDottedName(event *change.Event) bool {
	p := c.Profile
	return event.Op == change.Update && event.Document == nil && p.FullDocument == plan.DocumentOff && p.Pipeline == "" &&
		change.IsVersion1(event.Position) && p.Format.Format == format.Event && p.Appliable() && hasDottedPath(event.Delta)
}

func hasDottedPath(delta bsoncore.Document) bool {
	for path := range rawbson.Fields(rawbson.Contents(delta.Lookup("updatedFields"))) {
		if hasDot(path) {
			return true
		}
	}
	for _, item := range rawbson.Fields(rawbson.Contents(delta.Lookup("removedFields"))) {
		if path, _ := rawbson.Text(item); hasDot(path) {
			return true
		}
	}
	return false
}

func hasDottedName(container []byte) bool {
	for name, value := range rawbson.Fields(container) {
		if hasDot(name) || hasDottedName(rawbson.Contents(value)) {
			return true
		}
	}
	return false
}

func hasDot(text []byte) bool { return bytes.IndexByte(text, '.') >= 0 }
