package typed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
)

// ErrNoColumn says that a document needs columns that its schema can get. Walker.Misfits has them.
var ErrNoColumn = errors.New("the document needs a new column")

// Row is what a record is made from.
type Row struct {
	Document bsoncore.Document
	Key      bsoncore.Document // has the values of key columns that Document lacks
	Metadata bsoncore.Document
	// Settled says that the schema has grown all it will for this row, so that the rest goes into JSON text.
	Settled bool
}

// Walker has the scratch space for one record at a time, of any Codec. The zero value works.
type Walker struct {
	// Seen, if set, is told for each column of each record whether it has a value.
	Seen func(f *schema.Field, hasValue bool)

	writer wire.Writer
	growth Growth
	row    Row

	slots   []bsoncore.Value // a stack of records' values, in the order of their columns
	deepest int              // the most slots that this record has used
	strays  []Misfit         // a stack of documents' fields that go into an extra column
	extras  []byte           // the documents made of those; it only grows during a record
	text    []byte           // of one value
	tried   []byte           // a value that was written to see whether it can be

	inexact       bool
	metadataStart int
	misfits       []Misfit
	mismatch      mismatch
}

// mismatch says why the last value failed. A union's failed tries cost no allocation.
type mismatch struct {
	path   [][]byte // innermost first
	found  bsoncore.Type
	wanted *node  // nil when fault says it all
	fault  string // what is wrong with the field
}

// keptBytes is the most that a buffer keeps after a large document has passed.
const keptBytes = 1 << 20

// Append appends a row's record. It is not exact when text in it was not, for which
// see extjson, or a field's name was repeated. An error holds no field's value.
func (w *Walker) Append(dst []byte, c *Codec, row Row) (out []byte, exact bool, err error) {
	w.writer = c.writer
	w.growth = c.growth
	w.row = row
	w.inexact = false
	w.metadataStart = none
	clear(w.misfits)
	w.misfits = w.misfits[:0]
	out, ok := w.record(dst, c.root, wire.Root, rawbson.Document(row.Document))
	w.release(len(row.Document))
	switch {
	case !ok:
		return dst, false, w.mismatch.error()
	case len(w.misfits) > 0:
		return dst, false, ErrNoColumn
	}
	return out, !w.inexact, nil
}

// release lets go of the document, which may be part of a cursor's batch.
func (w *Walker) release(size int) {
	clear(w.slots[:w.deepest])
	w.slots = w.slots[:0]
	w.deepest = 0
	w.row = Row{}
	w.extras = w.extras[:0]
	if kept := max(cap(w.text), cap(w.extras)); kept > keptBytes && size < kept/8 {
		w.text = nil
		w.extras = nil
		w.tried = nil
		w.strays = nil
	}
}

// Misfits returns the fields for which the last record gave ErrNoColumn. They are valid until the next.
func (w *Walker) Misfits() []Misfit { return w.misfits }

// MetadataStart returns where the last record's metadata columns begin in Append's result, or -1.
func (w *Walker) MetadataStart() int { return w.metadataStart }

func (m *mismatch) error() error {
	slices.Reverse(m.path)
	if m.wanted != nil {
		m.fault = fmt.Sprintf("holds a %s that the schema's %s cannot carry exactly", m.found, m.wanted.Kind)
	}
	return fmt.Errorf("the document does not fit the Avro schema: its field %.200q %s; change the schema, add the field to TAILRACE_FIELDS_EXCLUDE, "+
		"or pass the event with `tailrace checkpoints skip`", bytes.Join(m.path, []byte(".")), m.fault)
}

func (w *Walker) refuse(name []byte, fault string) bool {
	w.mismatch = mismatch{path: append(w.mismatch.path[:0], name), fault: fault}
	return false
}

func (w *Walker) refuseValue(n *node, value bsoncore.Value) bool {
	w.mismatch = mismatch{path: w.mismatch.path[:0], found: value.Type, wanted: n}
	return false
}

// within adds the path of the document that the last failure was in.
func (w *Walker) within(path []string) bool {
	for _, name := range slices.Backward(path) {
		w.mismatch.path = append(w.mismatch.path, []byte(name))
	}
	return false
}

// value goes straight to the writer with the values that most documents are made of.
func (w *Walker) value(dst []byte, n *node, value bsoncore.Value) (_ []byte, ok bool) {
	if value.Type == n.usual {
		switch value.Type {
		case bsoncore.TypeString:
			if dst, ok = w.writer.String(dst, value.Data[4:len(value.Data)-1]); !ok {
				w.inexact = true
			}
			return dst, true
		case bsoncore.TypeInt32:
			return w.writer.Long(dst, n.Type, int64(int32(binary.LittleEndian.Uint32(value.Data)))), true
		case bsoncore.TypeDouble:
			dst, ok = w.writer.Double(dst, n.Type, math.Float64frombits(binary.LittleEndian.Uint64(value.Data)))
			return dst, ok || w.refuseValue(n, value)
		default:
		}
	}
	return w.anyValue(dst, n, value)
}

