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
