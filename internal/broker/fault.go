package broker

import (
	"errors"
	"fmt"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
)

// Faults of a topic that no retry fixes.
var (
	ErrNoTopic  = errors.New("no such topic")
	ErrCollides = errors.New("its name collides with another topic's, because Kafka treats . and _ alike")
	ErrDenied   = errors.New("access denied")
)

// Fault returns the error for a code in a reply, or nil for none. It matches the
// kafka.Error of that code. message is the broker's own, where it sends one.
func Fault(code int16, message string) error {
	if code == 0 {
		return nil
	}
	fault := &codedError{kafka.Error(code), message}
	switch fault.code {
	case kafka.UnknownTopicOrPartition, kafka.LeaderNotAvailable, kafka.NotLeaderForPartition, kafka.OffsetNotAvailable,
		kafka.GroupLoadInProgress, kafka.GroupCoordinatorNotAvailable, kafka.NotCoordinatorForGroup, kafka.NotController,
		kafka.ConcurrentTransactions, kafka.NotEnoughReplicas,
		kafka.RebalanceInProgress, kafka.MemberIDRequired, kafka.UnknownMemberId, kafka.IllegalGeneration:
		return Routine(fault)
	default:
		return fault
	}
}

type codedError struct {
	code    kafka.Error
	message string
}

func (e *codedError) Unwrap() error { return e.code }

func (e *codedError) Error() string {
	text := fmt.Sprintf("Kafka error %d (%s)", int(e.code), e.code.Title())
	if e.message != "" {
		text += ": " + e.message
	}
	return text
}

// Denied returns an ErrDenied that names the missing ACL.
func Denied(operation, resource, name string) error {
	return fmt.Errorf("%w: grant this Kafka user the ACL %s on %s %q", ErrDenied, operation, resource, name)
}

// DeniedIdempotence returns the ErrDenied of a cluster that wants an ACL for idempotent writes, as Kafka did before 2.8.
func DeniedIdempotence() error { return Denied("IdempotentWrite", "cluster", "kafka-cluster") }

// Terminal reports whether err is a topic's fault that no retry fixes.
func Terminal(err error) bool {
	return errors.Is(err, ErrNoTopic) || errors.Is(err, ErrDenied)
}

func stopIfTerminal(err error) error {
	if Terminal(err) || errors.Is(err, ErrUnsupported) {
		return backoff.Permanent(err)
	}
	return err
}
