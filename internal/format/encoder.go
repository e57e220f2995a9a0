package format

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/format/fields"
)

// Collection is what an Encoder knows about its collection.
type Collection struct {
	Connector string
	Namespace change.Namespace
	Topic     string
	Options   bson.Raw        // as listCollections gives them, or nil
	ShardKey  []string        // if known
	IDType    string          // the stored result of Encoder.IDType
	Withheld  []string        // paths that no record may have
	Schema    json.RawMessage // the Stored of its latest Version, if it has one
	DryRun    bool            // accept each Version at once, for commands that store nothing
}

// WithheldError is an event that has one of a Collection's withheld paths.
type WithheldError struct{ Path string }

func (e *WithheldError) Error() string {
	return "it has " + fields.Describe(e.Path) + ", which it may not publish"
}

// Encoder makes one collection's records. One goroutine uses it at a time.
type Encoder struct {
	settings    Settings
	collection  Collection
	versions    *versions // nil unless values or keys are typed
	namespace   []byte
	skip        Operations
	filter      *fields.Filter // nil when no field is hidden or renamed
	inclusion   *fields.Filter // nil without an include list
	projections []*fields.Filter
	withheld    *fields.Detector // nil when no path is
	keys        keys
	values      encoding
	summaries   encoding // of references
	json        jsonSource
	layout      layout

	// These serve the formats whose layout is records.
	record      func(out *Output, event *change.Event, to address) error
	route       *route  // nil when records go to the collection's own topic
	placing     []field // those that the topic and the key come from
	headers     fieldHeaders
	applyHeader []byte
	unasked     Images
	showsEvents bool // a value is the whole event
}

// layout is a format: it emits the records of one event.
type layout func(out *Output, event *change.Event) error

// New returns an Encoder for validated settings.
func New(s Settings, c Collection) (*Encoder, error) {
	filter, err := newFilter(s.Fields, c.ShardKey)
	if err != nil {
		return nil, err
	}
	inclusion, err := s.Fields.Inclusion(c.ShardKey)
	if err != nil {
		return nil, err
	}
	e := &Encoder{
		settings:    s,
		collection:  c,
		inclusion:   inclusion,
		namespace:   []byte(c.Namespace.String()),
		skip:        s.Skip,
		filter:      filter,
		withheld:    fields.NewDetector(c.Withheld),
		keys:        newKeys(s, c),
		placing:     s.placing(),
		headers:     parseHeaders(s.Headers, "HEADERS"),
		applyHeader: []byte(s.ApplyHeader),
		unasked:     s.Unasked,
		values:      s.Encoding.schemaless(),
		json:        s.jsonSource(),
	}
	if s.Route != "" {
		e.route = documentRoute(routedTopic(s.Route, c.Connector, c.Namespace))
	}
	if !s.Format.imitates() {
		e.projections = s.Projection.Filters()
	}
	e.summaries = e.values
	e.layout = e.newLayout(s, c)
	if err := e.useSchemas(s, c); err != nil {
		return nil, err
	}
	return e, nil
}

func newFilter(s fields.Settings, shardKey []string) (*fields.Filter, error) {
	filter, err := fields.New(s)
	for _, name := range shardKey {
		if filter != nil && err == nil {
			err = filter.CheckKeyField([]byte(name))
		}
	}
	return filter, err
}

func (e *Encoder) newLayout(s Settings, c Collection) layout {
	switch s.Format {
	case Document:
		e.record = e.document
	case KeyOnly:
		e.record = e.keyOnly
	case CloudEvents:
		e.record = e.newCloudEvents(s, c)
		e.showsEvents = true
	case Outbox:
		return e.newOutbox(s)
	case Debezium:
		return newDebezium(s, c)
	case MongoKafka:
		return newMongoKafka(s, c)
	default:
		e.record = e.event
		e.showsEvents = true
	}
	return e.records
}

func (e *Encoder) skips(op change.Op) bool { return slices.Contains(e.skip, op) }

// Encode returns the records of a document event, a snapshot row, a drop or a
// rename. An error names the field and the remedy, and holds no field's value.
func (e *Encoder) Encode(out *Output, event *change.Event) (_ []Record, err error) {
	out.reset()
	// A write that is skipped may still take its document to another topic or key.
	if mayMove := len(e.placing) > 0 && (event.Op == change.Update || event.Op == change.Replace); e.skips(event.Op) && !mayMove {
		return nil, nil
	}
	if event.Op.OnDocument() && event.ID().Type == 0 {
		return nil, errors.New("the event has no documentKey._id: let TAILRACE_PIPELINE keep it")
	}
	event, err = e.hide(out, event)
	if err != nil {
		return nil, err
	}
	if err := e.versions.prepare(out, event); err != nil {
		return nil, err
	}
	if err := e.layout(out, event); err != nil {
		return nil, err
	}
	if e.settings.Positions {
		addPositions(out.records, event)
	}
	return out.records, nil
}

// hide returns the event without what the pipeline and the field rules hide.
func (e *Encoder) hide(out *Output, event *change.Event) (_ *change.Event, err error) {
	if event.Delta != nil || event.Before != nil {
		for _, projection := range e.projections {
			event, err = filtered(out, projection, event)
			if err != nil {
				return nil, err
			}
		}
	}
	if e.inclusion != nil {
		event, err = filtered(out, e.inclusion, event)
		if err != nil {
			return nil, err
		}
	}
	if e.withheld != nil {
		if path := e.withheld.Find(event); path != "" {
			return nil, &WithheldError{path}
		}
	}
	if e.filter == nil {
		return event, nil
	}
	return filtered(out, e.filter, event)
}

func filtered(out *Output, filter *fields.Filter, event *change.Event) (*change.Event, error) {
	dst, err := filter.Apply(out.bytes, event)
	if err != nil {
		return nil, err
	}
	original := *event // which may be out.event
	err = out.event.Parse(out.keep(dst))
	out.event.Op = original.Op
	out.event.Position = original.Position
	out.event.Last = original.Last
	return &out.event, err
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
		record.Value, err = e.reference(out, event, record.Headers)
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// Tombstone removes a dead key that was found in the topic.
func (e *Encoder) Tombstone(out *Output, key, position []byte) Record {
	out.reset()
	out.ownHeaders(change.Delete, e.namespace, position)
	addTime(out, &change.Event{Position: position})
	return Record{Key: key, Value: e.deadRow(out, key), Headers: out.headers}
}

// OwnsKey reports whether a key in the collection's topic is not that of another collection which shares it.
func (e *Encoder) OwnsKey(key []byte) bool { return e.keys.owns(key) }

// IDType is the type that KEY=plain has seen, after the field's path if that is not _id, or "".
func (e *Encoder) IDType() string { return e.keys.stored }
