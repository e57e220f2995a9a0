package oplog

import (
	"bytes"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// An update's entry holds a diff. That of a document has the sections d, u and i,
// for the fields that were removed, changed and added, and then one sNAME for each
// field with a diff of its own. That of an array begins with a: true, has l if
// the array became shorter, and then uINDEX or sINDEX for each item.

// mostDepth is the depth to which the server stores documents.
const mostDepth = 180

// describer turns diffs into updateDescription fields.
type describer struct {
	disambiguates bool // the server's events have disambiguatedPaths

	path  []byte // with dots
	parts []pathPart

	// The fields of each part of the description.
	updated, removed, truncated, disambiguated []byte
	removedCount, truncatedCount               int
}

type pathPart struct {
	start     int  // in path
	index     int  // in an array, or -1 for a name
	ambiguous bool // this or an earlier part is a name that could be read as an index or a path
}

// appendDescription appends the updateDescription field, if it knows all that the diff holds.
func (d *describer) appendDescription(dst []byte, diff bsoncore.Document) (_ []byte, ok bool) {
	*d = describer{disambiguates: d.disambiguates, path: d.path[:0], parts: d.parts[:0],
		updated: d.updated[:0], removed: d.removed[:0], truncated: d.truncated[:0], disambiguated: d.disambiguated[:0]}
	if !d.document(diff) {
		return dst, false
	}
	start, dst := bsoncore.AppendDocumentElementStart(dst, "updateDescription")
	dst = bsoncore.BuildDocument(append(dst, "\x03updatedFields\x00"...), d.updated)
	dst = bsoncore.BuildDocument(append(dst, "\x04removedFields\x00"...), d.removed)
	dst = bsoncore.BuildDocument(append(dst, "\x04truncatedArrays\x00"...), d.truncated)
	if d.disambiguates {
		dst = bsoncore.BuildDocument(append(dst, "\x03disambiguatedPaths\x00"...), d.disambiguated)
	}
	return rawbson.End(dst, start), true
}

func (d *describer) document(diff []byte) bool {
	var removed []byte // the server comes to them after the changed and the added fields
	removeAll := func() bool {
		ok := removed == nil || eachField(removed, func(name []byte, _ bsoncore.Value) bool { return d.enter(name) && d.remove() && d.leave() })
		removed = nil
		return ok
	}
	allowed := []byte("duis") // the sections that may still come
	return eachField(diff, func(name []byte, value bsoncore.Value) bool {
		section, isDocument := documentOf(value)
		if !isDocument || len(name) == 0 {
			return false
		}
		at := bytes.IndexByte(allowed, name[0])
		switch {
		case at < 0:
			return false
		case name[0] == 's':
			allowed = allowed[at:]
			return removeAll() && d.enter(name[1:]) && d.nested(section) && d.leave()
		case len(name) > 1:
			return false
		}
		allowed = allowed[at+1:]
		if name[0] == 'd' {
			removed = section
			return true
		}
		return eachField(section, func(name []byte, value bsoncore.Value) bool { return d.enter(name) && d.update(value) && d.leave() })
	}) && removeAll()
}

func (d *describer) nested(diff []byte) bool {
	if name, _, _, _ := firstField(diff); string(name) == "a" {
		return d.array(diff)
	}
	return d.document(diff)
}

func (d *describer) array(diff []byte) bool {
	place := 0
	return eachField(diff, func(name []byte, value bsoncore.Value) bool {
		place++
		if place == 1 {
			marked, _ := value.BooleanOK()
			return marked
		}
		if size, isInt := value.Int32OK(); place == 2 && string(name) == "l" {
			return isInt && d.truncate(size)
		}
		if len(name) == 0 || !d.enterIndex(name[1:]) {
			return false
		}
		if nested, isDocument := documentOf(value); name[0] == 's' {
			return isDocument && d.nested(nested) && d.leave()
		}
		return name[0] == 'u' && d.update(value) && d.leave()
	})
}

// enter adds a field's name to the path.
func (d *describer) enter(name []byte) bool {
	ambiguous := len(d.parts) > 0 && isIndex(name) || bytes.IndexByte(name, '.') >= 0
	return len(name) > 0 && d.push(name, pathPart{index: -1, ambiguous: ambiguous})
}

func (d *describer) enterIndex(digits []byte) bool {
	index, err := strconv.ParseInt(string(digits), 10, 32)
	return err == nil && isIndex(digits) && d.push(digits, pathPart{index: int(index)})
}

func (d *describer) push(text []byte, part pathPart) bool {
	if len(d.parts) > 0 {
		d.path = append(d.path, '.')
		part.ambiguous = part.ambiguous || d.parts[len(d.parts)-1].ambiguous
	}
	part.start = len(d.path)
	d.path = append(d.path, text...)
	d.parts = append(d.parts, part)
	// Each field repeats its whole path, so a small diff can have a huge description.
	return len(d.parts) <= mostDepth && len(d.updated)+len(d.removed)+len(d.truncated)+len(d.disambiguated) <= mostEntryBytes
}

func (d *describer) leave() bool {
	last := len(d.parts) - 1
	d.path = d.path[:max(0, d.parts[last].start-1)]
	d.parts = d.parts[:last]
	return true
}

func (d *describer) update(value bsoncore.Value) bool {
	d.updated = rawbson.AppendField(d.updated, d.path, value)
	d.disambiguate()
	return isNumbered(value, mostDepth)
}

func (d *describer) remove() bool {
	d.removed = appendText(appendItem(d.removed, bsoncore.TypeString, d.removedCount), d.path)
	d.removedCount++
	d.disambiguate()
	return true
}

func (d *describer) truncate(size int32) bool {
	start, dst := bsoncore.AppendDocumentStart(appendItem(d.truncated, bsoncore.TypeEmbeddedDocument, d.truncatedCount))
	dst = appendText(bsoncore.AppendHeader(dst, bsoncore.TypeString, "field"), d.path)
	d.truncated = rawbson.End(bsoncore.AppendInt32Element(dst, "newSize", size), start)
	d.truncatedCount++
	d.disambiguate()
	return true
}

// disambiguate spells the path out in parts, if its dots do not tell them.
func (d *describer) disambiguate() {
	if !d.disambiguates || !d.parts[len(d.parts)-1].ambiguous {
		return
	}
	start, dst := bsoncore.AppendArrayStart(rawbson.AppendName(d.disambiguated, bsoncore.TypeArray, d.path))
	for i, part := range d.parts {
		end := len(d.path)
		if i+1 < len(d.parts) {
			end = d.parts[i+1].start - 1
		}
		if part.index < 0 {
			dst = appendText(appendItem(dst, bsoncore.TypeString, i), d.path[part.start:end])
		} else {
			dst = bsoncore.AppendInt32(appendItem(dst, bsoncore.TypeInt32, i), int32(part.index))
		}
	}
	d.disambiguated = rawbson.End(dst, start)
}

// isIndex reports whether a name is a number without a leading zero.
func isIndex(name []byte) bool {
	for _, b := range name {
		if b < '0' || b > '9' {
			return false
		}
	}
	return len(name) == 1 || len(name) > 1 && name[0] != '0'
}

// isNumbered reports whether the server passes an updated value on as it is. It
// writes an array anew, which mends items that a client has not numbered in order.
func isNumbered(value bsoncore.Value, depth int) bool {
	if value.Type != bsoncore.TypeArray {
		return true
	}
	var digits [20]byte
	index := int64(-1)
	return depth > 0 && eachField(value.Data, func(name []byte, item bsoncore.Value) bool {
		index++
		return bytes.Equal(name, strconv.AppendInt(digits[:0], index, 10)) && isNumbered(item, depth-1)
	})
}

// appendItem starts an item of an array.
func appendItem(dst []byte, kind bsoncore.Type, index int) []byte {
	return append(strconv.AppendInt(append(dst, byte(kind)), int64(index), 10), 0)
}

func appendText(dst, text []byte) []byte {
	return append(append(bsoncore.AppendInt32(dst, int32(len(text)+1)), text...), 0)
}
