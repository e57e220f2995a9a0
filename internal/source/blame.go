package source

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// blame finds the event on which the stream keeps failing, so that only its
// collection need stop. The server's error does not say. It lists the coming
// events without their contents, and asks for each alone.
//
// It returns nil if no event is at fault, or it cannot tell just now.
func (s *stream) blame(ctx context.Context, cause error) *EventError {
	listing := Spec{Scope: s.spec.Scope, Selector: s.spec.Selector, Without: s.spec.Without, tokensOnly: true}
	cursor, err := s.open(ctx, listing, opening{from: s.from, invalidated: s.invalidated, size: 1})
	if err != nil {
		return nil
	}
	defer cursor.close()
	for !cursor.invalidated() && ctx.Err() == nil {
		events, _, err := cursor.next(ctx, s.patience)
		if Rejected(err) && code(err) != codeHistoryLost {
			return &EventError{Err: withoutValues(err)}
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
		if err != nil && code(err) == code(cause) {
			return &EventError{Namespace: event.Namespace(), Position: position, Err: withoutValues(cause)}
		}
		if err != nil || len(passed) > 0 {
			return nil
		}
		s.from, s.invalidated = position, "" // the pipeline filters it out
	}
	return nil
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
		if err != nil || len(events) > 0 || !token.Time().Before(position.Time()) {
			return events, err
		}
	}
}

// withoutValues words a failure by its code alone. The server's text can quote
// a field's value, which may be masked.
func withoutValues(err error) error {
	const codeUnsplittable = 7182500
	if number := code(err); number == codeTooLarge || number == codeUnsplittable {
		return fmt.Errorf("MongoDB cannot deliver an event over 16 MB (error %d): it splits none before 6.0.9, and none whose _id or largest field is too large", number)
	}
	return PipelineError(err)
}

// PipelineError words the server's failure to run a pipeline on one document.
func PipelineError(err error) error {
	return fmt.Errorf("TAILRACE_PIPELINE fails on a document with MongoDB error %d, whose text is in the server's log; mend the pipeline", code(err))
}
