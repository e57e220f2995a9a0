package sink

import (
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

	"tailrace/internal/broker"
)

const (
	requestTarget = 8 << 20 // bytes; kafka-go holds a copy of a request while it is written
	slowestLink   = 1 << 20 // bytes a second that a first attempt allows for
	longestGrace  = time.Minute

	// maxInFlight is how many batches of a producer a partition remembers, and so knows as duplicates.
	maxInFlight = 5

	// After so many hang-ups in a row a request is made smaller, and after so many one that cannot be is given up.
	hangUpsToSplit  = 3
	hangUpsToRefuse = 10
)

// A sender takes a record set's queues to their leaders under one epoch, in rounds.
type sender struct {
	producer      *Producer
	epoch         *epoch
	transactional bool
	queues        []*partitionQueue
	refused       refusals
	grace         time.Duration  // grows with each round that times out, so that a slow link gets through
	hangUps       map[string]int // in a row, by leader
	oneAtATime    bool           // a request went unanswered, and only one that is alone shows whether its size was the cause
}

// A leaderRound is what one round sends to one leader, on one connection.
type leaderRound struct {
	leader   string
	queues   []*partitionQueue
	requests []*produceRequest
	oversize []*partitionQueue // those whose first record no request can hold
	answered int               // of requests
	err      error             // of the others
}

// run returns when every queue is empty or refused. If a partition rejects the
// epoch it returns that error instead, but not before each unconfirmed batch has
// had its answer. It retires an epoch in which a sequence is left unknown.
func (s *sender) run(ctx context.Context) (err error) {
	s.hangUps = map[string]int{}
	for err == nil && len(s.due()) > 0 {
		err = broker.Retry(ctx, func() error { return s.round(ctx) })
	}
	for _, queue := range s.queues {
		if queue.unconfirmed > 0 || queue.stalled != nil {
			s.epoch.retired.Store(true)
		}
		err = cmp.Or(err, queue.stalled)
		queue.forgetAttempts()
	}
	return cmp.Or(err, s.refused.err())
}

// due returns the queues to send from in the next round.
func (s *sender) due() []*partitionQueue {
	ending := slices.ContainsFunc(s.queues, func(q *partitionQueue) bool { return q.stalled != nil })
	if s.transactional && (ending || s.epoch.retired.Load()) {
		return nil // it will be aborted, so what was written does not matter
	}
	return slices.DeleteFunc(slices.Clone(s.queues), func(q *partitionQueue) bool {
		return len(q.batches) == 0 || q.stalled != nil || q.unconfirmed == 0 && (ending || s.refused[q.topic] != nil)
	})
}

// round returns a passing fault, if there was one.
func (s *sender) round(ctx context.Context) error {
	rounds, err := s.byLeader(ctx)
	if err != nil || len(rounds) == 0 {
		return err
	}
	var others sync.WaitGroup
	for _, r := range rounds[1:] {
		others.Go(func() { s.produce(ctx, r) })
	}
	s.produce(ctx, rounds[0])
	others.Wait()
	for _, r := range rounds {
		err = cmp.Or(err, s.settle(r))
		s.countHangUp(r)
		s.oneAtATime = s.oneAtATime || r.err != nil
	}
	if errors.Is(err, broker.ErrUnanswered) && !errors.Is(err, broker.ErrHungUp) {
		s.grace = min(2*s.grace+time.Second, longestGrace)
	}
	return err
}

func (s *sender) byLeader(ctx context.Context) ([]*leaderRound, error) {
	var rounds []*leaderRound
	for _, queue := range s.due() {
		leader, err := s.producer.client.Leader(ctx, queue.topic, queue.partition)
		if broker.Terminal(err) {
			s.refuse(queue, err)
			continue
		} else if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(rounds, func(r *leaderRound) bool { return r.leader == leader })
		if at < 0 {
			at = len(rounds)
			rounds = append(rounds, &leaderRound{leader: leader})
		}
		rounds[at].queues = append(rounds[at].queues, queue)
	}
	return rounds, nil
}

// produce makes a leader's requests and gives each batch its result. It touches only that leader's queues.
func (s *sender) produce(ctx context.Context, r *leaderRound) {
	s.fill(r)
	if len(r.requests) == 0 {
		return
	}
	wait := s.grace
	for _, request := range r.requests {
		wait += time.Duration(request.size) * time.Second / slowestLink
	}
	var transactionalID string
	if s.transactional {
		transactionalID = s.producer.id
	}
	messages := make([]protocol.Message, len(r.requests))
	for i, request := range r.requests {
		// The broker gives up on its replicas before we give up on the broker.
		messages[i] = request.encode(s.epoch, transactionalID, wait+broker.Silence-time.Second)
	}
	replies, err := broker.Pipeline[*produce.Response](ctx, s.producer.client, r.leader, messages, wait)
	r.answered = len(replies)
	r.err = err
	for i, reply := range replies {
		r.requests[i].answer(reply)
		s.producer.throttle.note(time.Duration(reply.ThrottleTimeMs) * time.Millisecond)
	}
	for _, request := range r.requests[r.answered:] {
		request.fail(err)
	}
}

