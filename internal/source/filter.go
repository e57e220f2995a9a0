package source

import (
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Filter tells a pipeline's conditions on the document from those on the event.
// The first choose the documents that a topic holds, and the second only skip events.
type Filter struct {
	// OnDocuments says that some condition reads fullDocument.
	OnDocuments bool
	// Fields are the top-level fields that those conditions read, or nil if they may read any.
	Fields []string
	// Events passes each event that the pipeline would pass with a suitable document.
	// It is empty if that is every event.
	Events Pipeline
}

// eventFields are those that the server gives a document event, apart from fullDocument.
var eventFields = []string{"_id", "operationType", "clusterTime", "wallTime", "ns", "documentKey", "updateDescription",
	"fullDocumentBeforeChange", "collectionUUID", "lsid", "txnNumber"}

var (
	readsPostImage = regexp.MustCompile(`fullDocument[^B]|\$\$ROOT|\$\$CURRENT`)
	readsEvent     = regexp.MustCompile(`\$(` + strings.Join(eventFields, "|") + `)`)
)

// Filter classifies the pipeline's conditions.
func (p Pipeline) Filter() Filter {
	var c classifier
	all, conditions := bsoncore.NewArrayBuilder(), bsoncore.NewArrayBuilder()
	p.each(func(name string, body bson.RawValue) {
		fields, _ := body.DocumentOK()
		value := bsoncore.Value{Type: bsoncore.Type(body.Type), Data: body.Value}
		switch {
		case name == "$redact" && readsPostImage.Match(body.Value):
			c.onDocuments = true
			c.anyField = true
			return
		case name == "$match":
			value.Data = c.withoutDocument(fields, true)
			conditions.AppendDocument(bsoncore.NewDocumentBuilder().AppendValue(name, value).Build())
		default:
			c.noteReshaping(body)
		}
		all.AppendDocument(bsoncore.NewDocumentBuilder().AppendValue(name, value).Build())
	})
	filter := Filter{OnDocuments: c.onDocuments}
	if !c.anyField {
		filter.Fields = slices.Compact(slices.Sorted(slices.Values(c.fields)))
	}
	switch {
	case c.onComputed:
		filter.Events = Pipeline(all.Build())
	case c.onEvents: // the other stages may fail on an event that has no document
		filter.Events = Pipeline(conditions.Build())
	}
	return filter
}

// classifier gathers what the stages so far read and write.
type classifier struct {
	onDocuments bool
	fields      []string
	anyField    bool
	onEvents    bool
	onComputed  bool // a condition on the event reads one of fromEvent

	reshaped  bool     // a stage has read or changed the document, so a new field may come from there
	fromEvent []string // new fields that were computed without the document
}

func (c *classifier) noteReshaping(body bson.RawValue) {
	c.reshaped = c.reshaped || readsPostImage.Match(body.Value)
	fields, _ := body.DocumentOK()
	elements, _ := fields.Elements()
	for _, element := range elements {
		if top, _, _ := strings.Cut(element.Key(), "."); readsEvent.Match(element) && !readsPostImage.Match(element) {
			c.fromEvent = append(c.fromEvent, top)
		}
	}
}

// withoutDocument returns a query in which each condition on the document is replaced by a constant.
func (c *classifier) withoutDocument(query bson.Raw, constant bool) bsoncore.Document {
	kept := bsoncore.NewDocumentBuilder()
	elements, _ := query.Elements()
	for _, element := range elements {
		name, value := element.Key(), element.Value()
		branches, isList := value.ArrayOK()
		switch {
		case isList && (name == "$and" || name == "$or" || name == "$nor"):
			list := bsoncore.NewArrayBuilder()
			values, _ := branches.Values()
			for _, branch := range values {
				inner, _ := branch.DocumentOK()
				list.AppendDocument(c.withoutDocument(inner, constant != (name == "$nor")))
			}
			kept.AppendArray(name, list.Build())
		case !c.noteCondition(name, value):
			kept.AppendValue(name, bsoncore.Value{Type: bsoncore.Type(value.Type), Data: value.Value})
		case !constant:
			kept.AppendBoolean("$expr", false)
		}
	}
	return kept.Build()
}

// noteCondition reports whether a condition is on the document.
func (c *classifier) noteCondition(name string, value bson.RawValue) bool {
	path := strings.SplitN(name, ".", 3)
	operator := strings.HasPrefix(name, "$")
	computed := slices.ContainsFunc(c.fromEvent, func(field string) bool {
		return field == path[0] || operator && strings.Contains(string(value.Value), "$"+field)
	})
	onDocument := path[0] == "fullDocument" || c.reshaped && !computed && !slices.Contains(eventFields, path[0])
	if operator {
		onDocument = readsPostImage.Match(value.Value) || onDocument && name != "$comment" && !readsEvent.Match(value.Value)
	}
	switch {
	case !onDocument:
		c.onEvents = true
		c.onComputed = c.onComputed || computed
	case c.reshaped || operator || len(path) == 1:
		c.onDocuments = true
		c.anyField = true
	default:
		c.onDocuments = true
		c.fields = append(c.fields, path[1])
	}
	return onDocument
}
