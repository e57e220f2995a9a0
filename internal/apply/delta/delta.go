// Package delta applies a change event's updateDescription to a document. The
// result has the bytes that the server's has, or there is an error.
//
// The one thing that a delta does not say is that a pipeline update has moved
// an existing field; such a field keeps its place.
package delta

import (
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// longestArray is the most items to which the server pads an array.
const longestArray = 1_500_000

// An edit is what happens to one value: it is set, it is removed, or it is a
// container whose parts change.
type edit struct {
	path    string // as the delta has it
	name    string
	value   bsoncore.Value
	removed bool
	cut     bool // to size items
	size    int
	parts   []*edit // in the delta's order, which is that of new fields
	byName  map[string]*edit
}

// Apply returns a new document.
func Apply(document, delta bsoncore.Document) (bsoncore.Document, error) {
	root, err := parse(delta)
	if err != nil {
		return nil, err
	}
	return root.document(make([]byte, 0, len(document)+len(delta)), document)
}

func (e *edit) part(name, path string) *edit {
	if e.byName[name] == nil {
		if e.byName == nil {
			e.byName = map[string]*edit{}
		}
		e.byName[name] = &edit{name: name, path: path}
		e.parts = append(e.parts, e.byName[name])
	}
	return e.byName[name]
}

func (e *edit) mismatch(why string) error { return fmt.Errorf("the path %.200q %s", e.path, why) }

// field appends what becomes of a value, which has the type 0 if there is none.
func (e *edit) field(dst, name []byte, old bsoncore.Value) ([]byte, error) {
	switch {
	case e.value.Type != 0:
		return rawbson.AppendField(dst, name, e.value), nil
	case e.removed:
		return dst, nil
	case old.Type == bsoncore.TypeArray:
		return e.array(rawbson.AppendName(dst, old.Type, name), old.Data)
	case old.Type == bsoncore.TypeEmbeddedDocument && !e.cut:
		return e.document(rawbson.AppendName(dst, old.Type, name), old.Data)
	}
	return nil, e.mismatch("needs a document or an array that the target lacks")
}

func (e *edit) document(dst, old []byte) (_ []byte, err error) {
	start, dst := bsoncore.AppendDocumentStart(dst)
	for name, value := range rawbson.Fields(old) {
		part := e.byName[string(name)]
		if part == nil {
			dst = rawbson.AppendField(dst, name, value)
			continue
		}
		delete(e.byName, part.name) // of repeated names, the server changes the first
		if dst, err = part.field(dst, name, value); err != nil {
			return nil, err
		}
	}
	for _, part := range e.parts {
		if e.byName[part.name] == nil {
			continue
		}
		if dst, err = part.field(dst, []byte(part.name), bsoncore.Value{}); err != nil {
			return nil, err
		}
	}
	return rawbson.End(dst, start), nil
}

func (e *edit) array(dst, old []byte) (_ []byte, err error) {
	var items []bsoncore.Value
	for _, item := range rawbson.Fields(old) {
		items = append(items, item)
	}
	if e.cut {
		if e.size > len(items) {
			return nil, e.mismatch("is cut to more items than the target has")
		}
		items = items[:e.size]
	}
	for _, part := range e.parts {
		index, err := strconv.Atoi(part.name)
		if err != nil || index < 0 || index >= max(len(items), longestArray+1) || part.removed || strconv.Itoa(index) != part.name {
			return nil, part.mismatch("needs a document where the target has an array")
		}
		for len(items) <= index {
			items = append(items, bsoncore.Value{Type: bsoncore.TypeNull})
		}
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	var name []byte
	for i, item := range items {
		name = strconv.AppendInt(name[:0], int64(i), 10)
		if part := e.byName[string(name)]; part == nil {
			dst = rawbson.AppendField(dst, name, item)
		} else if dst, err = part.field(dst, name, item); err != nil {
			return nil, err
		}
	}
	return rawbson.End(dst, start), nil
}
