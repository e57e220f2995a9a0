package source

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Shape says how a collection's documents become events.
type Shape struct {
	Namespace change.Namespace
	ShardKey  []string
	Pipeline  Pipeline
	Op        change.Op
}

// Rows are documents, and the events that stand for them.
type Rows struct {
	Documents []bsoncore.Document
	Last      bool // of a page: its range holds no more
	// Through, if set, is an id beyond the page's documents, up to which the range has no more that match.
	Through bsoncore.Document

	shape  Shape
	passed []bsoncore.Document // what the pipeline has left of them, if there is one
	size   int                 // the bytes held
}

type pipelineFault struct{ error }

// Unreadable reports whether asking for the same rows again would be of no use.
func Unreadable(err error) bool {
	return mongodb.Rejected(err) || errors.As(err, new(pipelineFault)) || errors.Is(err, ErrQueryFailed)
}

// Rows has the pipeline, if there is one, see each document as an insert.
func (r Reader) Rows(ctx context.Context, shape Shape, documents []bsoncore.Document) (rows Rows, err error) {
	rows = Rows{Documents: documents, shape: shape}
	if shape.Pipeline != "" {
		inserts := make([]bsoncore.Document, len(documents))
		build := shape.builder(change.Insert)
		for i, document := range documents {
			inserts[i] = numbered(build(document), i)
		}
		rows.passed, err = r.Through(ctx, shape.Pipeline, shape.Namespace, inserts)
		if mongodb.Rejected(err) {
			return rows, pipelineFault{PipelineError(err)}
		}
	}
	for _, document := range documents {
		rows.size += len(document)
	}
	for _, insert := range rows.passed {
		rows.size += len(insert)
		if rows.number(insert) < 0 {
			return rows, pipelineFault{change.ErrNoKey}
		}
	}
	return rows, err
}

// Each visits the event of each document that the pipeline lets through. The
// event is valid during the visit.
func (r Rows) Each(visit func(index int, event *change.Event) error) error {
	var event change.Event
	show := func(index int, raw bsoncore.Document) error {
		if err := event.Parse(raw); err != nil {
			return err
		}
		return visit(index, &event)
	}
	if r.shape.Pipeline != "" {
		for _, insert := range r.passed {
			if err := show(r.number(insert), change.AppendRelabelled(nil, insert, r.shape.Op, "_id")); err != nil {
				return err
			}
		}
		return nil
	}
	build := r.Builder()
	for i, document := range r.Documents {
		if err := show(i, build(document)); err != nil {
			return err
		}
	}
	return nil
}

// Builder returns a function that makes a document's event as it is without a pipeline. That is valid until its next call.
func (r Rows) Builder() func(bsoncore.Document) bsoncore.Document { return r.shape.builder(r.shape.Op) }

func (s Shape) builder(op change.Op) func(bsoncore.Document) bsoncore.Document {
	var key, raw []byte
	return func(document bsoncore.Document) bsoncore.Document {
		key = change.AppendKey(key[:0], document, s.ShardKey)
		raw = change.AppendRow(raw[:0], op, s.Namespace, key, document)
		return raw
	}
}

// number returns the index that numbered gave a row, or -1 if the pipeline has spoilt it.
func (r Rows) number(insert bsoncore.Document) int {
	if index, ok := insert.Lookup("_id", "row").Int32OK(); ok && int(index) < len(r.Documents) {
		return int(index)
	}
	return -1
}

// numbered returns a copy of a row with its index where an event has its token,
// the one field that no pipeline may touch.
func numbered(row bsoncore.Document, index int) bsoncore.Document {
	token := bsoncore.NewDocumentBuilder().AppendInt32("row", int32(index)).Build()
	return bsoncore.BuildDocumentFromElements(nil, bsoncore.AppendDocumentElement(nil, "_id", token), row[4:len(row)-1])
}
func appendFieldsWithout(fields []byte, document bsoncore.Document, names ...string) []byte {
	elements, _ := document.Elements()
	for _, element := range elements {
		if !slices.Contains(names, element.Key()) {
			fields = append(fields, element...)
		}
	}
	return fields
}
