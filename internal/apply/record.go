package apply

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/apply/canonical"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/extjson"
	"tailrace/internal/format"
	"tailrace/internal/format/rawbson"
)

// A record is one change, from a topic in the event or the document format.
type record struct {
	recordID
	sent       time.Time
	key        []byte
	op         change.Op
	namespace  change.Namespace
	position   change.Position
	body       []byte // the value or, where that is not exact, its BSON
	reference  bool
	deadLetter bool
	warning    []byte // the value of format.HeaderApply

	// What decode finds in the body.
	id           bsoncore.Value
	document     bsoncore.Document // the whole of it, or else
	delta        bsoncore.Document
	shardKey     bsoncore.Document // the documentKey, if it has more than _id
	lookupFailed bool              // a lookup found no document, so an earlier one may have been ahead of the delta
	folds        bool              // it is in the document format
	renamedTo    bool              // a rename gave the collection this name

	collection *collection
}

// A decoder keeps its buffers from record to record.
type decoder struct {
	scratch   []byte
	header    string
	namespace change.Namespace // of header
}

const useTypedEncoding = "publish the collection with TAILRACE_FORMAT=event or document, TAILRACE_ENCODING=bson or canonical, and TAILRACE_KEY=id"

var errForeign = errors.New("the record was not written by Tailrace in the event or the document format")

// label reads the headers, which is enough to tell a replay.
func (d *decoder) label(r *record, from *broker.Record) error {
	r.offset = from.Offset
	r.sent = from.Time
	r.key = from.Key
	r.body = from.Value
	var position []byte
	for _, header := range from.Headers {
		switch header.Key {
		case format.HeaderOp:
			r.op = change.Op(header.Value)
		case format.HeaderPosition:
			position = header.Value
		case format.HeaderRaw:
			r.body = header.Value
		case format.HeaderOversize:
			r.reference = true
		case format.HeaderReason:
			r.deadLetter = true
		case format.HeaderApply:
			r.warning = header.Value
		case format.HeaderNamespace:
			if d.header != string(header.Value) {
				d.header = string(header.Value)
				_ = d.namespace.UnmarshalText(header.Value)
			}
			r.namespace = d.namespace
		}
	}
	known := r.op.OnDocument() || r.op == change.Drop || r.op == change.Rename
	if !known || r.namespace.Database == "" || r.namespace.Collection == "" || r.position.UnmarshalText(position) != nil {
		return r.parkError(badRecord, errForeign, useTypedEncoding)
	}
	return nil
}

// checkWarning refuses a record that the bridge has published under a setting which loses changes or their order.
func (r *record) checkWarning(audited bool) error {
	warning := string(r.warning)
	r.warning = nil
	switch {
	case warning == "", warning == format.OnlyDeadLetters && audited:
		return nil
	case warning == format.OnlyDeadLetters:
		return r.parkError(badRecord, errors.New("the bridge has a TAILRACE_DEAD_LETTER_TOPIC, and only its audit topic says which changes are missing"),
			"set TAILRACE_APPLY_AUDIT_TOPIC to that topic")
	}
	return r.parkError(badRecord, fmt.Errorf("the bridge published it with %.300s, under which changes cannot be applied", warning), "change that there")
}

// decode reads the body of a labelled record.
func (d *decoder) decode(r *record) error {
	if r.reference {
		return r.parkError(badRecord, errors.New("the record is a reference to a value that was too large for the topic"), "raise the topic's max.message.bytes")
	}
	err := d.parse(r)
	r.body = nil
	if err != nil {
		return r.parkError(badRecord, err, useTypedEncoding)
	}
	return nil
}

func (d *decoder) parse(r *record) error {
	if r.body == nil {
		return r.tombstone()
	}
	value, err := d.bson(r.body)
	if err != nil {
		return err
	}
	// An event's _id is its token, which no key holds.
	if id := value.Lookup("_id"); id.Type != 0 && r.op.OnDocument() && r.op != change.Delete && d.isKey(r.key, id) {
		r.id = id
		r.document = value
		r.folds = true
		return nil
	}
	var event change.Event
	if err := event.Parse(value); err != nil || event.Op != r.op {
		return errors.New("the value is neither a change event nor the document that the key names")
	}
	if !r.op.OnDocument() {
		r.renamedTo = r.op == change.Rename && event.To() == r.namespace
		return nil
	}
	return d.event(r, &event)
}

func (d *decoder) event(r *record, event *change.Event) error {
	r.id = event.ID()
	if r.id.Type == 0 {
		return errors.New("the event has no documentKey")
	}
	if event.Sharded() {
		r.shardKey = event.Key
		if bytes.Equal(r.key, format.AppendIdentity(nil, rawbson.Document(event.Key))) {
			return errors.New("its key holds the shard key, so a document's changes are spread over partitions and have no order")
		}
	}
	if bytes.HasPrefix(r.key, []byte(format.KeyStart)) && !d.isKey(r.key, r.id) {
		return fmt.Errorf("its documentKey is not its key: %w", canonical.ErrLostTypes)
	}
	switch {
	case r.op == change.Delete:
	case event.Document.Lookup("_id").Type != 0:
		r.document = event.Document
	case r.op == change.Update && event.Delta != nil:
		r.delta = event.Delta
		r.lookupFailed = event.Raw.Lookup("fullDocument").Type == bsoncore.TypeNull
	default:
		return errors.New("the event has neither a whole document nor a delta")
	}
	return nil
}

func (r *record) tombstone() error {
	key, err := canonical.AppendKey(nil, r.key)
	if err != nil || r.op != change.Delete || len(change.FieldNames(key)) != 1 || !bytes.HasPrefix(r.key, []byte(format.KeyStart)) {
		return errors.New("the record has no value, and its key is not an _id")
	}
	r.id = bsoncore.Document(key).Lookup("_id")
	r.folds = true
	return nil
}

func (d *decoder) isKey(key []byte, id bsoncore.Value) bool {
	d.scratch = format.AppendKey(d.scratch[:0], id)
	return bytes.Equal(d.scratch, key)
}

// bson returns a well-formed document.
func (d *decoder) bson(body []byte) (document bsoncore.Document, err error) {
	if len(body) < 5 || int(binary.LittleEndian.Uint32(body)) != len(body) || body[len(body)-1] != 0 {
		return canonical.AppendDocument(make([]byte, 0, len(body)), body)
	}
	// The walker checks every level, which the driver's Validate does not.
	d.scratch, _, err = extjson.Canonical.AppendDocument(d.scratch[:0], body)
	return body, err
}

func (r *record) size() int { return len(r.key) + len(r.document) + len(r.delta) }
