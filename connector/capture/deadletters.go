package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/sink"
)

// routeError says that a document names a topic which it may not have. A topic
// that Kafka will not create or show is no fault of the document's.
type routeError struct{ error }

func (r routeError) Unwrap() error { return r.error }

// eventFault returns the reason if an error would park a collection for a fault of the event alone, and else "".
func eventFault(err error) checkpoint.Reason {
	park, found := errors.AsType[*parkError](err)
	if !found || isSchemaError(err) {
		return ""
	}
	_, misrouted := errors.AsType[routeError](err)
	_, taken := errors.AsType[*checkpoint.TopicTakenError](err)
	if park.reason == checkpoint.Unencodable || park.reason == checkpoint.Oversize || misrouted || taken || errors.Is(err, broker.ErrCollides) {
		return park.reason
	}
	return ""
}

// deadLetters publishes the events that cannot go to their own topics. Each takes
// its event's place in the record set, so no checkpoint passes it unacknowledged.
type deadLetters struct {
	settings     plan.Settings
	transactions *transactions
	router       *router
	writer       *writer
	auditor      *auditor
	log          *slog.Logger

	routes map[string]*publish.Route
	logged time.Time
}

// takes reports whether an event that has failed with an error is a dead letter.
func (d *deadLetters) takes(c *collection, event *change.Event, failure error) bool {
	return c.Profile.HasDeadLetters() && eventFault(failure) != "" &&
		event.Op.OnDocument() && event.ID().Type != 0
}

// add publishes a dead letter, counts it and tells the audit topic. Where it can have none, the collection parks.
func (d *deadLetters) add(ctx context.Context, c *collection, event *change.Event, failure error) error {
	topic, reason := d.settings.DeadLetterTopicOf(c.Namespace), eventFault(failure)
	to, refusal, err := d.open(ctx, topic)
	if refusal == nil && err == nil {
		refusal, err = d.write(c, event, to, format.Failure{Reason: string(reason), Cause: failure.Error(),
			Transaction: d.transactions.current.Name, Transforms: c.Profile.Format.Transforms})
	}
	switch {
	case err != nil:
		return err
	case refusal != nil:
		return fmt.Errorf("%w; it cannot be a dead letter in %s: %w", failure, topic, refusal)
	}
	d.transactions.addedDeadLetter()
	c.CountDeadLetter(topic, reason, time.Now())
	if time.Since(d.logged) > time.Second { // a bad deployment can make one of every write
		d.logged = time.Now()
		d.log.Warn("dead letter: "+failure.Error(), "ns", c.Namespace.String(), "topic", topic, "count", c.Record().DeadLetters.Count)
	}
	return d.auditor.add(change.Audit{Time: time.Now().UTC(), Type: change.AuditDeadLetter, Namespace: c.Namespace,
		Position: change.Position(event.Position), Message: c.subject(event) + " is in " + topic}, nil)
}

func (d *deadLetters) open(ctx context.Context, name string) (_ *publish.Route, refusal, err error) {
	if d.routes[name] == nil {
		topic, err := d.router.ensureOne(ctx, d.settings.DeadLetterSpec(name))
		if err != nil || topic.Err != nil {
			return nil, topic.Err, err
		}
		d.routes[name] = publish.NewRoute(topic)
	}
	return d.routes[name], nil, nil
}

// write appends the whole event or, if the topic refuses that for its size, the part that names the document.
func (d *deadLetters) write(c *collection, event *change.Event, to *publish.Route, why format.Failure) (refusal, err error) {
	for _, whole := range []bool{true, false} {
		record, unmaskable := c.encoder.DeadLetter(&d.writer.output, event, why, whole)
		if unmaskable != nil {
			return errors.New("the field rules cannot be applied to it"), nil
		}
		if d.writer.accepting[to.Topic.Name] && d.writer.queue.Fits(to, &record) {
			return nil, d.writer.add(to, &record)
		}
		refusal, err = d.writer.sendAlone(to, &record)
		if !errors.Is(refusal, sink.ErrTooLarge) {
			break
		}
	}
	return refusal, err
}
