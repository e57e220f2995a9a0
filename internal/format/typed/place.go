package typed

import (
	"encoding/binary"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// Misfit is a field that has no column.
type Misfit struct {
	At    *Place
	Name  []byte
	Value bsoncore.Value
	// Stray says that it is to get none, and that its document lacks the extra column for it.
	Stray bool
}

// place puts each field of a document in the slot of a column that holds it.
func (w *Walker) place(slots []bsoncore.Value, n *node, l *layout, document []byte) bool {
	firstStray, next := len(w.strays), 0
	for at := 4; at < len(document)-1; {
		var start int
		s := &unknown
		// Fields mostly come in the schema's order, which spares the map.
		if next < len(l.sources) && l.sources[next].namedAt(document, at+1) {
			s = &l.sources[next]
			start = at + 1 + len(s.terminated)
			next++
		} else {
			start = valueStart(document, at)
			if i, known := l.index[string(document[at+1:start-1])]; known {
				s = &l.sources[i]
				next = i + 1
			}
		}
		kind, name := bsoncore.Type(document[at]), document[at+1:start-1]
		if at = valueEnd(document, kind, start); at == malformed {
			w.dropStrays(firstStray)
			return w.refuse(name, "is not well-formed BSON")
		}
		value := bsoncore.Value{Type: kind, Data: document[start:at]}
		if first := s.first; first != nil && slots[s.firstColumn].Type == 0 && (kind == first.certain || kind == first.usual && first.strict && Holds(first.Type, value)) {
			slots[s.firstColumn] = value
			continue
		}
		if !w.placeField(slots, n, l, s, name, value) {
			w.dropStrays(firstStray)
			return false
		}
	}
	if len(w.strays) > firstStray {
		slots[l.extra] = w.extra(slots[l.extra], w.strays[firstStray:])
		w.dropStrays(firstStray)
	}
	return true
}

func (s *source) namedAt(document []byte, at int) bool {
	if len(s.terminated) <= 8 && at+8 <= len(document) {
		return binary.LittleEndian.Uint64(document[at:])&s.mask == s.word
	}
	return string(document[at:min(at+len(s.terminated), len(document))]) == s.terminated
}

// unknown is the source of a field that the schema lacks.
var unknown = source{key: none, fallback: none}

func (w *Walker) dropStrays(first int) {
	clear(w.strays[first:])
	w.strays = w.strays[:first]
}

func (w *Walker) placeField(slots []bsoncore.Value, n *node, l *layout, s *source, name []byte, value bsoncore.Value) bool {
	to := none
	switch {
	case s.key != none && slots[s.key].Type != 0:
		to = s.key
	case s.key != none:
		slots[s.key] = value
		if l.open || n.columns[s.key].holdsKey(value) {
			return true
		}
	case value.Type == bsoncore.TypeNull && (n.strict || len(s.columns) > 1):
		return true
	case s == &unknown && l.open:
		return true
	case len(s.columns) == 1 && !n.strict && (value.Type == bsoncore.TypeNull || s.inner == nil && s.fallback == none && l.extra == none):
		to = s.columns[0] // it has nowhere else to go, so writing it will tell
	}
	if to == none && s.inner != nil && HasValues(value) {
		return w.place(slots, n, s.inner, value.Data)
	}
	for i := 0; to == none && i < len(s.columns); i++ {
		if w.holds(n.columns[s.columns[i]].node, value) {
			to = s.columns[i]
		}
	}
	if to == none && l.hasRoom && !w.row.Settled && w.growth.Wants(name, value, s.fallback != none) {
		w.addMisfit(Misfit{At: &l.Place, Name: name, Value: value})
		return true
	}
	if to == none {
		to = s.fallback
	}
	if to != none && slots[to].Type == 0 {
		slots[to] = value
		return true
	}
	return w.stray(n, l, s, Misfit{At: &l.Place, Name: name, Value: value, Stray: true}, to != none)
}

// addMisfit notes only so many, since an array can have a million documents. The others show once these have columns.
func (w *Walker) addMisfit(field Misfit) {
	const most = 4096
	if len(w.misfits) < most {
		w.misfits = append(w.misfits, field)
	}
}

// stray deals with a field that gets no column, which may be because its name is repeated.
func (w *Walker) stray(n *node, l *layout, s *source, field Misfit, repeated bool) bool {
	w.inexact = w.inexact || repeated
	switch {
	case l.extra != none:
		w.strays = append(w.strays, field)
		return true
	case w.growth != nil && n.strict:
		w.addMisfit(field)
		return true
	case repeated:
		w.refuse(field.Name, "occurs twice")
	case s == &unknown:
		w.refuse(field.Name, "is not in the schema")
	default:
		w.refuse(field.Name, "holds a "+field.Value.Type.String()+" that none of its columns can carry exactly")
	}
	return w.within(l.Path)
}

// extra returns a document with the fields of an earlier one, if any, and some more.
func (w *Walker) extra(earlier bsoncore.Value, fields []Misfit) bsoncore.Value {
	start, dst := bsoncore.AppendDocumentStart(w.extras)
	for name, value := range rawbson.Fields(earlier.Data) {
		dst = rawbson.AppendField(dst, name, value)
	}
	for _, field := range fields {
		dst = rawbson.AppendField(dst, field.Name, field.Value)
	}
	w.extras = rawbson.End(dst, start)
	return rawbson.Document(slices.Clip(w.extras[start:]))
}

// holds reports whether a column can take a value. That of a given schema takes whatever it can write.
func (w *Walker) holds(n *node, value bsoncore.Value) bool {
	if n.strict {
		return Holds(n.Type, value)
	}
	inexact := w.inexact
	scratch := w.tried
	w.tried = nil // a try inside this one needs its own
	scratch, ok := w.value(scratch[:0], n, value)
	w.tried = scratch
	w.inexact = inexact
	return ok
}

// HasValues reports whether a value is a document with a field that is not null.
func HasValues(value bsoncore.Value) bool {
	if value.Type != bsoncore.TypeEmbeddedDocument {
		return false
	}
	for _, field := range rawbson.Fields(value.Data) {
		if field.Type != bsoncore.TypeNull {
			return true
		}
	}
	return false
}
