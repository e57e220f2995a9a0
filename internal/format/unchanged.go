package format

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// ChangesNothing reports whether a write is known to leave the published fields as
// they were: an update by its delta, and a replacement by its pre-image.
func (e *Encoder) ChangesNothing(out *Output, event *change.Event) bool {
	out.reset()
	switch {
	case event.Op == change.Update && event.Delta != nil:
		// The documents need not be filtered for this, and a looked-up one can be newer than the update.
		start, dst := bsoncore.AppendDocumentStart(out.bytes)
		raw := out.keep(rawbson.End(bsoncore.AppendDocumentElement(dst, "updateDescription", event.Delta), start))
		out.event = change.Event{Raw: raw, Op: event.Op, Delta: event.Delta}
		published, err := e.hide(out, &out.event)
		return err == nil && isEmpty(published.Delta) // Encode meets the error again
	case event.Op == change.Replace && event.Before != nil:
		published, err := e.hide(out, event)
		return err == nil && bytes.Equal(published.Before, published.Document)
	}
	return false
}

func isEmpty(delta bsoncore.Document) bool {
	for range change.ChangedPaths(delta) {
		return false
	}
	return true
}
