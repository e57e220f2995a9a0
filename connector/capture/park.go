package capture

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/progress"
	"tailrace/internal/change"
)

// parkError is a terminal error of one collection. Its text has the cause and the remedy.
type parkError struct {
	reason checkpoint.Reason
	error
}

func (p *parkError) Unwrap() error { return p.error }

func parkFor(reason checkpoint.Reason, cause error) error { return &parkError{reason, cause} }

// atEvent is the place of a park that a skip of one event gets past.
func atEvent(event *change.Event) checkpoint.Park {
	return checkpoint.Park{Event: change.Position(event.Position)}
}

// parker stops collections, and tells operators why.
type parker struct {
	tracker *progress.Tracker
	auditor *auditor
	log     *slog.Logger
}

// parkOn parks a collection if err is a parkError, and returns any other error.
// park has the event or row at which it stops, if there is one.
func (p *parker) parkOn(c *collection, err error, park checkpoint.Park) error {
	terminal, found := errors.AsType[*parkError](err)
	if !found {
		return err
	}
	park.Reason = terminal.reason
	park.Message = err.Error()
	park.Time = time.Now().UTC()
	park.Event = park.Event.Storable()
	if taken, found := errors.AsType[*checkpoint.TopicTakenError](err); found {
		park.Topic = taken.Topic
	}
	if (park.Event != "" || park.Row != nil) && !isSchemaError(err) {
		park.Message += fmt.Sprintf("; `tailrace checkpoints skip %s` passes it unpublished", c.Namespace.ShellWord())
	}
	p.log.Error("parked: "+park.Message, "ns", c.Namespace.String(), "reason", string(park.Reason))
	if last := c.LastPark(); last != nil && last.Message == park.Message {
		park.Time = last.Time
	} else if err := p.auditor.note(c.Namespace, auditType(park.Reason), park.Message); err != nil {
		return err
	}
	p.tracker.Park(c.Collection, park)
	return nil
}

func auditType(reason checkpoint.Reason) string {
	if reason == checkpoint.HistoryLost {
		return string(reason)
	}
	return "parked"
}
