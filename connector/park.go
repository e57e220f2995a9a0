package connector

import (
	"errors"
	"fmt"
	"time"

	"tailrace/checkpoint"
	"tailrace/sink"
)

// parking is a terminal error of one collection. Its text has the cause and the remedy.
type parking struct {
	reason checkpoint.Reason
	error
}

func (p *parking) Unwrap() error { return p.error }

func parkFor(reason checkpoint.Reason, cause error) error { return &parking{reason, cause} }

// parkOn parks a collection where it stands if err is a parking, and returns any other error.
func (s *session) parkOn(c *collection, err error, park checkpoint.Park) error {
	var terminal *parking
	if !errors.As(err, &terminal) {
		return err
	}
	park.Reason, park.Message, park.Time = terminal.reason, err.Error(), time.Now().UTC()
	if park.Event = park.Event.Storable(); park.Event != "" || park.Row != nil {
		park.Message += fmt.Sprintf("; `tailrace checkpoints skip %s` passes it unpublished", c.namespace.ShellWord())
	}
	s.log.Error("parked: "+park.Message, "ns", c.namespace.String(), "reason", string(park.Reason))
	if c.previous != nil && c.previous.Message == park.Message {
		park.Time = c.previous.Time
	} else if err := s.auditNote(c.namespace, auditKind(park.Reason), park.Message); err != nil {
		return err
	}
	s.catchUp()
	c.record.Position, c.record.Parked, c.expected = s.floor(c), &park, nil
	delete(s.apart, c)
	s.noteDuty(c)
	s.touch(c)
	s.reopen = true // the others need not wait while the cursor reads what only this one lacked
	return nil
}

func auditKind(reason checkpoint.Reason) string {
	if reason == checkpoint.HistoryLost {
		return string(reason)
	}
	return "parked"
}

// parkRefused parks the collections whose records Kafka refused in the last session.
func (s *session) parkRefused() error {
	refusals := s.refusals
	s.refusals = nil
	for namespace, cause := range refusals {
		c := s.collections[namespace]
		if c == nil { // it has been dropped, and will be met and refused again
			continue
		}
		// The topic's limit may have been lowered. With the new one we find the very record.
		if errors.Is(cause, sink.ErrTooLarge) && !s.resized[namespace] || c.record.Parked != nil {
			s.resized[namespace] = true
			continue
		}
		refusal := parkFor(checkpoint.Refused, fmt.Errorf("the records of %s are refused: %w; mend that and restart", namespace, cause))
		if err := s.parkOn(c, refusal, checkpoint.Park{}); err != nil {
			return err
		}
	}
	return nil
}
