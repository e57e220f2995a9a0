package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/produce"
	"github.com/segmentio/kafka-go/protocol/rawproduce"

	"tailrace/internal/broker"
)

const (
	requestTarget = 8 << 20 // bytes; kafka-go holds a copy of a request while it is written
	slowestLink   = 1 << 20 // bytes a second that a first attempt allows for
	longestGrace  = time.Minute
)

var errUnlisted = errors.New("the broker's reply leaves the partition out")

// A delivery takes a parcel's lanes to their leaders under one epoch, in rounds
// of one batch a lane.
type delivery struct {
	producer      *Producer
	epoch         *epoch
	transactional bool
	lanes         []*lane
	refused       refusals
	grace         time.Duration // grows with each unanswered round, so that a slow link gets through
}

// A shipment is one request to one leader.
type shipment struct {
	leader  string
	lanes   []*lane
	size    int
	err     error                 // of the request as a whole
	results map[destination]error // nil for an acknowledgement
}

// run returns when every lane is empty or refused. If a partition rejects the
// epoch it returns that error instead, but not before each doubted batch has had
// its answer. It retires an epoch in which a sequence is left unknown.
func (d *delivery) run(ctx context.Context) (err error) {
	for err == nil && len(d.due()) > 0 {
		err = broker.Retry(ctx, func() error { return d.round(ctx) })
	}
	for _, lane := range d.lanes {
		if lane.doubted || lane.stalled != nil {
			d.epoch.retired.Store(true)
		}
		err = cmp.Or(err, lane.stalled)
		lane.doubted, lane.stalled = false, nil
	}
	return cmp.Or(err, d.refused.err())
}

// due returns the lanes to send in the next round.
func (d *delivery) due() []*lane {
	ending := slices.ContainsFunc(d.lanes, func(l *lane) bool { return l.stalled != nil })
	if d.transactional && (ending || d.epoch.retired.Load()) {
		return nil // it will be aborted, so doubts do not matter
	}
	return slices.DeleteFunc(slices.Clone(d.lanes), func(l *lane) bool {
		return len(l.batches) == 0 || l.stalled != nil || !l.doubted && (ending || d.refused[l.topic] != nil)
	})
}

// round returns a passing fault, if there was one.
func (d *delivery) round(ctx context.Context) error {
	shipments, err := d.plan(ctx)
	if err != nil || len(shipments) == 0 {
		return err
	}
	var others sync.WaitGroup
	for _, s := range shipments[1:] {
		others.Go(func() { d.ship(ctx, s) })
	}
	d.ship(ctx, shipments[0])
	others.Wait()
	for _, s := range shipments {
		for _, lane := range s.lanes {
			err = cmp.Or(err, d.settle(lane, s.result(lane)))
		}
	}
	if errors.Is(err, broker.ErrUnanswered) {
		d.grace = min(2*d.grace+time.Second, longestGrace)
	}
	return err
}

func (d *delivery) plan(ctx context.Context) ([]*shipment, error) {
	var shipments []*shipment
	for _, lane := range d.due() {
		leader, err := d.producer.client.Leader(ctx, lane.topic, lane.partition)
		if broker.Terminal(err) {
			d.refuse(lane, err)
			continue
		} else if err != nil {
			return nil, err
		}
		size := lane.batches[0].size()
		if size > largestBatch {
			if packed := lane.batches[0].pack(d.producer.compressor, lane.limit); packed > largestBatch {
				d.refuse(lane, tooLarge(lane.partition, packed))
				continue
			}
		}
		at := slices.IndexFunc(shipments, func(s *shipment) bool { return s.leader == leader })
		if at < 0 {
			shipments = append(shipments, &shipment{leader: leader})
			at = len(shipments) - 1
		}
		if s := shipments[at]; s.size == 0 || s.size+size <= requestTarget {
			s.lanes, s.size = append(s.lanes, lane), s.size+size
		}
	}
	return shipments, nil
}

