package source

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// Shape says how a collection's documents become events.
type Shape struct {
	Namespace change.Namespace
	ShardKey  []string
	Pipeline  Pipeline
	Op        change.Op
}

// EachEvent visits the event that stands for each document which the pipeline,
// seeing it as an insert, lets through. The event is valid during the visit.
func (r Reader) EachEvent(ctx context.Context, shape Shape, documents []bsoncore.Document, visit func(index int, event *change.Event) error) error {
	var event change.Event
	var key, raw []byte
	build := func(document bsoncore.Document, op change.Op) bsoncore.Document {
		key = change.AppendKey(key[:0], document, shape.ShardKey)
		raw = change.AppendRow(raw[:0], op, shape.Namespace, key, document)
		return raw
	}
	show := func(index int, raw bsoncore.Document) error {
		if err := event.Parse(raw); err != nil {
			return err
		}
		return visit(index, &event)
	}
	if shape.Pipeline == "" {
		for i, document := range documents {
			if err := show(i, build(document, shape.Op)); err != nil {
				return err
			}
		}
		return nil
	}

	inserts := make([]bsoncore.Document, len(documents))
	for i, document := range documents {
		inserts[i] = numbered(build(document, change.Insert), i)
	}
	left, err := r.Through(ctx, shape.Pipeline, shape.Namespace, inserts)
	for _, insert := range left {
		index, ok := insert.Lookup("_id", "row").Int32OK()
		if !ok {
			return change.ErrNoKey
		}
		if err := show(int(index), relabelled(insert, shape.Op)); err != nil {
			return err
		}
	}
	return err
}

// numbered returns a copy of a row with its index where an event has its token,
// the one field that no pipeline may touch.
func numbered(row bsoncore.Document, index int) bsoncore.Document {
	token := bsoncore.NewDocumentBuilder().AppendInt32("row", int32(index)).Build()
	return bsoncore.BuildDocumentFromElements(nil, bsoncore.AppendDocumentElement(nil, "_id", token), row[4:len(row)-1])
}

func relabelled(insert bsoncore.Document, op change.Op) bsoncore.Document {
	return bsoncore.BuildDocumentFromElements(nil, bsoncore.AppendStringElement(nil, "operationType", string(op)),
		appendFieldsWithout(nil, insert, "_id", "operationType"))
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
