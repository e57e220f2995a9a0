package format

import (
	"bytes"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// ErrNoPreImage is a write that may have taken its document from a topic or a key, and does not say from which.
var ErrNoPreImage = errors.New("the event has no pre-image")

// address is where a document's records go, and the image that their headers come from.
type address struct {
	topic string // "" for the collection's own
	key   []byte
	from  image
}

func (a address) equal(other address) bool {
	return a.topic == other.topic && bytes.Equal(a.key, other.key)
}

// addressOf returns where an image of an event's document belongs.
func (e *Encoder) addressOf(out *Output, event *change.Event, from image) (to address, err error) {
	to.from = from
	if e.route != nil {
		to.topic, err = e.route.topic(out, event, from)
		if err != nil {
			return to, err
		}
	}
	to.key, err = e.keys.of(out, event, from)
	return to, err
}

// records is the layout of Tailrace's own formats but for outbox. A document whose
// address has changed is deleted from the old one, and inserted whole at the new.
func (e *Encoder) records(out *Output, event *change.Event) error {
	if !event.Op.OnDocument() {
		return e.record(out, event, address{key: e.keys.ofCollection(out, e.namespace)})
	}
	before, after := image{event.Before, event.Key}, image{event.Document, event.Key}
	if event.Op == change.Delete {
		after = before
	}
	switch {
	case len(e.placing) == 0 || event.Op == change.Insert || event.Op == change.Snapshot:
		return e.recordAt(out, event, after)
	case event.Op == change.Delete:
		return e.deleted(out, event, before)
	case event.Document == nil:
		return e.changedAndGone(out, event, before)
	default:
		return e.changed(out, event, before, after)
	}
}

func (e *Encoder) recordAt(out *Output, event *change.Event, from image) error {
	to, err := e.addressOf(out, event, from)
	if err != nil || e.skips(event.Op) {
		return err
	}
	return e.record(out, e.asked(out, event), to)
}

// earlier returns where a document was. It was nowhere if it gave no address.
func (e *Encoder) earlier(out *Output, event *change.Event, before image) (was address, found bool, err error) {
	if before.document == nil && slices.ContainsFunc(e.placing, func(f field) bool { return f.in(before).Type == 0 }) {
		return was, false, ErrNoPreImage
	}
	was, err = e.addressOf(out, event, before)
	return was, err == nil, nil
}

func (e *Encoder) deleted(out *Output, event *change.Event, before image) error {
	was, found, err := e.earlier(out, event, before)
	if !found {
		return err
	}
	return e.record(out, e.asked(out, event), was)
}

// changed deals with an update or a replace that has its document.
func (e *Encoder) changed(out *Output, event *change.Event, before, after image) error {
	to, err := e.addressOf(out, event, after)
	if err != nil {
		return err
	}
	was, found, err := e.earlier(out, event, before)
	stays := found && was.equal(to)
	if err != nil {
		isRow := event.Raw.Lookup("_id").Type == 0 // a document that is published again as it is now
		stays = isRow || event.Op == change.Replace && e.skips(change.Delete) || !e.mayMove(event)
		if !stays && !e.skips(change.Delete) {
			return err
		}
	}
	switch {
	case stays && e.skips(event.Op):
		return nil
	case stays:
		return e.record(out, e.asked(out, event), to)
	case found:
		if err := e.leave(out, event, was); err != nil {
			return err
		}
	}
	if e.skips(event.Op) && e.skips(change.Insert) {
		return nil
	}
	inserted := e.rewritten(out, event, change.Insert, "fullDocumentBeforeChange", "updateDescription")
	if len(out.records) > 0 { // the two can share a partition, in which positions must rise
		inserted.Position = out.keep(append(append(out.bytes, event.Position...), "00"...))
	}
	return e.record(out, inserted, to)
}

// changedAndGone deals with an update whose document was deleted before it could be looked up.
func (e *Encoder) changedAndGone(out *Output, event *change.Event, before image) error {
	was, found, err := e.earlier(out, event, before)
	switch {
	case err != nil && !e.skips(change.Delete):
		return err
	case !found:
		return nil
	case e.mayMove(event): // the delete that follows goes to another address
		return e.leave(out, event, was)
	case e.skips(event.Op):
		return nil
	}
	return e.record(out, e.asked(out, event), was)
}

func (e *Encoder) mayMove(event *change.Event) bool {
	return slices.ContainsFunc(e.placing, func(f field) bool { return f.path[0] != "_id" && f.changedBy(event.Delta) })
}

// leave deletes a document from where it was.
func (e *Encoder) leave(out *Output, event *change.Event, was address) error {
	if e.skips(change.Delete) {
		return nil
	}
	if err := e.record(out, e.asked(out, e.rewritten(out, event, change.Delete, "fullDocument", "updateDescription")), was); err != nil {
		return err
	}
	out.records[len(out.records)-1].Leaves = true
	return nil
}

// Leave returns the delete from the topic and key that a write's document had
// before, for a write that is not published and left the document with another or none.
// Of Debezium's delete and tombstone it returns the one that passes the transforms, as Connect publishes it.
func (e *Encoder) Leave(out *Output, event *change.Event) (_ []Record, err error) {
	if event.Op == change.Delete {
		if _, err := e.Encode(out, event); errors.As(err, new(partlyFailed)) {
			return out.records, nil
		}
	}
	out.reset()
	if len(e.placing) == 0 || event.Op != change.Update && event.Op != change.Replace {
		return nil, nil
	}
	event, err = e.hide(out, event)
	if err != nil {
		return nil, err
	}
	if err := e.versions.prepare(out, event); err != nil {
		return nil, err
	}
	to, unplaced := e.addressOf(out, event, image{event.Document, event.Key})
	if was, found, _ := e.earlier(out, event, image{event.Before, event.Key}); found && (unplaced != nil || !was.equal(to)) {
		err = e.leave(out, event, was)
	}
	return out.records, err
}

// asked returns an event without the images that were fetched only for their fields.
func (e *Encoder) asked(out *Output, event *change.Event) *change.Event {
	if e.unasked.Document && event.Op == change.Update {
		event = e.rewritten(out, event, event.Op, "fullDocument")
	}
	if e.unasked.Before && event.Op != change.Insert && event.Op != change.Snapshot {
		event = e.rewritten(out, event, event.Op, "fullDocumentBeforeChange")
	}
	return event
}

// rewritten returns an event as another operation, and without some fields of its BSON.
// It is valid until the next call.
func (e *Encoder) rewritten(out *Output, event *change.Event, op change.Op, without ...string) *change.Event {
	out.rewritten = *event
	out.rewritten.Op = op
	if op == change.Insert && event.Sharded() { // the event has the shard key as it was
		out.rewritten.Key = out.keep(change.AppendKey(out.bytes, event.Document, change.FieldNames(event.Key)))
	}
	if !e.showsEvents {
		return &out.rewritten
	}
	start, dst := bsoncore.AppendDocumentStart(out.bytes)
	for name, value := range rawbson.Fields(event.Raw) {
		switch {
		case string(name) == "operationType":
			dst = bsoncore.AppendStringElement(dst, "operationType", string(op))
		case string(name) == "documentKey":
			dst = bsoncore.AppendDocumentElement(dst, "documentKey", out.rewritten.Key)
		case !slices.ContainsFunc(without, func(other string) bool { return other == string(name) }):
			dst = rawbson.AppendField(dst, name, value)
		}
	}
	out.rewritten.Raw = out.keep(rawbson.End(dst, start))
	return &out.rewritten
}
