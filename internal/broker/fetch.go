package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const (
	scanBytes = 2 << 20
	scanWait  = 500 * time.Millisecond
	// scanTimeout is how long a scan waits behind a transaction before it reports that.
	scanTimeout = 10 * time.Second
)

// OutOfRangeError is an offset outside the log, which runs from Start to End.
type OutOfRangeError struct{ Start, End int64 }

func (e *OutOfRangeError) Error() string {
	return fmt.Sprintf("the offset is outside the log, which runs from %d to %d", e.Start, e.End)
}

// Fetch makes one committed read, waiting up to wait for data. It returns about
// maxBytes of records, counted after decompression and rounded up to a whole
// batch, which are the caller's to keep. next passes markers and aborted records.
func (c *Client) Fetch(ctx context.Context, topic string, partition int, offset int64, maxBytes int, wait time.Duration) (records []Record, next int64, err error) {
	reader := logReader{client: c, topic: topic, partition: partition, maxBytes: maxBytes, wait: wait}
	size := 0
	next, err = reader.read(ctx, offset, func(record *Record) error {
		if len(records) > 0 && size >= maxBytes && reader.decoder.index == 0 {
			return errEnough
		}
		size += record.size()
		records = append(records, record.clone())
		return nil
	})
	if err != nil {
		return nil, offset, err
	}
	return records, next, nil
}

// Scan visits the committed records of [from, to), from the log's start if from
// is below it. It waits behind a transaction that is open before to. A record
// is valid during its visit only.
func (c *Client) Scan(ctx context.Context, topic string, partition int, from, to int64, visit func(*Record) error) error {
	reader := logReader{client: c, topic: topic, partition: partition, maxBytes: scanBytes, wait: scanWait}
	for moved := time.Now(); from < to; {
		next, err := reader.read(ctx, from, func(record *Record) error {
			if record.Offset >= to {
				return errEnough
			}
			return visit(record)
		})
		if outside, ok := errors.AsType[*OutOfRangeError](err); ok && from < outside.Start {
			next = outside.Start
		} else if err != nil {
			return err
		}
		if next > from {
			from = next
			moved = time.Now()
		} else if reader.throttled {
			moved = time.Now()
		} else if time.Since(moved) > scanTimeout {
			report(ctx, fmt.Errorf("an open transaction holds up partition %d of topic %q at offset %d; "+
				"if it outlasts its timeout, look for it with kafka-transactions.sh list and find-hanging", partition, topic, from))
		}
	}
	return nil
}

// A logReader fetches from one partition, and reuses its buffers.
type logReader struct {
	client    *Client
	topic     string
	partition int
	maxBytes  int
	wait      time.Duration
	frame     []byte
	decoder   decoder
	throttled bool // a quota emptied the last reply
}

// fetched is a partition's share of a Fetch reply.
type fetched struct {
	throttleMillis int32
	aborted        []abortedTransaction
	log            []byte
}

func (r *logReader) read(ctx context.Context, offset int64, visit func(*Record) error) (next int64, err error) {
	var reply fetched
	err = Retry(ctx, func() (err error) {
		reply, err = r.fetch(ctx, offset)
		if err != nil {
			r.client.Reroute(r.topic)
		}
		if errors.Is(err, kafka.OffsetOutOfRange) {
			err = r.outOfRange(ctx, offset)
		}
		return stopIfTerminal(err)
	})
	if err == nil {
		next, err = r.decoder.walk(reply, offset, visit)
	}
	if err != nil {
		return offset, fmt.Errorf("read partition %d of topic %q: %w", r.partition, r.topic, err)
	}
	return next, nil
}

func (r *logReader) fetch(ctx context.Context, offset int64) (fetched, error) {
	leader, err := r.client.Leader(ctx, r.topic, r.partition)
	if err != nil {
		return fetched{}, err
	}
	limit := int32(min(max(r.maxBytes, 1), math.MaxInt32))
	request := &fetch.Request{
		ReplicaID: -1, SessionEpoch: -1, IsolationLevel: int8(kafka.ReadCommitted),
		MaxWaitTime: int32(r.wait.Milliseconds()), MinBytes: 1, MaxBytes: limit,
		Topics: []fetch.RequestTopic{{Topic: r.topic, Partitions: []fetch.RequestPartition{{
			Partition: int32(r.partition), FetchOffset: offset, PartitionMaxBytes: limit,
			CurrentLeaderEpoch: -1, LogStartOffset: -1,
		}}}},
	}
	var reply fetched
	var fault error
	err = r.client.pool(leader).use(ctx, func(conn *connection) error {
		return conn.roundTrip(ctx, []protocol.Message{request}, r.wait, r.frame, func(raw response) error {
			r.frame = raw.frame
			reply, fault = parseFetch(raw.body())
			conn.mute(reply.throttleMillis)
			return nil
		})
	})
	if err != nil {
		return fetched{}, err
	}
	r.throttled = reply.throttleMillis > 0
	Sleep(ctx, time.Duration(reply.throttleMillis)*time.Millisecond)
	if errors.Is(fault, kafka.TopicAuthorizationFailed) {
		fault = Denied("Read", "topic", r.topic)
	}
	return reply, cmp.Or(fault, ctx.Err())
}

// outOfRange asks for the log's span, which the refusal does not carry.
func (r *logReader) outOfRange(ctx context.Context, offset int64) error {
	spans, err := r.client.spans(ctx, r.topic, kafka.FirstOffset)
	if err != nil {
		return err
	}
	if r.partition < len(spans) {
		if span := spans[r.partition]; offset < span.Start || offset > span.End {
			return backoff.Permanent(&OutOfRangeError{span.Start, span.End})
		}
	}
	return Routine(errors.New("the log changed while it was read"))
}

// parseFetch reads a reply of version 10 to a request for one partition.
func parseFetch(body []byte) (reply fetched, err error) {
	w := wire{rest: body}
	reply.throttleMillis = w.int32()
	if err := Fault(int16(w.fixed(2)), ""); err != nil {
		return reply, err
	}
	w.take(4)                         // session
	if w.fixed(4) == 0 && !w.broken { // a quota empties the reply
		return reply, nil
	}
	w.take(w.fixed(2)) // topic
	w.take(4 + 4)      // partition count and index
	if err := Fault(int16(w.fixed(2)), ""); err != nil {
		return reply, err
	}
	w.take(3 * 8) // high watermark, last stable offset, log start
	for count := w.fixed(4); count > 0 && !w.broken; count-- {
		reply.aborted = append(reply.aborted, abortedTransaction{producer: w.fixed(8), firstOffset: w.fixed(8)})
	}
	reply.log = w.take(w.fixed(4))
	if w.broken {
		return reply, errMalformed
	}
	return reply, nil
}
