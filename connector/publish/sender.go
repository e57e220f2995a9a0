package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"tailrace/connector/monitor"
	"tailrace/internal/change"
	"tailrace/sink"
)

// Refusals ends a session in which Kafka refused some collections' records for good.
// The stored positions of those collections stay before the refused records.
type Refusals map[change.Namespace]error

func (r Refusals) Error() string {
	return errors.Join(slices.Collect(maps.Values(r))...).Error()
}

// sender sends record sets and accounts for them, in both delivery modes.
type sender struct {
	queue   *Queue
	monitor *monitor.Monitor
	latency func(time.Duration)
}

// send publishes a record set. refusal is that of a record which went alone, and
// is for the event loop to deal with. Any other comes as Refusals in err.
func (s *sender) send(ctx context.Context, send *pendingSend, produce func(context.Context, RecordSet) error) (refusal, err error) {
	defer s.queue.release(send)
	if send.records == nil {
		return nil, produce(ctx, nil)
	}
	began := time.Now()
	s.monitor.SendingSince(began)
	err = produce(s.monitor.Sending.Observe(ctx), send.records)
	s.queue.noteRoundTrip(time.Since(began))
	s.monitor.SendingSince(time.Time{})
	s.monitor.Sending.Passed()

	refused, found := errors.AsType[*sink.RefusedError](err)
	switch {
	case !found:
		return nil, err
	case send.alone:
		send.counts = nil
		return errors.Join(slices.Collect(maps.Values(refused.Topics))...), nil
	}
	return nil, refusalsOf(send, refused)
}

// refusalsOf names the collections whose topics refused a send, and takes their records out of its counts.
func refusalsOf(send *pendingSend, refused *sink.RefusedError) error {
	refusals, unexplained := Refusals{}, maps.Clone(refused.Topics)
	send.counts = slices.DeleteFunc(send.counts, func(c *count) bool {
		cause := refused.Topics[c.route.Topic.Name]
		if cause != nil {
			refusals[c.route.Namespace] = cause
			delete(unexplained, c.route.Topic.Name)
		}
		return cause != nil
	})
	for topic, cause := range unexplained { // the audit topic, which no collection can go on without
		return fmt.Errorf("write to %s: %w", topic, cause)
	}
	return refusals
}

// delivered notes that consumers can now see a send's records.
func (s *sender) delivered(send *pendingSend) {
	for _, c := range send.counts {
		s.monitor.Count(c.route.Namespace, c.records, c.bytes)
	}
	if send.checkpoint != nil && !send.checkpoint.CaughtUp.IsZero() {
		s.monitor.CaughtUp(send.checkpoint.CaughtUp)
	}
	if len(send.counts) > 0 && s.latency != nil {
		s.latency(time.Since(send.read))
	}
}
