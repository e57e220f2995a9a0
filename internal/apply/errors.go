package apply

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// A reason is the kind of error for which a topic is parked.
type reason string

const (
	refused   reason = "refused" // the target collection is not ours to write
	badRecord reason = "bad-record"
	gap       reason = "gap"
	mismatch  reason = "misfit"
	rejected  reason = "rejected"
)

// A parkError parks a topic until a later attempt gets past it.
type parkError struct {
	reason  reason
	message string

	// These are set where one record is at fault and, for the last two, says so.
	at        *recordID
	sent      time.Time
	namespace change.Namespace
	position  change.Position
}

func (f *parkError) Error() string { return f.message }

func refusal(format string, values ...any) error {
	return &parkError{reason: refused, message: fmt.Sprintf(format, values...)}
}

// parkError returns the error that parks the topic at a record. The remedy may be empty.
func (r *record) parkError(why reason, cause error, remedy string) *parkError {
	remedies := []string{}
	if remedy != "" {
		remedies = append(remedies, remedy)
	}
	// An archive has no cutoff that would get a snapshot past a rejected write.
	if r.position != "" && (why != rejected || !r.collection.Archive) {
		remedies = append(remedies, fmt.Sprintf("`tailrace snapshot %s` at the source has the collection copied again", r.namespace.ShellWord()))
	}
	remedies = append(remedies, fmt.Sprintf("TAILRACE_APPLY_SKIP=%s passes over this record", r.recordID))
	return &parkError{reason: why, at: new(r.recordID), sent: r.sent, namespace: r.namespace, position: r.position,
		message: fmt.Sprintf("topic %s, partition %d, offset %d, key %.200s: %v; %s",
			r.topic, r.partition, r.offset, strings.ToValidUTF8(string(r.key), "\uFFFD"), cause, strings.Join(remedies, "; "))}
}

var (
	errFenced = errors.New("another instance has taken the topic")
	// errTopicChanged ends a session whose collections or partitions are out of date.
	errTopicChanged = errors.New("the topic has changed")
	// errCompacted ends a session that took a topic in the document format for one that keeps its tombstones.
	errCompacted = fmt.Errorf("%w: it is compacted", errTopicChanged)
)

// needsDDL ends a session at a record that needs a collection created or dropped.
type needsDDL struct{ record *record }

func (needsDDL) Error() string { return errTopicChanged.Error() }
func (needsDDL) Unwrap() error { return errTopicChanged }

// targetReplaced ends a session whose target collection is no longer the one that it began with.
type targetReplaced struct{ source change.Namespace }

func (t targetReplaced) Error() string {
	return fmt.Sprintf("the target of %s has been dropped or replaced", t.source)
}

func isMismatch(err error) bool {
	stop, parks := errors.AsType[*parkError](err)
	return parks && stop.reason == mismatch
}

// The server's error codes that change what we do.
const (
	codeNoNamespace = 26
	codeNoIndex     = 27
	codeExists      = 48
	codeOtherUUID   = 361
)

func hasCode(err error, codes ...int) bool {
	answer, answered := errors.AsType[mongo.ServerError](err)
	for _, code := range codes {
		if answered && answer.HasErrorCode(code) {
			return true
		}
	}
	return false
}

// transient reports whether a transaction is certain to have failed, and may succeed if made again.
func transient(err error) bool {
	labeled, ok := errors.AsType[mongo.LabeledError](err)
	return ok && labeled.HasErrorLabel("TransientTransactionError")
}

// commandError gives a failed write the form of a failed command, and cuts off the
// documents that the server's messages go on to quote.
func commandError(err error, on change.Namespace) error {
	answer, answered := errors.AsType[mongo.CommandError](err)
	if written, ok := errors.AsType[mongo.WriteException](err); ok && len(written.WriteErrors) > 0 {
		first := written.WriteErrors[0]
		answer = mongo.CommandError{Code: int32(first.Code), Message: first.Message, Labels: written.Labels}
		answered = true
	}
	if !answered {
		return err
	}
	answer.Message, _, _ = strings.Cut(answer.Message, "{")
	if mongodb.Unauthorized(answer) {
		answer.Message = fmt.Sprintf("grant the target's user readWrite and dbAdmin on the database %s", on.Database)
	}
	answer.Message = strings.TrimRight(answer.Message, ": ")
	return answer
}
