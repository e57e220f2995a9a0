package avro

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/format/fields"
	"tailrace/internal/format/schema"
)

// Subject is what a schema is to describe.
type Subject struct {
	Namespace change.Namespace
	Options   bson.Raw        // of the collection, for its validator
	Filter    *fields.Filter  // that documents pass first, or nil
	Fields    fields.Settings // whose include list comes before that
	Events    bool            // change events rather than documents
}

const (
	jsonText = `{"type":"string","tailrace":"json"}`
	bareText = `{"type":"string","tailrace":"text"}`
	millis   = `{"type":"long","logicalType":"timestamp-millis"}`

	documentEnvelope = `{"type":"record","name":"Document","namespace":"tailrace","tailrace":"whole","fields":[{"name":"document","type":` + jsonText + `}]}`

	// eventEnvelope has no namespace, which a user's record would inherit.
	eventEnvelope = `{"type":"record","name":"TailraceEvent","tailrace":"open","fields":[
{"name":"operationType","type":"string"},
{"name":"ns","type":["null",{"type":"record","name":"TailraceNamespace","fields":[{"name":"db","type":"string"},{"name":"coll","type":"string"}]}],"default":null},
{"name":"to","type":["null","TailraceNamespace"],"default":null},
{"name":"clusterTime","type":["null","long"],"default":null},
{"name":"wallTime","type":["null",` + millis + `],"default":null},
{"name":"documentKey","type":["null",` + jsonText + `],"default":null},
{"name":"fullDocument","type":["null",%s],"default":null},
{"name":"fullDocumentBeforeChange","type":["null",%s],"default":null},
{"name":"updateDescription","type":["null",` + jsonText + `],"default":null},
{"name":"lsid","type":["null",` + jsonText + `],"default":null},
{"name":"txnNumber","type":["null","long"],"default":null}]}`
)

// Load returns a schema that is not inferred, as Avro's text and as a record.
func (s Source) Load(subject Subject) (text string, record *schema.Type, err error) {
	text, err = s.text(subject)
	if err != nil {
		return "", nil, err
	}
	record, err = Parse(text)
	if err != nil {
		return "", nil, fmt.Errorf("read the Avro schema: %w", err)
	}
	return text, record, nil
}

func (s Source) text(subject Subject) (document string, err error) {
	switch {
	case s == Envelope && subject.Events:
		return fmt.Sprintf(eventEnvelope, jsonText, jsonText), nil
	case s == Envelope:
		return documentEnvelope, nil
	case s == Validator:
		document, err = fromValidator(subject)
	default:
		document, _, err = s.Read()
	}
	if err != nil || !subject.Events {
		return document, err
	}
	root, err := Parse(document)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(eventEnvelope, document, `"`+root.Name+`"`), nil
}

var eventRecord = sync.OnceValue(func() *schema.Type {
	_, record, _ := Envelope.Load(Subject{Events: true})
	return record
})

// Event returns the record of a change event whose documents have some record.
func Event(document *schema.Type) *schema.Type {
	event := *eventRecord()
	event.Fields = slices.Clone(event.Fields)
	for i, f := range event.Fields {
		if strings.HasPrefix(f.Name, "fullDocument") {
			event.Fields[i].Type = document
		}
	}
	return &event
}
