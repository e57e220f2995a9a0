package source

import (
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

var (
	// ErrHistoryLost says that the oplog no longer reaches back to a position.
	ErrHistoryLost = errors.New("the oplog no longer holds the stored position")
	// ErrNoSnapshot says that a cluster time cannot be read at; a later one can.
	ErrNoSnapshot = errors.New("MongoDB has no snapshot for that time")
)

// EventError is an event that the server fails to deliver, however often it is asked.
type EventError struct {
	Namespace change.Namespace
	Position  change.Position
	Err       error
}

func (e *EventError) Error() string { return e.Err.Error() }
func (e *EventError) Unwrap() error { return e.Err }

// explain names the missing privilege. The server's own text repeats the whole
// command, with any values in it, and not what to grant.
func explain(err error, actions string, on change.Namespace) error {
	if !mongodb.Unauthorized(err) {
		return err
	}
	return mongo.CommandError{Code: mongodb.CodeUnauthorized, Name: "Unauthorized", Message: fmt.Sprintf(
		"the MongoDB user is not authorized: grant it %s on {db: %q, collection: %q}", actions, on.Database, on.Collection)}
}

// withoutValues words a failure by its code alone. The server's text can quote
// a field's value, which may be masked.
func withoutValues(err error) error {
	const codeUnsplittable = 7182500
	if code := mongodb.Code(err); code == mongodb.CodeTooLarge || code == codeUnsplittable {
		return tooLarge(code)
	}
	return PipelineError(err)
}

func tooLarge(code int32) error {
	return fmt.Errorf("MongoDB cannot deliver an event over 16 MB (error %d): it splits none before 6.0.9, and none whose _id or largest field is too large", code)
}

// PipelineError words the server's failure to run a pipeline on one document.
func PipelineError(err error) error {
	return fmt.Errorf("TAILRACE_PIPELINE fails on a document with MongoDB error %d, whose text is in the server's log; fix the pipeline", mongodb.Code(err))
}
