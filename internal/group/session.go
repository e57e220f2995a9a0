package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/heartbeat"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"

	"tailrace/internal/broker"
)

const (
	protocolType = "tailrace"
	protocolName = "sticky-v1"

	shortestSession   = 6 * time.Second // the least that a broker takes by default
	longestSession    = 5 * time.Minute
	heartbeatInterval = 400 * time.Millisecond // a rebalance is noticed no sooner
	rebalanceTimeout  = 10 * time.Second       // members join again at once; units drain meanwhile
	// Rebalances come in runs, each of which waits for every member: a change of plan takes three.
	// So heartbeats are quick for a while after one.
	quickInterval = 40 * time.Millisecond
	quickFor      = time.Second
	leaveTimeout  = time.Second
)

// A session speaks Kafka's classic group protocol for one member. kafka-go's
// ConsumerGroup stops its heartbeats at each rebalance, cannot cancel a join,
// hides a heartbeat's error, and rebalances whenever a connection closes.
type session struct {
	group *Group
	start func(unit string)
	stop  func() // makes the member drain and leave

	memberID   string
	generation int32
	timeout    time.Duration
	refusal    error
}

// run keeps the member in the group until ctx ends, which alone makes Retry fail.
func (s *session) run(ctx context.Context) {
	s.timeout = shortestSession
	for broker.Retry(ctx, func() error { return s.rebalance(ctx) }) == nil {
		s.keepAlive(ctx)
	}
}

// rebalance makes one attempt to join a generation and take its assignment.
func (s *session) rebalance(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	mine := s.group.subscription()
	joined, err := s.join(ctx, mine)
	if err != nil {
		return fmt.Errorf("join: %w", err)
	}
	given, err := s.sync(ctx, joined)
	if errors.Is(err, kafka.RebalanceInProgress) { // overtaken by the next generation, which is not a failure
		s.group.mu.Lock()
		defer s.group.mu.Unlock()
		s.group.askToRejoin()
		return nil
	} else if err != nil {
		return fmt.Errorf("sync: %w", err)
	}
	if given.Conflict != "" {
		s.refusal = nameTaken(given.Conflict)
		s.stop()
	}
	s.group.onAssignment(given, mine, s.generation, s.start)
	return nil
}

func (s *session) join(ctx context.Context, mine subscription) (*joingroup.Response, error) {
	metadata, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	reply, err := broker.Ask[*joingroup.Response](ctx, s.group.coordinator, &joingroup.Request{
		GroupID: s.group.member.GroupID(), MemberID: s.memberID, ProtocolType: protocolType,
		SessionTimeoutMS:   int32(s.timeout.Milliseconds()),
		RebalanceTimeoutMS: int32(rebalanceTimeout.Milliseconds()),
		Protocols:          []joingroup.RequestProtocol{{Name: protocolName, Metadata: metadata}},
	}, rebalanceTimeout)
	if err != nil {
		return nil, err
	}
	err = s.fault(reply.ErrorCode)
	switch {
	case err == nil:
		s.memberID = reply.MemberID
		s.generation = reply.GenerationID
	case errors.Is(err, kafka.MemberIDRequired):
		s.memberID = reply.MemberID
		return s.join(ctx, mine)
	case errors.Is(err, kafka.InvalidSessionTimeout) && s.timeout < longestSession: // under group.min.session.timeout.ms
		s.timeout += s.timeout / 2
		return s.join(ctx, mine)
	case errors.Is(err, kafka.InconsistentGroupProtocol):
		err = fmt.Errorf("something other than Tailrace uses this group id; change TAILRACE_NAME: %w", err)
	}
	return reply, err
}

func (s *session) sync(ctx context.Context, joined *joingroup.Response) (given assignment, err error) {
	request := &syncgroup.Request{GroupID: s.group.member.GroupID(), MemberID: s.memberID, GenerationID: s.generation}
	if joined.LeaderID == s.memberID {
		request.Assignments, err = performAssignment(joined.Members)
		if err != nil {
			return given, err
		}
	}
	reply, err := broker.Ask[*syncgroup.Response](ctx, s.group.coordinator, request, rebalanceTimeout)
	if err != nil {
		return given, err
	}
	if err := s.fault(reply.ErrorCode); err != nil {
		return given, err
	}
	err = json.Unmarshal(reply.Assignments, &given)
	return given, err
}

// performAssignment is the leader's part in a rebalance.
func performAssignment(members []joingroup.ResponseMember) ([]syncgroup.RequestAssignment, error) {
	subscriptions := make([]subscription, len(members))
	for i, member := range members {
		if err := json.Unmarshal(member.Metadata, &subscriptions[i]); err != nil {
			return nil, fmt.Errorf("read the subscription of member %s: %w", member.MemberID, err)
		}
		subscriptions[i].ID = member.MemberID
	}
	byMember := assign(subscriptions)
	assignments := make([]syncgroup.RequestAssignment, len(members))
	for i, member := range members {
		encoded, err := json.Marshal(byMember[member.MemberID])
		if err != nil {
			return nil, err
		}
		assignments[i] = syncgroup.RequestAssignment{MemberID: member.MemberID, Assignment: encoded}
	}
	return assignments, nil
}

// keepAlive returns when the member has to join again or ctx ends.
func (s *session) keepAlive(ctx context.Context) {
	ticker := time.NewTicker(quickInterval)
	defer ticker.Stop()
	defer time.AfterFunc(quickFor, func() { ticker.Reset(heartbeatInterval) }).Stop()
	for current := true; current; {
		select {
		case <-ctx.Done():
			return
		case <-s.group.rejoin:
			return
		case <-ticker.C:
		}
		err := broker.Retry(ctx, func() (err error) {
			current, err = s.heartbeat(ctx)
			return err
		})
		if err == nil && current {
			s.group.onHeartbeat()
		}
	}
}

// heartbeat reports whether the generation goes on.
func (s *session) heartbeat(ctx context.Context) (current bool, err error) {
	request := &heartbeat.Request{GroupID: s.group.member.GroupID(), MemberID: s.memberID, GenerationID: s.generation}
	reply, err := broker.Ask[*heartbeat.Response](ctx, s.group.coordinator, request, 0)
	if err != nil {
		return false, err
	}
	err = s.fault(reply.ErrorCode)
	if errors.Is(err, kafka.RebalanceInProgress) || errors.Is(err, kafka.IllegalGeneration) || errors.Is(err, kafka.UnknownMemberId) {
		return false, nil
	}
	return err == nil, err
}

// leave spares the others the wait for the session to time out, if it can do so quickly.
func (s *session) leave(ctx context.Context) {
	if s.memberID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	request := &leavegroup.Request{GroupID: s.group.member.GroupID(), MemberID: s.memberID}
	err := broker.Retry(ctx, func() error {
		reply, err := broker.Ask[*leavegroup.Response](ctx, s.group.coordinator, request, 0)
		if err != nil || kafka.Error(reply.ErrorCode) == kafka.UnknownMemberId {
			return err
		}
		return s.fault(reply.ErrorCode)
	})
	if err != nil {
		s.group.log.Warn("could not leave the Kafka group; the others take over when the session times out", "error", err)
	}
}

func (s *session) fault(code int16) error {
	if kafka.Error(code) == kafka.UnknownMemberId {
		s.memberID = ""
	}
	return s.group.coordinator.Fault(code)
}
