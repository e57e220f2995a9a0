package source

import (
	"context"
	"fmt"
	"regexp"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// blame finds the event on which the stream keeps failing, so that only its
// collection need stop. The server's error does not say. It lists the coming
// events without their contents, and asks for each alone.
//
// It returns nil if no event is at fault, or it cannot tell just now.
func (s *stream) blame(ctx context.Context, cause error) *EventError {
	listing := Spec{Scope: s.spec.Scope, Selector: s.spec.Selector, Without: s.spec.Without, tokensOnly: true}
	cursor, err := s.open(ctx, listing, opening{from: s.from, invalidated: s.invalidated, size: 1, exact: true})
	if err != nil {
		return nil
	}
	defer cursor.close()
	for !cursor.invalidated() && ctx.Err() == nil {
		events, _, err := cursor.next(ctx, s.patience)
		if mongodb.Code(err) == mongodb.CodeTooLarge {
			return s.blameID(ctx, listing, err)
		}
		var event change.Event
		if len(events) == 0 || event.Parse(events[0]) != nil {
			return nil
		}
		position := change.Position(event.Position)
		if position <= s.from {
			continue
		}
		passed, err := s.askFor(ctx, position)
		if err != nil && mongodb.Code(err) == mongodb.Code(cause) {
			return &EventError{Namespace: event.Namespace(), Position: position, Err: withoutValues(cause)}
		}
		if err != nil || len(passed) > 0 || s.spec.Pipeline == "" {
			return nil
		}
		s.from, s.invalidated = position, "" // the pipeline filters it out
	}
	return nil
}

var confession = regexp.MustCompile(`<(82[0-9A-F]+) (?s:(.*))>`)

// blameID names an event whose _id is so large that no reply can hold even its
// token. The only way out of the server is an error's text, so it has a
// conversion fail on the start of the token and the namespace.
func (s *stream) blameID(ctx context.Context, listing Spec, cause error) *EventError {
	const stages = `[{"$match":{"$expr":{"$gt":[{"$strLenBytes":"$_id._data"},1000000]}}},
		{"$set":{"ns":{"$toInt":{"$concat":["<",{"$substrBytes":["$_id._data",0,1000]}," ","$ns.db",".","$ns.coll",">"]}}}}]`
	if err := listing.Pipeline.UnmarshalText([]byte(stages)); err != nil {
		return nil
	}
	cursor, err := s.open(ctx, listing, opening{from: s.from, invalidated: s.invalidated, size: 1, exact: true})
	if err != nil {
		return nil
	}
	defer cursor.close()
	_, _, err = cursor.next(ctx, s.patience)
	parts := confession.FindStringSubmatch(fmt.Sprint(err))
	if parts == nil {
		return nil
	}
	culprit := &EventError{Position: change.Position(parts[1] + "FF"), Err: withoutValues(cause)}
	_ = culprit.Namespace.UnmarshalText([]byte(parts[2]))
	return culprit
}

// askFor returns what the stream delivers for the event at a position.
func (s *stream) askFor(ctx context.Context, position change.Position) ([]bsoncore.Document, error) {
	alone := s.spec
	alone.only, alone.Eager = position, true
	cursor, err := s.open(ctx, alone, opening{from: position, size: 1, split: s.split})
	if err != nil {
		return nil, err
	}
	defer cursor.close()
	for {
		events, token, err := cursor.next(ctx, s.patience)
		if err != nil || len(events) > 0 || token.Time().After(position.Time()) {
			return events, err
		}
	}
}

// withoutValues words a failure by its code alone. The server's text can quote
// a field's value, which may be masked.
func withoutValues(err error) error {
	const codeUnsplittable = 7182500
	if number := mongodb.Code(err); number == mongodb.CodeTooLarge || number == codeUnsplittable {
		return fmt.Errorf("MongoDB cannot deliver an event over 16 MB (error %d): it splits none before 6.0.9, and none whose _id or largest field is too large", number)
	}
	return PipelineError(err)
}

// PipelineError words the server's failure to run a pipeline on one document.
func PipelineError(err error) error {
	return fmt.Errorf("TAILRACE_PIPELINE fails on a document with MongoDB error %d, whose text is in the server's log; mend the pipeline", mongodb.Code(err))
}
