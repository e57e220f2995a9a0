package mongodb

import (
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// The server's error codes that change what we do.
const (
	CodeUnauthorized      = 13
	CodeNoNamespace       = 26
	CodeSnapshotTooOld    = 239
	CodeSnapshotPending   = 246
	CodeStaleChunkHistory = 250
	CodeHistoryLost       = 286
	CodeOtherUUID         = 361
	CodeTooLarge          = 10334
)

// Code returns the server's code for err, or 0 if it did not answer.
func Code(err error) int32 {
	var answer mongo.CommandError
	if errors.As(err, &answer) {
		return answer.Code
	}
	return 0
}

// Unauthorized reports whether the user lacks a privilege.
func Unauthorized(err error) bool { return Code(err) == CodeUnauthorized }

// Rejected reports whether the server understood a request and will never
// carry it out, as opposed to being unable to just now.
func Rejected(err error) bool {
	// Unreachable hosts, shutdowns, elections, timeouts, killed work and stale routing.
	passing := []int32{0, 6, 7, 13, 18, 24, 43, 50, 63, 89, 91, 109, 133, 134, 136, 150, 175, 189, 211, 234, 237,
		249, 262, 280, 358, 391, 462, 9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436}
	var answer mongo.CommandError
	return errors.As(err, &answer) && !slices.Contains(passing, answer.Code) && !answer.HasErrorLabel("ResumableChangeStreamError")
}
