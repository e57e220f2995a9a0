package mongodb

import (
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// The server's error codes that change what we do.
const (
	CodeUnauthorized      = 13
	CodeNoNamespace       = 26
	CodeTimeExpired       = 50
	CodeSnapshotTooOld    = 239
	CodeSnapshotPending   = 246
	CodeStaleChunkHistory = 250
	CodeMigrationConflict = 272
	CodeChangeStreamFatal = 280
	CodeHistoryLost       = 286
	CodeOtherUUID         = 361
	CodeTooLargeForCache  = 388
	CodeShardRemoved      = 464
	CodeTooLarge          = 10334

	// codeAtlas is every refusal by the proxy in front of Atlas Free and Flex clusters.
	codeAtlas = 8000
)

// transientCodes are those with which the same request may succeed later. They
// follow the categories of the server's src/mongo/base/error_codes.yml, and a
// code stands under the first category that has it. The list is of these and not
// of the lasting ones because an expression can fail with any of thousands.
var transientCodes = slices.Concat(
	// RetriableError, which includes NetworkError and NotPrimaryError.
	[]int32{6, 7, 89, 91, 134, 189, 262, 317, 358, 384, 402, 406, 407, 412, 453, 462, 9001, 10107, 11600, 11602, 13435, 13436, 50915, 91331, 10045600},
	// Interruption.
	[]int32{24, 50, 237, 279, 281, 282, 290, 355, 11601, 46841},
	// ExceededTimeLimitError and NetworkTimeoutError.
	[]int32{202},
	// CancellationError and ShutdownError.
	[]int32{90, 310, 312, 333},
	// SystemOverloadedError.
	[]int32{433, 449, 450, 473},
	// CursorInvalidatedError, but for OperationFailed, which is also the code of lasting failures.
	[]int32{43, 175, 314},
	// NeedRetargettingError.
	[]int32{150, 13388},
	// SnapshotError: a later cluster time can be read at.
	[]int32{CodeSnapshotTooOld, CodeSnapshotPending, CodeStaleChunkHistory, CodeMigrationConflict},

	// These have no category. Logins and privileges, which an operator can put right.
	[]int32{CodeUnauthorized, 18, 211, 391},
	// The replica set or the routing is changing.
	[]int32{63, 70, 94, 109, 133, 145, 199, 203, 216, 234, 249, 319, 338, 343, 414, 10058, 56846},
	// The cursor was overtaken, or is still in use.
	[]int32{136, 143},
	// Another operation is in the way, or a majority is slow.
	[]int32{46, 64, 112, 117, 215, 267, 276, 12586, 12587},
	// The server is short of sessions, files, cache or disk.
	[]int32{261, 264, 365, 14031},
)

// transientLabels let a server say the same of a code that is newer than the list.
var transientLabels = []string{
	"NetworkError", "ResumableChangeStreamError", "RetryableError", "RetryableWriteError", "SystemOverloadedError", "TransientTransactionError",
}

// Code returns the server's code for err, or 0 if it did not answer.
func Code(err error) int32 {
	answer, _ := errors.AsType[mongo.CommandError](err)
	return answer.Code
}

// Unauthorized reports whether the user lacks a privilege.
func Unauthorized(err error) bool {
	return Code(err) == CodeUnauthorized || atlasSays(err, "not allowed to do action") || atlasSays(err, "not authorized")
}

func atlasSays(err error, text string) bool {
	answer, _ := errors.AsType[mongo.CommandError](err)
	return answer.Code == codeAtlas && strings.Contains(answer.Message, text)
}

// Rejected reports whether the server understood a request and will never
// carry it out, as opposed to being unable to just now.
func Rejected(err error) bool {
	answer, _ := errors.AsType[mongo.CommandError](err)
	if answer.Code == 0 || Unauthorized(err) || atlasSays(err, "bad auth") {
		return false
	}
	return !slices.Contains(transientCodes, answer.Code) && !slices.ContainsFunc(transientLabels, answer.HasErrorLabel)
}
