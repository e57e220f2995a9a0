package capture

import (
	"context"
	"errors"

	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// errHalted ends a batch early. Where collections have a transaction topic, all wait
// for one that is parked, since its events would be missing from the counts.
var errHalted = errors.New("a collection that shares transactions with the others is parked")

// boundaries takes the steps around each event of a worker whose collections have a transaction topic.
type boundaries struct {
	tracker      *progress.Tracker
	collections  collections
	lookahead    *lookahead
	transactions *transactions
	purger       *purger
	writer       *writer
}

// before comes ahead of the first of some events.
func (b *boundaries) before(ctx context.Context, events []classified) error {
	if b.halted() {
		return errHalted
	}
	if b.writer.span.open || events[0].boundary.transaction == "" {
		return nil
	}
	// Taking a purge's marks commits what has been sent, so it cannot wait for the collection's event.
	for i := range events {
		c, event := events[i].collection, &events[i].event
		if c != nil && event.Op.OnDocument() && b.tracker.IsNew(c.Collection, event.Position) {
			if err := b.purger.mark(ctx, c); err != nil {
				return err
			}
		}
		if !events[i].boundary.inside {
			break
		}
	}
	b.writer.span.open = true
	return nil
}

// after follows an event that has been dealt with.
func (b *boundaries) after(event *classified) error {
	if b.halted() {
		return errHalted
	}
	if at := event.boundary; at.transaction != "" && at.last {
		if err := b.transactions.endAfter(at.transaction, &event.event); err != nil {
			return err
		}
	}
	if event.boundary.inside {
		return nil
	}
	return b.writer.endSpan()
}

// afterBatch follows a batch that has been dealt with.
func (b *boundaries) afterBatch() error {
	if b.halted() {
		return nil
	}
	return b.transactions.endComplete()
}

// unlessHalted returns any error but errHalted, after which the park is stored.
func (b *boundaries) unlessHalted(err error) error {
	if errors.Is(err, errHalted) {
		return b.writer.endSpan()
	}
	return err
}

func (b *boundaries) halted() bool { return b.tracker.MustReopen() && b.collections.anyParked() }

// placeEvents gives events their boundaries, if there are any.
func placeEvents(events []classified, boundaries []boundary) error {
	for i, boundary := range boundaries {
		events[i].boundary = boundary
		if c := events[i].collection; c != nil {
			if err := c.dropUnaskedImages(&events[i].event); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropUnaskedImages takes from an event the images that the shared cursor reads for other collections.
func (c *collection) dropUnaskedImages(event *change.Event) error {
	var unasked []string
	before, after := c.Profile.Images()
	if !before && event.Raw.Lookup("fullDocumentBeforeChange").Type != 0 {
		unasked = append(unasked, "fullDocumentBeforeChange")
	}
	if !after && event.Op == change.Update && event.Raw.Lookup("fullDocument").Type != 0 {
		unasked = append(unasked, "fullDocument")
	}
	if unasked == nil {
		return nil
	}
	return event.Parse(source.WithoutFields(event.Raw, unasked...))
}