func (d *delivery) ship(ctx context.Context, s *shipment) {
	wait := d.grace + time.Duration(s.size)*time.Second/slowestLink
	request := d.request(s.lanes)
	// The broker gives up on its replicas before we give up on the broker.
	request.Timeout = int32((wait + broker.Silence - time.Second).Milliseconds())
	reply, err := broker.Call[*produce.Response](ctx, d.producer.client, s.leader, request, wait)
	if s.err = err; err != nil {
		return
	}
	s.results = make(map[destination]error, len(s.lanes))
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			message := partition.ErrorMessage
			if len(partition.RecordErrors) > 0 {
				message = cmp.Or(partition.RecordErrors[0].BatchIndexErrorMessage, message)
			}
			s.results[destination{topic.Topic, int(partition.Partition)}] = broker.Fault(partition.ErrorCode, message)
		}
	}
}

func (d *delivery) request(lanes []*lane) *rawproduce.Request {
	request := &rawproduce.Request{Acks: int16(kafka.RequireAll)}
	var flags protocol.Attributes
	if d.transactional {
		request.TransactionalID, flags = d.producer.id, protocol.Transactional
	}
	slices.SortFunc(lanes, func(a, b *lane) int { return cmp.Compare(a.topic, b.topic) })
	for i, lane := range lanes {
		if i == 0 || lane.topic != lanes[i-1].topic {
			request.Topics = append(request.Topics, rawproduce.RequestTopic{Topic: lane.topic})
		}
		batch := lane.batches[0]
		batch.pack(d.producer.compressor, lane.limit)
		stamped := batch.stamp(d.epoch.identity, d.epoch.sequence(lane.destination), flags, time.Now())
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, rawproduce.RequestPartition{
			Partition: int32(lane.partition),
			RecordSet: protocol.RawRecordSet{Reader: bytes.NewReader(stamped)},
		})
	}
	return request
}

func (s *shipment) result(lane *lane) error {
	if result, listed := s.results[lane.destination]; listed {
		return result
	}
	return cmp.Or(s.err, errUnlisted)
}

// settle applies the result of a lane's first batch, and returns it if it is a passing fault.
func (d *delivery) settle(lane *lane, result error) error {
	batch := lane.batches[0]
	code, _ := errors.AsType[kafka.Error](result)
	switch {
	case result == nil, code == kafka.DuplicateSequenceNumber:
		d.epoch.acknowledge(lane.destination, batch.count)
		batch.release()
		lane.batches, lane.doubted = lane.batches[1:], false
	case endsEpoch(result):
		lane.stalled = fmt.Errorf("partition %d of topic %q: %w", lane.partition, lane.topic, result)
	case code == kafka.MessageSizeTooLarge, code == kafka.RecordListTooLarge:
		if batch.count == 1 {
			d.refuse(lane, tooLarge(lane.partition, batch.pack(d.producer.compressor, lane.limit)))
		} else { // the topic's limit is lower than we were told
			lane.batches = slices.Replace(lane.batches, 0, 1, batch.split()...)
		}
	case code == kafka.TopicAuthorizationFailed:
		d.refuse(lane, broker.Denied("Write", "topic", lane.topic))
	case code == kafka.InvalidRecord, code == kafka.InvalidTopic, code == kafka.UnsupportedCompressionType:
		d.refuse(lane, fmt.Errorf("%w; change the topic's settings or choose another topic", result))
	default:
		return d.doubt(lane, code, result)
	}
	return nil
}

// doubt notes a passing fault. Several codes are sent after the batch has been
// appended, so none is taken for proof that it was not.
func (d *delivery) doubt(lane *lane, code kafka.Error, fault error) error {
	lane.doubted = true
	d.producer.client.Reroute(lane.topic)
	if d.transactional && (errors.Is(fault, broker.ErrUnanswered) || code == kafka.RequestTimedOut) {
		d.epoch.straying.Store(true)
	}
	switch code {
	case kafka.TransactionalIDAuthorizationFailed:
		fault = d.producer.coordinator.Fault(int16(code))
	case kafka.InvalidTimestamp:
		fault = fmt.Errorf("this host's clock disagrees with the broker's: %w", fault)
	default:
	}
	return fmt.Errorf("write to partition %d of topic %q: %w", lane.partition, lane.topic, fault)
}

// refuse ends a lane. If it was doubted it stays so, and run retires the epoch:
// the next batch could otherwise pass for a duplicate of this one.
func (d *delivery) refuse(lane *lane, cause error) {
	d.refused[lane.topic] = cmp.Or(d.refused[lane.topic], cause)
	lane.discard()
}
