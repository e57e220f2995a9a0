package sink

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"

	"tailrace/internal/broker"
)

var (
	// ErrFenced ends a producer: another has taken its transactional id, or the
	// id has expired. The caller confirms that the work is still its own before
	// it calls Open again.
	ErrFenced = errors.New("another producer has taken over, or the transactional id has expired")

	// ErrAborted ends a transaction that timed out, was overtaken by a newer
	// epoch, or has an unknown outcome. The caller calls Renew, which settles it
	// and tells whether the producer has been replaced.
	ErrAborted = errors.New("the transaction did not commit for certain")

	// ErrOvertaken is the ErrAborted of a transaction that the coordinator has
	// already ended, for its timeout or for a successor. A Renew would abort that
	// successor's transaction before it was refused, so it is better to ask others first.
	ErrOvertaken = fmt.Errorf("%w: its epoch has passed", ErrAborted)

	// ErrTooLarge is the fault of a topic that refused a record for its size.
	ErrTooLarge = errors.New("a record is too large")
)

// RefusedError names the topics that refused records for good. Everything for
// the other topics was acknowledged, nothing went to a partition after its
// refused batch, and the producer or transaction stays usable.
type RefusedError struct{ Topics map[string]error }

func (e *RefusedError) Error() string {
	var causes []string
	for _, topic := range slices.Sorted(maps.Keys(e.Topics)) {
		causes = append(causes, fmt.Sprintf("topic %q refused: %v", topic, e.Topics[topic]))
	}
	return strings.Join(causes, "; ")
}

func (e *RefusedError) Unwrap() []error { return slices.Collect(maps.Values(e.Topics)) }

// refusals are the topics that have refused so far.
type refusals map[string]error

func (r refusals) err() error {
	if len(r) == 0 {
		return nil
	}
	return &RefusedError{r}
}

func exceedsRequest(size int) error {
	if size > broker.LargestBatch {
		return fmt.Errorf("%w: it takes %d bytes, more than the 100 MiB of a Kafka request; compress it or leave fields out", ErrTooLarge, size)
	}
	return fmt.Errorf("%w: it takes %d bytes, and a request of that size is above TAILRACE_KAFKA_MAX_REQUEST or makes the broker hang up; "+
		"raise that setting or the broker's socket.request.max.bytes, or leave fields out", ErrTooLarge, size)
}

func exceedsTopic(partition, size int) error {
	return fmt.Errorf("%w: it takes %d bytes in partition %d; raise the topic's max.message.bytes (and segment.bytes) above that", ErrTooLarge, size, partition)
}

func tooLargeForTopic(err error) bool {
	return errors.Is(err, kafka.MessageSizeTooLarge) || errors.Is(err, kafka.RecordListTooLarge)
}

// refusalOf returns a partition's fault with its remedy, or nil if a retry may pass.
func refusalOf(topic string, fault error) error {
	switch code, _ := errors.AsType[kafka.Error](fault); code {
	case kafka.TopicAuthorizationFailed:
		return broker.Denied("Write", "topic", topic)
	case kafka.ClusterAuthorizationFailed:
		return broker.DeniedIdempotence()
	case kafka.InvalidRecord, kafka.InvalidTopic:
		return fmt.Errorf("%w; change the topic's settings or choose another topic", fault)
	case kafka.UnsupportedCompressionType:
		return fmt.Errorf("%w; choose another TAILRACE_COMPRESSION, such as gzip", fault)
	case kafka.UnsupportedForMessageFormat:
		return fmt.Errorf("%w; raise the topic's message.format.version to 0.11 or later, or set TAILRACE_COMPRESSION=gzip where a service takes no other", fault)
	case kafka.UnsupportedVersion:
		return fmt.Errorf("%w; the topic must take idempotent and transactional writes, so choose one of another kind", fault)
	case kafka.PolicyViolation:
		return fmt.Errorf("%w; ask the cluster's operator to allow these records, or choose another topic", fault)
	default:
		return nil
	}
}

// notWritten reports whether a broker's answer proves that it did not append the batch.
func notWritten(result error) bool {
	return endsEpoch(result) || tooLargeForTopic(result) || refusalOf("", result) != nil
}

// endsEpoch reports whether a broker said that the epoch, its sequences or its
// transaction cannot go on. Only the coordinator can tell whether that is
// because the producer was replaced.
func endsEpoch(err error) bool {
	code, _ := errors.AsType[kafka.Error](err)
	switch code {
	case kafka.OutOfOrderSequenceNumber, kafka.UnknownProducerId, kafka.InvalidProducerEpoch,
		kafka.ProducerFenced, kafka.InvalidTransactionState, kafka.InvalidProducerIDMapping:
		return true
	default:
		return false
	}
}
