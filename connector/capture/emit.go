package capture

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/connector/publish"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/fields"
	"tailrace/internal/setting"
	"tailrace/sink"
)

// emitter encodes events and snapshot rows, routes their records and appends them.
type emitter struct {
	schemas      *schemas
	router       *router
	purger       *purger
	deadLetters  *deadLetters
	writer       *writer
	transactions *transactions
}

// emit adds an event's records, or its dead letter. A parkError stops the collection at it.
func (e *emitter) emit(ctx context.Context, c *collection, event *change.Event) error {
	failure := e.emitRecords(ctx, c, event)
	if failure == nil || !e.deadLetters.takes(c, event, failure) {
		return failure
	}
	if eventFault(failure) == checkpoint.Unencodable { // or else the delete went before the record that failed
		// An event to which the field rules cannot be applied has no dead letter either.
		records, _ := c.encoder.Leave(&e.writer.output, event)
		if _, err := e.add(ctx, c, event, records); err != nil {
			return err
		}
	}
	return e.deadLetters.add(ctx, c, event, failure)
}

func (e *emitter) emitRecords(ctx context.Context, c *collection, event *change.Event) error {
	if event.Key == nil && event.Op.OnDocument() {
		return parkFor(checkpoint.Unencodable, change.ErrNoKey)
	}
	if err := e.purger.mark(ctx, c); err != nil {
		return err
	}
	if err := e.writer.reserve(len(event.Raw)); err != nil {
		return err
	}
	e.writer.output.Transaction = e.transactions.place(c)
	records, err := e.schemas.encode(ctx, c, event)
	if err != nil {
		return err
	}
	c.SetIDType(c.encoder.IDType())
	added, err := e.add(ctx, c, event, records)
	if err == nil || !errors.Is(err, sink.ErrTooLarge) || c.Profile.OnOversize != plan.OversizeReference {
		return err
	}
	records, err = c.encoder.Reference(&e.writer.output, event)
	if err != nil {
		return unencodable(c, event, err)
	}
	_, err = e.add(ctx, c, event, records[added:])
	return err
}

func unencodable(c *collection, event *change.Event, cause error) error {
	if withheld, found := errors.AsType[*format.WithheldError](cause); found {
		return parkFor(checkpoint.Unmasked, fmt.Errorf("%s has %s, which may have been hidden for this collection under another name: "+
			"hide it here too, or confirm it with TAILRACE_FIELDS_UNMASK=%s, and restart", c.subject(event), fields.Describe(withheld.Path), fields.Confirmation(withheld.Path)))
	}
	if errors.Is(cause, format.ErrNoPreImage) {
		return c.explainMissingPreImage(event)
	}
	return parkFor(checkpoint.Unencodable, fmt.Errorf("%s cannot be encoded: %w", c.subject(event), cause))
}

// add returns how many of some records it has dealt with.
func (e *emitter) add(ctx context.Context, c *collection, event *change.Event, records []format.Record) (added int, err error) {
	for i := range records {
		record := &records[i]
		switch {
		case record.Place == format.Everywhere && c.hasTemplate():
			for _, topic := range c.routeNames() {
				if err := e.addOnce(ctx, c, event, topic, record); err != nil {
					return i, err
				}
			}
		case record.Leaves, event.Op == change.Delete && event.Sharded() && c.traits.Folds: // the document may follow under its new key
			err = e.addOnce(ctx, c, event, record.Topic, record)
		default:
			err = e.addTo(ctx, c, event, record.Topic, record)
		}
		if err != nil {
			return i, err
		}
	}
	return len(records), nil
}

// addOnce is addTo for a record that need not be its event's last. If a later one
// parks the collection, the tries that follow do not repeat this one.
func (e *emitter) addOnce(ctx context.Context, c *collection, event *change.Event, topic string, record *format.Record) error {
	sum := sha256.Sum256(slices.Concat([]byte(topic), []byte{0}, record.Key))
	digest := hex.EncodeToString(sum[:8])
	if c.HadRecord(digest) {
		return nil
	}
	err := e.addTo(ctx, c, event, topic, record)
	if err == nil {
		c.NoteRecord(digest)
	}
	return err
}

func (e *emitter) addTo(ctx context.Context, c *collection, event *change.Event, topic string, record *format.Record) error {
	to, err := e.router.routeTo(ctx, c, topic)
	if err != nil {
		return err
	}
	record = e.transactions.mark(c, record)
	if e.writer.queue.Fits(to, record) && (!wasRefused(c) || e.writer.accepting[to.Topic.Name]) {
		err = e.writer.add(to, record)
	} else {
		err = e.addAlone(c, event, to, record)
	}
	if err == nil {
		e.transactions.added()
	}
	return err
}

// wasRefused reports whether a collection is tried again after a refusal. Its first record for
// each topic then goes alone, so that the tries do not repeat the records which other topics take.
func wasRefused(c *collection) bool {
	return c.LastPark() != nil && c.LastPark().Reason == checkpoint.Refused
}

func refused(c *collection, cause error) error {
	return parkFor(checkpoint.Refused, fmt.Errorf("the records of %s are refused: %w", c.Namespace, cause))
}

func (e *emitter) addAlone(c *collection, event *change.Event, to *publish.Route, record *format.Record) error {
	refusal, err := e.writer.sendAlone(to, record)
	switch {
	case errors.Is(refusal, sink.ErrTooLarge):
		size := len(record.Key) + len(record.Value)
		return parkFor(checkpoint.Oversize, fmt.Errorf("%s makes a record of %d bytes (%s), and max.message.bytes of topic %s is %d: "+
			"raise that, or set TAILRACE_ON_OVERSIZE=reference (%w)", c.subject(event), size, setting.Bytes(size), to.Topic.Name, to.Topic.MaxBytes, sink.ErrTooLarge))
	case refusal != nil:
		return refused(c, refusal)
	}
	return err
}
