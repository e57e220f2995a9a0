package format

import (
	"strconv"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/format/transform"
)

// The headers that only dead letters have.
const (
	HeaderReason = "tailrace.reason" // the kind of error, as for a parked collection
	HeaderCause  = "tailrace.cause"  // the error's text
)

// longestCause keeps a dead letter without its documents small enough for any topic.
const longestCause = 2000

// Failure is why an event is a dead letter, and the id of the transaction that lacks it, if any.
type Failure struct {
	Reason, Cause, Transaction string
	Transforms                 transform.Chain // that its record would have gone through
}

// DeadLetter returns the record for a document event that cannot be published: the
// event as BSON, without what is hidden. An event that cannot be masked has none.
// Unless whole is set, the value only names the document, as a reference does.
func (e *Encoder) DeadLetter(out *Output, event *change.Event, why Failure, whole bool) (_ Record, err error) {
	out.reset()
	event, err = e.hide(out, event)
	if err != nil {
		return Record{}, err
	}
	record := Record{Key: AppendIdentity(nil, event.ID()), Value: event.Raw, Place: First}
	out.ownHeaders(event.Op, e.namespace, []byte(change.Position(event.Position).Storable()))
	out.header(HeaderReason, []byte(why.Reason))
	out.header(HeaderCause, []byte(strings.ToValidUTF8(why.Cause[:min(len(why.Cause), longestCause)], "")))
	if why.Transaction != "" {
		out.header(HeaderTransaction, []byte(why.Transaction))
	}
	switch written, _ := event.Raw.Lookup("operationType").StringValueOK(); {
	case !whole:
		out.header(HeaderOversize, strconv.AppendInt(nil, int64(len(event.Raw)), 10))
		record.Value = summary(out, event, "ns", "documentKey")
	case why.Transforms.Hides(): // they work on a record, and cannot be applied to the event
		record.Value = summary(out, event, "ns", "documentKey")
	case event.Op == change.Delete && written != string(change.Delete): // it stands for a write whose document is not to be shown
		record.Value = summary(out, event, "ns", "documentKey")
	}
	record.Headers = out.headers
	return record, nil
}
