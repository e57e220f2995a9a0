package format

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// Collection is what an Encoder knows about its collection.
type Collection struct {
	Connector string
	Namespace change.Namespace
	Topic     string
	Options   bson.Raw // as listCollections gives them, or nil
	ShardKey  []string // if known
	IDType    string   // the stored result of Encoder.IDType
}

// ErrUnavailable marks an error of New that may pass by itself.
var ErrUnavailable = errors.New("the schema registry is unavailable")

// Encoder makes one collection's records. One goroutine uses it at a time.
type Encoder struct {
	namespace []byte
	keys      keys
	values    encoding
	layout    layout
}

// layout is a format: it emits the records of one event.
type layout func(out *Output, event *change.Event) error

// encoding turns a document into a record's value, and may add headers.
type encoding func(out *Output, document bsoncore.Document) ([]byte, error)

// New returns an Encoder for validated settings.
func New(ctx context.Context, s Settings, c Collection) (*Encoder, error) {
	e := &Encoder{
		namespace: []byte(c.Namespace.String()),
		keys:      keys{kind: s.Key, idType: c.IDType},
		values:    s.Encoding.encoding(),
	}
	switch s.Format {
	case Document:
		e.layout = e.document
	case KeyOnly:
		e.layout = e.keyOnly
	default:
		e.layout = e.event
	}
	return e, nil
}

// Encode returns the records of a document event, a snapshot row, a drop or a
// rename. An error names the field and the remedy, and holds no field's value.
func (e *Encoder) Encode(out *Output, event *change.Event) ([]Record, error) {
	out.reset()
	if event.Op.OnDocument() && event.Key == nil {
		return nil, errors.New("the event has no documentKey: let TAILRACE_PIPELINE keep it")
	}
	if err := e.layout(out, event); err != nil {
		return nil, err
	}
	return out.records, nil
}

// Reference returns the event's records with a summary in place of each value.
func (e *Encoder) Reference(out *Output, event *change.Event) ([]Record, error) {
	records, err := e.Encode(out, event)
	if err != nil {
		return nil, err
	}
	for i := range records {
		record := &records[i]
		if record.Value == nil {
			continue
		}
		kept := slices.DeleteFunc(slices.Clone(record.Headers), func(h Header) bool { return h.Key == HeaderRaw })
		record.Headers = append(kept, Header{HeaderOversize, strconv.AppendInt(nil, int64(len(record.Value)), 10)})
		if record.Value, err = e.values(out, summary(out, event, "ns", "documentKey")); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Tombstone removes a dead key that was found in the topic.
func (e *Encoder) Tombstone(out *Output, key, position []byte) Record {
	out.reset()
	out.ownHeaders(change.Delete, e.namespace, position)
	return Record{Key: key, Headers: out.headers}
}

// IDType is the type of _id that KEY=plain has seen, or "".
func (e *Encoder) IDType() string { return e.keys.idType }
