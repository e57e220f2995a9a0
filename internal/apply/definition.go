package apply

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
)

// A definition is a source collection's options and indexes. It is stored on
// the target, because the audit topic forgets.
type definition struct {
	Options bsoncore.Document   `json:"options,omitempty"` // nil if unknown
	Indexes []bsoncore.Document `json:"indexes,omitempty"`
	// Stale names the indexes that must go from the target. Its own are never among them.
	Stale []string `json:"stale,omitempty"`
	// Omitted names the parts that were too large for the audit topic, and so are unknown.
	Omitted []string `json:"omitted,omitempty"`
	// Validated says that the source has had a validator, which its documents need not satisfy.
	Validated bool `json:"validated,omitempty"`
}

// The options that collMod can change, apart from expiry.
var alterableOptions = []string{"validator", "validationLevel", "validationAction", "changeStreamPreAndPostImages"}

const expiry = "expireAfterSeconds"

// fixedOptions returns, as text, the options that decide what an _id is and that nothing can change.
func fixedOptions(options bsoncore.Document) (text string) {
	if collation := subdocument(options, "collation"); collation != nil {
		text = without(collation, "version").String()
	}
	if options.Lookup("clusteredIndex").Type != 0 {
		text += "clustered"
	}
	return text
}

func (d *definition) collated() bool { return subdocument(d.Options, "collation") != nil }

func (d *definition) noteValidator() {
	d.Validated = d.Validated || d.Options.Lookup("validator").Type != 0
}

// noteOmitted takes what an entry has left out. One that has the whole definition makes up for those before.
func (d *definition) noteOmitted(paths []string, whole bool) {
	if whole {
		d.Omitted = nil
	}
	d.Omitted = slices.Compact(slices.Sorted(slices.Values(append(d.Omitted, paths...))))
}

// replace takes what a snapshot has listed.
func (d *definition) replace(options bsoncore.Document, indexes []bsoncore.Document) {
	if options != nil {
		if d.Validated && options.Lookup("validator").Type == 0 {
			options = with(options, "validator", rawbson.Document(bsoncore.BuildDocument(nil)))
		}
		d.Options = options
		d.noteValidator()
	}
	for _, old := range slices.Clone(d.Indexes) {
		if len(indexes) > 0 && named(indexes, nameOf(old)) < 0 {
			d.dropIndex(nameOf(old))
		}
	}
	for _, index := range indexes {
		d.addIndex(index)
	}
}

// alter takes the operationDescription of a DDL event.
func (d *definition) alter(op change.Op, details bsoncore.Document) {
	for _, index := range documents(details.Lookup("indexes")) {
		switch op {
		case "createIndexes":
			d.addIndex(index)
		case "dropIndexes":
			d.dropIndex(nameOf(index))
		}
	}
	if op != change.Modify {
		return
	}
	for name, value := range rawbson.Fields(details) {
		if slices.Contains(alterableOptions, string(name)) || string(name) == expiry {
			d.Options = with(d.Options, string(name), value)
		}
	}
	d.noteValidator()
	d.modifyIndex(subdocument(details, "index"))
}

func (d *definition) modifyIndex(changes bsoncore.Document) {
	at := named(d.Indexes, nameOf(changes))
	if at < 0 {
		return
	}
	index := d.Indexes[at]
	for _, name := range []string{"hidden", "unique", expiry} {
		if value := changes.Lookup(name); value.Type != 0 {
			index = with(index, name, value)
		}
	}
	if changes.Lookup("forceNonUnique").Type != 0 {
		index = without(index, "unique")
	}
	d.addIndex(index)
}

func (d *definition) addIndex(index bsoncore.Document) {
	if isSet(index, "clustered") || nameOf(index) == "_id_" {
		return
	}
	index = without(index, "ns", "prepareUnique")
	if at := named(d.Indexes, nameOf(index)); at < 0 {
		d.Indexes = append(d.Indexes, index)
	} else if old := d.Indexes[at]; heldBack(old) == heldBack(index) && old.Lookup("key").Equal(index.Lookup("key")) {
		d.Indexes[at] = index
	} else {
		d.Indexes[at] = index
		d.Stale = append(d.Stale, nameOf(index))
	}
}

func (d *definition) dropIndex(name string) {
	if at := named(d.Indexes, name); at >= 0 {
		d.Indexes = slices.Delete(d.Indexes, at, at+1)
	}
	d.Stale = append(d.Stale, name)
}

// heldBack reports whether an index would interfere with the replay: by deleting
// documents, or by refusing a state that partitions pass through at their own pace.
func heldBack(index bsoncore.Document) bool {
	return isSet(index, "unique") || index.Lookup(expiry).Type != 0
}

// sameIndex compares two specifications, apart from what can change in place or means nothing.
func sameIndex(a, b bsoncore.Document) bool {
	a, b = without(a, "v", "ns", "background", "hidden"), without(b, "v", "ns", "background", "hidden")
	for name, value := range rawbson.Fields(a) {
		if !value.Equal(b.Lookup(string(name))) {
			return false
		}
	}
	return len(a) == len(b)
}

func nameOf(index bsoncore.Document) string {
	name, _ := index.Lookup("name").StringValueOK()
	return name
}

func named(indexes []bsoncore.Document, name string) int {
	return slices.IndexFunc(indexes, func(index bsoncore.Document) bool { return nameOf(index) == name })
}

// isSet reads a switch, which old drivers write as a number.
func isSet(document bsoncore.Document, name string) bool {
	on, _ := document.Lookup(name).BooleanOK()
	number, _ := document.Lookup(name).AsInt64OK()
	return on || number != 0
}

func documents(array bsoncore.Value) (all []bsoncore.Document) {
	for _, item := range rawbson.Fields(rawbson.Contents(array)) {
		if document, ok := item.DocumentOK(); ok {
			all = append(all, document)
		}
	}
	return all
}

func without(document bsoncore.Document, names ...string) bsoncore.Document {
	start, dst := bsoncore.AppendDocumentStart(nil)
	for name, value := range rawbson.Fields(document) {
		if !slices.Contains(names, string(name)) {
			dst = rawbson.AppendField(dst, name, value)
		}
	}
	return rawbson.End(dst, start)
}

func with(document bsoncore.Document, name string, value bsoncore.Value) bsoncore.Document {
	others := without(document, name)
	return rawbson.End(bsoncore.AppendValueElement(others[:len(others)-1], name, value), 0)
}
