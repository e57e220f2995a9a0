package sink

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"
	"github.com/segmentio/kafka-go/protocol/rawproduce"

	"tailrace/internal/broker"
)

// partitionOverhead is what a request takes for a batch beside its bytes and its topic's name, at most.
const partitionOverhead = 2 + 4 + 4 + prefixSize

var errUnlisted = errors.New("the broker's reply leaves the partition out")

// A produceRequest has at most one batch for each partition of one leader.
type produceRequest struct {
	batches []queuedBatch
	size    int // bytes, but for the header and the first partition's overhead
}

// A queuedBatch is a packed batch in a request.
type queuedBatch struct {
	*batch
	queue  *partitionQueue
	behind int   // so many of the queue's records come before it
	result error // nil for an acknowledgement
}

// add takes a batch if it keeps the request within a size, or is the first.
func (r *produceRequest) add(next queuedBatch, target int) bool {
	size := next.packedSize()
	if len(r.batches) > 0 {
		size += r.size + partitionOverhead + len(next.queue.topic)
		if size > target {
			return false
		}
	}
	r.batches = append(r.batches, next)
	r.size = size
	return true
}

// encode stamps the batches. transactionalID is "" for plain ones.
func (r *produceRequest) encode(e *epoch, transactionalID string, timeout time.Duration) *rawproduce.Request {
	request := &rawproduce.Request{TransactionalID: transactionalID, Acks: int16(kafka.RequireAll), Timeout: int32(timeout.Milliseconds())}
	var flags protocol.Attributes
	if transactionalID != "" {
		flags = protocol.Transactional
	}
	slices.SortFunc(r.batches, func(a, b queuedBatch) int { return cmp.Compare(a.queue.topic, b.queue.topic) })
	for i, b := range r.batches {
		if i == 0 || b.queue.topic != r.batches[i-1].queue.topic {
			request.Topics = append(request.Topics, rawproduce.RequestTopic{Topic: b.queue.topic})
		}
		stamped := b.stamp(e.identity, sequenceAfter(e.sequence(b.queue.destination), b.behind), flags, time.Now())
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, rawproduce.RequestPartition{
			Partition: int32(b.queue.partition),
			RecordSet: protocol.RawRecordSet{Reader: bytes.NewReader(stamped)},
		})
	}
	return request
}

// answer gives each batch its result.
func (r *produceRequest) answer(reply *produce.Response) {
	results := make(map[destination]error, len(r.batches))
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			message := partition.ErrorMessage
			if len(partition.RecordErrors) > 0 {
				message = cmp.Or(partition.RecordErrors[0].BatchIndexErrorMessage, message)
			}
			results[destination{topic.Topic, int(partition.Partition)}] = broker.Fault(partition.ErrorCode, message)
		}
	}
	for i, b := range r.batches {
		result, listed := results[b.queue.destination]
		if !listed {
			result = errUnlisted
		}
		r.batches[i].result = result
	}
}

// fail gives each batch the error of the request as a whole.
func (r *produceRequest) fail(err error) {
	for i := range r.batches {
		r.batches[i].result = err
	}
}
