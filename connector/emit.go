package connector

import (
	"context"
	"errors"
	"fmt"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/setting"
	"tailrace/sink"
)

// emit encodes an event and adds its records. A *parking error stops the collection at it.
func (s *session) emit(ctx context.Context, c *collection, event *change.Event) error {
	if event.Key == nil && event.Op.OnDocument() {
		return parkFor(checkpoint.Unencodable, change.ErrNoKey)
	}
	if err := s.mark(ctx, c); err != nil {
		return err
	}
	if err := s.room(len(event.Raw)); err != nil {
		return err
	}
	records, err := c.encoder.Encode(&s.output, event)
	if err != nil {
		return parkFor(checkpoint.Unencodable, fmt.Errorf("%s cannot be encoded: %w", subject(c, event), err))
	}
	if c.encoder.IDType() != c.record.IDType {
		c.record.IDType, s.changed[c] = c.encoder.IDType(), true
	}
	err = s.addRecords(ctx, c, event, records)
	if errors.Is(err, sink.ErrTooLarge) && c.profile.OnOversize == OversizeReference {
		if records, err = c.encoder.Reference(&s.output, event); err != nil {
			return parkFor(checkpoint.Unencodable, fmt.Errorf("%s cannot be encoded: %w", subject(c, event), err))
		}
		err = s.addRecords(ctx, c, event, records)
	}
	return err
}

func (s *session) addRecords(ctx context.Context, c *collection, event *change.Event, records []format.Record) error {
	for i := range records {
		record := &records[i]
		to, err := s.routeTo(ctx, c, record.Topic)
		if err != nil {
			return err
		}
		if !to.topic.Fits(record.Key, record.Value, s.out.wire(record)) {
			if err := s.sendAlone(c, event, to, record); err != nil {
				return err
			}
			continue
		}
		if s.out.open == nil {
			if err := s.room(len(record.Value)); err != nil {
				return err
			}
		}
		s.out.add(to, record)
		s.partial = true
	}
	return nil
}

// sendAlone leaves it to the broker whether a large record fits once compressed.
// Nothing follows it before the answer, so a refusal costs no replay.
func (s *session) sendAlone(c *collection, event *change.Event, to *route, record *format.Record) error {
	if err := s.flush(true); err != nil {
		return err
	}
	if err := s.room(len(record.Value)); err != nil {
		return err
	}
	s.out.add(to, record)
	s.out.open.alone = true
	refusal, err := s.out.sendAndWait(nil)
	switch {
	case errors.Is(refusal, sink.ErrTooLarge):
		size := len(record.Key) + len(record.Value)
		return parkFor(checkpoint.Oversize, fmt.Errorf("%s makes a record of %d bytes (%s), and max.message.bytes of topic %s is %d: "+
			"raise that and restart, or set TAILRACE_ON_OVERSIZE=reference (%w)", subject(c, event), size, setting.Bytes(size), to.topic.Name, to.topic.MaxBytes, sink.ErrTooLarge))
	case refusal != nil:
		return parkFor(checkpoint.Refused, refusal)
	}
	s.partial = true
	return err
}

// subject names an event's document for people. An _id is never masked.
func subject(c *collection, event *change.Event) string {
	if event.Key == nil {
		return fmt.Sprintf("the %s of %s", event.Op, c.namespace)
	}
	return fmt.Sprintf("the %s of document %.200s in %s", event.Op, format.AppendIdentity(nil, event.ID()), c.namespace)
}
