package connectdata

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// shape is the type of a value under Debezium's typing: of a document's fields, or of an array's items.
type shape struct {
	kind     bsoncore.Type
	fields   []shapeField
	index    map[string]int // into fields, once they are many
	item     *shape         // nil for an empty array
	mixed    bool           // values of different Connect types have this place
	numbered bool           // it is a document made of an array
	named    bool           // its struct has a name even if it is empty
	nullable bool           // an empty array in this field becomes null
}

type shapeField struct {
	name, published string
	*shape
}

func shapeOf(value bsoncore.Value, arraysAsDocuments bool) *shape {
	p := &shape{kind: value.Type}
	if value.Type == bsoncore.TypeArray && arraysAsDocuments {
		p = &shape{kind: bsoncore.TypeEmbeddedDocument, numbered: true, named: true}
	}
	for name, inner := range rawbson.Fields(rawbson.Contents(value)) {
		switch part := shapeOf(inner, arraysAsDocuments); {
		case p.numbered:
			for _, f := range part.fields {
				f.named = true
			}
			name := "_" + strconv.Itoa(len(p.fields))
			p.fields = append(p.fields, shapeField{name, name, part})
		case p.kind == bsoncore.TypeArray:
			p.item = merge(p.item, part)
		default:
			name := string(name)
			p.add(shapeField{name, name, part})
		}
	}
	return p
}

// adjust gives all fields their adjusted names.
func (p *shape) adjust(names Adjustment) {
	if p.item != nil {
		p.item.adjust(names)
	}
	for i, f := range p.fields {
		p.fields[i].published = names.FieldName(f.name)
		f.nullable = true
		f.adjust(names)
	}
}

// find returns the place of a field, or -1.
func (p *shape) find(name []byte) int {
	if p.index == nil {
		return slices.IndexFunc(p.fields, func(f shapeField) bool { return f.name == string(name) })
	}
	if at, found := p.index[string(name)]; found {
		return at
	}
	return -1
}

func (p *shape) add(f shapeField) {
	if at := p.find([]byte(f.name)); at >= 0 {
		// Debezium keeps the later of two nested shapes, and fails on a field that
		// only the earlier has. Here that field follows the later one's.
		p.fields[at].shape = merge(f.shape, p.fields[at].shape)
		return
	}
	p.fields = append(p.fields, f)
	if p.index == nil && len(p.fields) > 32 {
		p.index = map[string]int{}
	}
	for at := len(p.index); p.index != nil && at < len(p.fields); at++ {
		p.index[p.fields[at].name] = at
	}
}

// merge widens first by second, and uses both up.
func merge(first, second *shape) *shape {
	switch {
	case first == nil || first.kind == bsoncore.TypeNull && second != nil:
		return second
	case second == nil || second.kind == bsoncore.TypeNull:
		return first
	}
	alike := first.kind == second.kind || debeziumScalars[first.kind] != nil && debeziumScalars[first.kind] == debeziumScalars[second.kind]
	first.mixed = first.mixed || second.mixed || !alike
	first.numbered = first.numbered || second.numbered
	first.item = merge(first.item, second.item)
	for _, f := range second.fields {
		first.add(f)
	}
	return first
}

// emptySize is that of a document or an array with nothing in it.
const emptySize = 5

// maxPadded bounds a value whose array items each have fields of their own,
// which padding makes quadratic.
const maxPadded = 64 << 20

var errTooWide = errors.New("the documents in one array have so many different fields that padding them with null exceeds 64 MiB: add the array to TAILRACE_FIELDS_EXCLUDE")

// pad returns a value with exactly the shape's fields, in order.
func (p *shape) pad(s *Scratch, value bsoncore.Value) (bsoncore.Value, error) {
	limit := len(s.bytes) + maxPadded
	dst := p.appendPadded(s.bytes, s, value, limit)
	if len(dst) > limit {
		return bsoncore.Value{}, errTooWide
	}
	return s.Keep(p.paddedType(value), dst), nil
}

func (p *shape) paddedType(value bsoncore.Value) bsoncore.Type {
	if value.Type == bsoncore.TypeRegex || value.Type == bsoncore.TypeArray && p.numbered {
		return bsoncore.TypeEmbeddedDocument
	}
	return cmp.Or(value.Type, bsoncore.TypeNull)
}

func (p *shape) appendPadded(dst []byte, s *Scratch, value bsoncore.Value, limit int) []byte {
	if pattern, options, isRegex := value.RegexOK(); isRegex {
		start, dst := bsoncore.AppendDocumentStart(dst)
		dst = bsoncore.AppendStringElement(dst, "regex", pattern)
		return rawbson.End(bsoncore.AppendStringElement(dst, "options", string(slices.Sorted(slices.Values([]rune(options))))), start)
	}
	if !rawbson.IsContainer(value) || len(dst) > limit {
		return append(dst, value.Data...)
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	if value.Type == bsoncore.TypeArray && !p.numbered {
		for index, item := range rawbson.Fields(value.Data) {
			dst = p.item.appendPadded(rawbson.AppendName(dst, p.item.paddedType(item), index), s, item, limit)
		}
		return rawbson.End(dst, start)
	}
	used, next := len(s.values), 0
	values := s.Values(len(p.fields))
	for name, inner := range rawbson.Fields(value.Data) {
		if value.Type != bsoncore.TypeArray {
			next = p.find(name)
		}
		values[next].BSON = inner
		next++
	}
	for i, f := range p.fields {
		inner := values[i].BSON
		if f.nullable && inner.Type == bsoncore.TypeArray && len(inner.Data) == emptySize {
			inner = bsoncore.Value{}
		}
		dst = f.appendPadded(bsoncore.AppendHeader(dst, f.paddedType(inner), f.published), s, inner, limit)
	}
	s.values = s.values[:used]
	return rawbson.End(dst, start)
}