func (w *Walker) anyValue(dst []byte, n *node, value bsoncore.Value) (_ []byte, ok bool) {
	switch n.Kind {
	case schema.Union:
		return w.union(dst, n, value)
	case schema.Record:
		if value.Type == bsoncore.TypeEmbeddedDocument || n.Mode == schema.Whole {
			return w.record(dst, n, wire.Record, value)
		}
	case schema.Array:
		if value.Type == bsoncore.TypeArray {
			return w.collection(dst, n, wire.Array, value.Data)
		}
	case schema.Map:
		if value.Type == bsoncore.TypeEmbeddedDocument {
			return w.collection(dst, n, wire.Map, value.Data)
		}
	default:
		dst, ok = w.scalar(dst, n, value)
	}
	return dst, ok || w.refuseValue(n, value)
}

// union takes the first branch that carries the value, and a null branch for null.
func (w *Walker) union(dst []byte, n *node, value bsoncore.Value) ([]byte, bool) {
	isNull := func(branch *node) bool { return branch.Kind == schema.Null }
	if at := slices.IndexFunc(n.branches, isNull); at >= 0 && rawbson.IsAbsent(value) {
		return append(dst, n.prefixes[at]...), true
	}
	w.refuseValue(n, value)
	for i, branch := range n.branches {
		if isNull(branch) {
			continue
		}
		if out, ok := w.value(append(dst, n.prefixes[i]...), branch, value); ok {
			return out, true
		}
	}
	return dst, false
}

func (w *Walker) record(dst []byte, n *node, as wire.Container, value bsoncore.Value) (_ []byte, ok bool) {
	first := len(w.slots)
	end := first + len(n.columns)
	w.slots = slices.Grow(w.slots, len(n.columns))[:end]
	w.deepest = max(w.deepest, end)
	slots := w.slots[first:] // which stay ours if the stack moves
	clear(slots)
	if ok = n.Mode == schema.Whole; ok {
		slots[0] = value
	} else {
		ok = w.place(slots, n, n.layout, value.Data) && (n.metadata == nil || w.place(slots, n, n.metadata, w.row.Metadata))
	}
	if ok {
		start := len(dst)
		dst, ok = w.columns(w.writer.Begin(dst, as), n, slots)
		dst = w.writer.End(dst, as, start, 0)
	}
	w.slots = w.slots[:first]
	return dst, ok
}

func (w *Walker) columns(dst []byte, n *node, slots []bsoncore.Value) (_ []byte, ok bool) {
	for i := 0; w.Seen != nil && i < len(slots); i++ {
		w.Seen(n.columns[i].Field, slots[i].Type != 0)
	}
	for i := range slots {
		c, value := &n.columns[i], &slots[i]
		if c.startsMetadata {
			w.metadataStart = len(dst)
		}
		switch {
		case c.isKey:
			dst = w.key(append(dst, c.present...), c, *value)
		case value.Type == 0 && c.required:
			w.refuseValue(nil, *value)
			w.mismatch.fault = "is missing, and the schema has no default"
			return dst, w.within(c.Path)
		case value.Type == 0:
			dst = appendShort(dst, c.absent)
		case (value.Type == bsoncore.TypeNull || value.Type == bsoncore.TypeUndefined && !n.strict) && c.Optional && c.Role != schema.Fallback:
			dst = appendShort(dst, c.null)
		default:
			if dst, ok = w.value(appendShort(dst, c.present), c.node, *value); !ok {
				return dst, w.within(c.Path)
			}
		}
	}
	return dst, true
}

// appendShort spares a copy call for a frame of one byte, which most are.
func appendShort(dst, frame []byte) []byte {
	switch len(frame) {
	case 0:
		return dst
	case 1:
		return append(dst, frame[0])
	}
	return append(dst, frame...)
}

func (w *Walker) collection(dst []byte, n *node, as wire.Container, container []byte) (_ []byte, ok bool) {
	start, count := len(dst), 0
	dst = w.writer.Begin(dst, as)
	for at := 4; at < len(container)-1; {
		kind, from := bsoncore.Type(container[at]), valueStart(container, at)
		name := container[at+1 : from-1]
		if at = valueEnd(container, kind, from); at == malformed {
			return dst, w.refuse(name, "is not well-formed BSON")
		}
		value := bsoncore.Value{Type: kind, Data: container[from:at]}
		dst = appendShort(dst, n.frame.Separator)
		entry := len(dst)
		if as == wire.Map {
			dst, ok = w.writer.Key(w.writer.Begin(dst, wire.Entry), name)
			w.inexact = w.inexact || !ok
		}
		if n.OptionalItems && rawbson.IsAbsent(value) {
			dst = append(dst, n.frame.Null...)
		} else if dst, ok = w.value(appendShort(dst, n.frame.Present), n.items, value); !ok {
			w.mismatch.path = append(w.mismatch.path, name)
			return dst, false
		}
		if as == wire.Map {
			dst = w.writer.End(dst, wire.Entry, entry, 0)
		}
		count++
	}
	dst = w.writer.End(dst, as, start, count)
	if count == 0 {
		dst = append(dst, n.frame.Empty...)
	}
	return dst, true
}