// fill packs batches into as many requests as may be in flight.
func (s *sender) fill(r *leaderRound) {
	limits := s.producer.client.RequestLimits()
	target := min(limits.Target, requestTarget)
	most := maxInFlight
	if s.oneAtATime || s.producer.throttle.recent() { // under a quota the first reply would mute the connection under the others
		most = 1
	}
	for _, queue := range r.queues {
		for queue.batches[0].pack(s.producer.compressor, queue.limit) > limits.Target && queue.splittable() {
			queue.split()
		}
		if queue.batches[0].packedSize() > limits.Largest && !queue.restored {
			r.oversize = append(r.oversize, queue)
			continue
		}
		at, behind := 0, 0
		for i, batch := range queue.batches[:s.window(queue)] {
			if at == most || i > 0 && batch.pack(s.producer.compressor, queue.limit) > limits.Target {
				break
			}
			at = r.place(queuedBatch{batch: batch, queue: queue, behind: behind}, at, most, target)
			behind += batch.count
		}
	}
}

// place puts a batch in the first request from an index on that has room, and returns the index after it.
func (r *leaderRound) place(next queuedBatch, from, most, target int) int {
	for at := from; at < most; at++ {
		if at == len(r.requests) {
			r.requests = append(r.requests, &produceRequest{})
		}
		if r.requests[at].add(next, target) {
			return at + 1
		}
	}
	return most
}

// window returns how many of a queue's batches may be in flight. A partition that
// does not know the producer accepts any sequence, and would let a batch overtake a failed one.
func (s *sender) window(queue *partitionQueue) int {
	if queue.unconfirmed > 0 || !s.epoch.knownTo(queue.destination) {
		return 1
	}
	return min(len(queue.batches), maxInFlight)
}

// settle applies the results of a leader's requests, and returns the first passing fault.
func (s *sender) settle(r *leaderRound) (err error) {
	for _, queue := range r.oversize {
		s.refuse(queue, exceedsRequest(queue.batches[0].packedSize()))
	}
	var failed map[*partitionQueue]int // how many records were acknowledged before the failure
	for _, request := range r.requests {
		for _, b := range request.batches {
			acknowledged, behindFailure := failed[b.queue]
			switch {
			case behindFailure && !notWritten(b.result):
				s.leaveUnconfirmed(b.queue, b.behind+b.count-acknowledged, b.result)
			case behindFailure:
			case b.result == nil, errors.Is(b.result, kafka.DuplicateSequenceNumber):
				s.epoch.acknowledge(b.queue.destination, b.queue.acknowledge())
			default:
				if failed == nil {
					failed = map[*partitionQueue]int{}
				}
				failed[b.queue] = b.behind
				err = cmp.Or(err, s.settleFailure(b.queue, b.result))
			}
		}
	}
	return err
}

// settleFailure applies the error of a queue's first batch, and returns it if it is a passing fault.
func (s *sender) settleFailure(queue *partitionQueue, fault error) error {
	first := queue.batches[0]
	switch refusal := refusalOf(queue.topic, fault); {
	case errors.Is(fault, kafka.OutOfOrderSequenceNumber) && queue.restore(): // the attempt before the split was written
	case endsEpoch(fault):
		queue.stall(fault)
	case tooLargeForTopic(fault) && first.count == 1:
		s.refuse(queue, exceedsTopic(queue.partition, first.packedSize()))
	case tooLargeForTopic(fault): // the topic's limit is lower than we were told
		queue.split()
	case refusal != nil:
		s.refuse(queue, refusal)
	default:
		s.leaveUnconfirmed(queue, first.count, fault)
		s.producer.client.Reroute(queue.topic)
		return fmt.Errorf("write to partition %d of topic %q: %w", queue.partition, queue.topic, s.withRemedy(fault))
	}
	return nil
}

// leaveUnconfirmed notes that a queue's first records may have been written. Several
// codes are sent after a batch has been appended, so no passing fault is taken for proof that it was not.
func (s *sender) leaveUnconfirmed(queue *partitionQueue, records int, fault error) {
	queue.unconfirmed = max(queue.unconfirmed, records)
	if s.transactional && (errors.Is(fault, broker.ErrUnanswered) || errors.Is(fault, kafka.RequestTimedOut)) {
		s.epoch.lateRequest.Store(true)
	}
}

func (s *sender) withRemedy(fault error) error {
	switch code, _ := errors.AsType[kafka.Error](fault); code {
	case kafka.TransactionalIDAuthorizationFailed:
		return s.producer.coordinator.Fault(int16(code))
	case kafka.InvalidTimestamp:
		return fmt.Errorf("this host's clock disagrees with the broker's: %w", fault)
	default:
		return fault
	}
}

// countHangUp finds a broker's limit on requests. Each attempt after a failure is
// on a connection that has just answered, so hang-ups in a row are for the request itself.
func (s *sender) countHangUp(r *leaderRound) {
	if !errors.Is(r.err, broker.ErrHungUp) || r.answered > 0 || r.requests[0].size <= broker.SmallRequest {
		delete(s.hangUps, r.leader)
		return
	}
	s.hangUps[r.leader]++
	request := r.requests[0]
	queue := request.batches[0].queue
	switch hangUps := s.hangUps[r.leader]; {
	case hangUps >= hangUpsToSplit && (len(request.batches) > 1 || queue.splittable()):
		s.producer.client.LowerRequestLimits(request.size, false)
	case hangUps < hangUpsToRefuse:
		return
	case queue.restored: // it cannot have been written, so the partition has lost our sequence
		queue.stall(kafka.OutOfOrderSequenceNumber)
	default:
		s.producer.client.LowerRequestLimits(request.size, true)
	}
	delete(s.hangUps, r.leader)
}

// refuse ends a queue. If it has unconfirmed records run retires the epoch:
// the next batch could otherwise pass for a duplicate of this one.
func (s *sender) refuse(queue *partitionQueue, cause error) {
	s.refused[queue.topic] = cmp.Or(s.refused[queue.topic], cause)
	queue.discard()
}
