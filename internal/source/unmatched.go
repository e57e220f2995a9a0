package source

import (
	"context"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// A $match on the document hides the very events by which a document leaves a
// topic, and a change stream has no stage that marks an event instead. So each
// event that may end a match gets past the user's stages in a wrapper, which they
// take for DDL, and the server runs them on it afterwards.

// wrapperField holds the event in a wrapper, and is the wrapper's operationType.
const wrapperField = "tailraceUnfiltered"

// wrappingStages go before the user's stages.
func (s Spec) wrappingStages() (stages mongo.Pipeline) {
	filter := s.Pipeline.Filter()
	if s.Deletes == nil || !filter.OnDocuments {
		return nil
	}
	// Ahead of any other stage, the server tests this on the oplog entry.
	if first, found := bson.RawArray(s.Pipeline).Index(0).Document().Lookup("$match").DocumentOK(); found {
		stages = append(stages, stage("$match", bson.M{"$or": bson.A{first, bson.M{"operationType": bson.M{"$ne": change.Insert}}}}))
	}
	wrapper := bson.M{"_id": "$_id", "operationType": wrapperField, wrapperField: "$$ROOT"}
	if s.NoDeltas && !strings.Contains(string(s.Pipeline), "updateDescription") { // a wrapper cannot be split
		wrapper[wrapperField] = bson.M{"$unsetField": bson.M{"field": "updateDescription", "input": "$$ROOT"}}
	}
	return append(stages, stage("$replaceWith", bson.M{"$cond": bson.A{filter.mayEndMatch(), wrapper, "$$ROOT"}}))
}

// mayEndMatch returns an expression on an event. An update of other fields than
// the filter's need not count: a looked-up document can be newer than it, but
// whatever ended the match has an event of its own.
func (f Filter) mayEndMatch() bson.M {
	if f.Fields == nil {
		return bson.M{"$in": bson.A{"$operationType", bson.A{change.Delete, change.Replace, change.Update}}}
	}
	orNone := func(list any) bson.M { return bson.M{"$ifNull": bson.A{list, bson.A{}}} }
	paths := bson.M{"$concatArrays": bson.A{
		orNone(bson.M{"$map": bson.M{"input": bson.M{"$objectToArray": "$updateDescription.updatedFields"}, "in": "$$this.k"}}),
		orNone("$updateDescription.removedFields"),
		orNone("$updateDescription.truncatedArrays.field"),
	}}
	filtered := bson.M{"$in": bson.A{bson.M{"$first": bson.M{"$split": bson.A{"$$this", "."}}}, bson.M{"$literal": f.Fields}}}
	return bson.M{"$or": bson.A{
		bson.M{"$in": bson.A{"$operationType", bson.A{change.Delete, change.Replace}}},
		bson.M{"$and": bson.A{bson.M{"$eq": bson.A{"$operationType", change.Update}}, bson.M{"$or": bson.A{
			bson.M{"$ne": bson.A{bson.M{"$type": "$fullDocument"}, "object"}},
			bson.M{"$anyElementTrue": bson.A{bson.M{"$map": bson.M{"input": paths, "in": filtered}}}},
		}}}},
	}}
}

// unwrap puts in each wrapper's place what the pipeline makes of its event.
func (s *stream) unwrap(ctx context.Context, events []bsoncore.Document) ([]bsoncore.Document, error) {
	if s.spec.Deletes == nil || !s.filter.OnDocuments {
		return events, nil
	}
	var wrapped []change.Event
	for _, raw := range events {
		if inner, found := raw.Lookup(wrapperField).DocumentOK(); found {
			wrapped = append(wrapped, change.Event{})
			if err := wrapped[len(wrapped)-1].Parse(inner); err != nil {
				return nil, err
			}
		}
	}
	if len(wrapped) == 0 {
		return events, nil
	}
	outcomes, err := s.filterEvents(ctx, wrapped)
	if mongodb.Rejected(err) && len(events) == 1 { // with more, the stream reads them again one at a time
		return nil, &EventError{Namespace: wrapped[0].Namespace(), Position: tokenOf(events[0]), Err: PipelineError(err)}
	}
	if err != nil {
		return nil, err
	}
	var left []bsoncore.Document
	for _, raw := range events {
		if raw.Lookup(wrapperField).Type != 0 {
			raw = outcomes[tokenOf(raw)]
		}
		if raw != nil {
			left = append(left, raw)
		}
	}
	return left, nil
}

// filterEvents returns, by token, the events that pass the pipeline, and a
// stand-in for each that only its document keeps from passing.
func (s *stream) filterEvents(ctx context.Context, events []change.Event) (map[change.Position]bsoncore.Document, error) {
	outcomes, err := s.passing(ctx, s.spec.Pipeline, events, func(event *change.Event) bool {
		return event.Document != nil || !s.spec.Deletes(event.Namespace())
	})
	if err != nil {
		return nil, err
	}
	unmatched := func(event *change.Event) bool {
		return outcomes[change.Position(event.Position)] == nil && s.spec.Deletes(event.Namespace())
	}
	wanted, err := s.passing(ctx, s.filter.Events, events, unmatched)
	for i := range events {
		if position := change.Position(events[i].Position); wanted[position] != nil {
			outcomes[position] = standIn(&events[i])
		}
	}
	return outcomes, err
}

// passing returns, by token, what a pipeline leaves of the chosen events.
func (s *stream) passing(ctx context.Context, pipeline Pipeline, events []change.Event, chosen func(*change.Event) bool) (map[change.Position]bsoncore.Document, error) {
	var left []bsoncore.Document
	sent := map[change.Position]bool{}
	for i := range events {
		if chosen(&events[i]) {
			left, sent[change.Position(events[i].Position)] = append(left, events[i].Raw), true
		}
	}
	if pipeline != "" {
		var err error
		left, err = s.Through(ctx, pipeline, events[0].Namespace(), left)
		if err != nil {
			return nil, err
		}
	}
	byToken := make(map[change.Position]bsoncore.Document, len(left))
	for _, event := range left {
		if !sent[tokenOf(event)] {
			return nil, change.ErrNoKey
		}
		byToken[tokenOf(event)] = event
	}
	return byToken, nil
}

// standIn returns the delete of a document that does not match. An update whose
// document the server has not found stays one, since a new shard key can be the cause.
func standIn(event *change.Event) bsoncore.Document {
	op := change.Delete
	if event.Op == change.Update && event.Document == nil {
		op = change.Update
	}
	return change.AppendRelabelled(nil, event.Raw, op, "fullDocument", "updateDescription")
}
