package fields

import (
	"bytes"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// delta rewrites one updateDescription.
//
// A write inside a masked field shows neither its path, whose names can be
// data, nor a hash of the part. It appears as an update of the masked field to
// the fixed mask.
type delta struct {
	*Filter
	// parts is the server's disambiguatedPaths; newParts is ours.
	parts    map[string]bsoncore.Array
	newParts []byte
	// The masked paths already written to updatedFields, and those in newParts.
	touched, explained map[string]bool
}

// pathVerdict is the Verdict on a path. For a hidden field, Name ends at that field.
type pathVerdict struct {
	Verdict
	within bool // the path goes on inside a hidden field
}

func (f *Filter) appendDelta(dst []byte, description bsoncore.Document) []byte {
	d := delta{Filter: f}
	for path, parts := range rawbson.Fields(rawbson.Contents(description.Lookup("disambiguatedPaths"))) {
		if d.parts == nil {
			d.parts = map[string]bsoncore.Array{}
		}
		d.parts[string(path)] = rawbson.Contents(parts)
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	for name, value := range rawbson.Fields(description) {
		var nested int32
		nested, dst = bsoncore.AppendDocumentStart(rawbson.AppendName(dst, value.Type, name))
		switch {
		case !rawbson.IsContainer(value):
			dst = append(dst[:nested], value.Data...)
			continue
		case string(name) == "updatedFields":
			dst = d.appendUpdated(dst, value.Data, description)
		case string(name) == "disambiguatedPaths": // the server puts it last
			dst = append(dst, d.newParts...)
		default:
			dst = d.appendList(dst, value.Data)
		}
		dst = rawbson.End(dst, nested)
	}
	return rawbson.End(dst, start)
}

func (d *delta) appendUpdated(dst []byte, updated, description bsoncore.Document) []byte {
	firstMoved := len(d.moved)
	for path, value := range rawbson.Fields(updated) {
		switch verdict := d.judgePath(path); {
		case verdict.within:
			dst = d.appendTouched(dst, verdict)
		case verdict.Action == Rename:
			d.moved = append(d.moved, movedField{verdict.Verdict, value})
		default:
			dst = d.appendField(dst, verdict.Verdict, value)
		}
	}
	for _, list := range [...]string{"removedFields", "truncatedArrays"} {
		for _, item := range rawbson.Fields(rawbson.Contents(description.Lookup(list))) {
			if verdict := d.judgeItem(item); verdict.within {
				dst = d.appendTouched(dst, verdict)
			}
		}
	}
	return d.appendMoved(dst, firstMoved, updated, d.top)
}

func (d *delta) appendTouched(dst []byte, verdict pathVerdict) []byte {
	if verdict.Action == Exclude || !firstTime(&d.touched, verdict.Name) {
		return dst
	}
	return rawbson.AppendField(dst, verdict.Name, d.fixed)
}

// appendList filters removedFields or truncatedArrays.
func (d *delta) appendList(dst, list []byte) []byte {
	var count int64
	for _, item := range rawbson.Fields(list) {
		verdict := d.judgeItem(item)
		if verdict.Action == Exclude || verdict.within {
			continue
		}
		dst = append(strconv.AppendInt(append(dst, byte(item.Type)), count, 10), 0)
		count++
		if !rawbson.IsContainer(item) {
			dst = appendString(dst, verdict.Name)
			continue
		}
		var start int32
		start, dst = bsoncore.AppendDocumentStart(dst)
		dst = appendString(bsoncore.AppendHeader(dst, bsoncore.TypeString, "field"), verdict.Name)
		dst = rawbson.End(bsoncore.AppendValueElement(dst, "newSize", bsoncore.Document(item.Data).Lookup("newSize")), start)
	}
	return dst
}

// judgeItem judges a removed path, or a truncation, which is a write inside its array.
func (d *delta) judgeItem(item bsoncore.Value) pathVerdict {
	if path, ok := rawbson.Text(item); ok {
		return d.judgePath(path)
	}
	path, ok := rawbson.Text(bsoncore.Document(rawbson.Contents(item)).Lookup("field"))
	if !ok { // a pipeline has reshaped the list, so nothing says what the item holds
		return pathVerdict{Action: Exclude}
	}
	verdict := d.judgePath(path)
	verdict.within = verdict.Action >= Mask
	return verdict
}

func (d *delta) judgePath(path []byte) pathVerdict {
	whole := pathVerdict{Inside: d.top}
	parts := d.parts[string(path)]
	var space [128]byte
	name, explanation := space[:0], []byte(nil)
	for i, rest := 0, path; ; i++ {
		part, original := nextPart(rest, parts, i)
		verdict := d.judge(whole.Inside, part, i > 0 && original.Type != bsoncore.TypeString)
		whole.Inside = verdict.Inside
		if verdict.Action > whole.Action {
			whole.Action = verdict.Action
			whole.rule = verdict.rule
		}
		name = append(name, verdict.Name...)
		if parts != nil {
			explanation = appendPart(explanation, i, original, verdict.Name)
		}
		whole.within = len(part) < len(rest)
		if !whole.within || whole.Action >= Mask {
			break
		}
		name = append(name, '.')
		rest = rest[len(part)+1:]
	}
	whole.Name = path
	if whole.Action != Keep {
		whole.Name = d.splice(name, "", nil)
	}
	if parts != nil && whole.Action != Exclude && firstTime(&d.explained, whole.Name) {
		d.newParts = bsoncore.BuildDocument(rawbson.AppendName(d.newParts, bsoncore.TypeArray, whole.Name), explanation)
	}
	return whole
}

// nextPart returns the name or index that a path starts with, and what the
// server's list of parts, if there is one, has for it.
func nextPart(path []byte, parts bsoncore.Array, i int) ([]byte, bsoncore.Value) {
	var listed bsoncore.Value
	if parts != nil {
		listed = bsoncore.Document(parts).Lookup(strconv.Itoa(i))
	}
	if name, ok := rawbson.Text(listed); ok && bytes.HasPrefix(path, name) {
		return name, listed
	}
	part, _, _ := bytes.Cut(path, dot)
	return part, listed
}

func appendPart(dst []byte, i int, original bsoncore.Value, name []byte) []byte {
	if original.IsNumber() {
		return bsoncore.AppendValueElement(dst, strconv.Itoa(i), original)
	}
	return bsoncore.AppendStringElement(dst, strconv.Itoa(i), string(name))
}

func appendString(dst, text []byte) []byte {
	return append(append(bsoncore.AppendInt32(dst, int32(len(text)+1)), text...), 0)
}

func firstTime(seen *map[string]bool, path []byte) bool {
	if (*seen)[string(path)] {
		return false
	}
	if *seen == nil {
		*seen = map[string]bool{}
	}
	(*seen)[string(path)] = true
	return true
}
