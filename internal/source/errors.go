package source

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/internal/change"
)

// The server's error codes that change what we do.
const (
	codeUnauthorized      = 13
	codeNoNamespace       = 26
	codeSnapshotTooOld    = 239
	codeSnapshotPending   = 246
	codeStaleChunkHistory = 250
	codeHistoryLost       = 286
	codeOtherUUID         = 361
	codeTooLarge          = 10334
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

// code returns the server's code for err, or 0 if it did not answer.
func code(err error) int32 {
	var answer mongo.CommandError
	if errors.As(err, &answer) {
		return answer.Code
	}
	return 0
}

// Unauthorized reports whether the user lacks a privilege.
func Unauthorized(err error) bool { return code(err) == codeUnauthorized }

// Rejected reports whether the server understood a request and will never
// carry it out, as opposed to being unable to just now.
func Rejected(err error) bool {
	// Unreachable hosts, shutdowns, elections, timeouts, killed work and stale routing.
	passing := []int32{0, 6, 7, 13, 18, 24, 43, 50, 63, 89, 91, 109, 133, 134, 136, 150, 175, 189, 211, 234, 237,
		249, 262, 280, 358, 391, 462, 9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436}
	var answer mongo.CommandError
	return errors.As(err, &answer) && !slices.Contains(passing, answer.Code) && !answer.HasErrorLabel("ResumableChangeStreamError")
}

// explain names the missing privilege. The server's own text repeats the whole
// command, with any values in it, and not what to grant.
func explain(err error, actions string, on change.Namespace) error {
	if !Unauthorized(err) {
		return err
	}
	return mongo.CommandError{Code: codeUnauthorized, Name: "Unauthorized", Message: fmt.Sprintf(
		"the MongoDB user is not authorized: grant it %s on {db: %q, collection: %q}", actions, on.Database, on.Collection)}
}
