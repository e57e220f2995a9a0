package avro

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/format/fields"
)

// Subject is what a Codec writes.
type Subject struct {
	Namespace change.Namespace
	Options   bson.Raw        // of the collection, for its validator
	Filter    *fields.Filter  // that documents pass first, or nil
	Fields    fields.Settings // whose include list comes before that
	Events    bool            // change events rather than documents
}

// Two properties of our own steer the encoding. Other readers ignore them.
const (
	// modeProperty is "json" on a string that holds any value as relaxed Extended
	// JSON, "text" on one that holds it as bare text, "whole" on a record whose
	// one field stands for the whole document, and "open" on one that ignores
	// further fields.
	modeProperty = "tailrace"
	// nameProperty is a field's name in MongoDB, where Avro does not allow that.
	nameProperty = "tailrace.field"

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

func (s Settings) schemaOf(subject Subject) (document string, err error) {
	switch {
	case s.Schema == Envelope && subject.Events:
		return fmt.Sprintf(eventEnvelope, jsonText, jsonText), nil
	case s.Schema == Envelope:
		return documentEnvelope, nil
	case s.Schema == Validator:
		document, err = fromValidator(subject)
	default:
		document, err = s.readSchema()
	}
	if err != nil || !subject.Events {
		return document, err
	}
	root, err := compile(document)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(eventEnvelope, document, `"`+root.name+`"`), nil
}
