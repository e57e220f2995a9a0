package capture

import (
	"context"
	"errors"
	"slices"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

// classified is a change event and the collection that it happened in, or nil if that has no record.
type classified struct {
	event      change.Event
	collection *collection
	boundary   boundary
}

// events takes each event of a batch through its steps, in order.
type events struct {
	tracker     *progress.Tracker
	collections collections
	catalog     *catalog
	history     *history
	lookups     *lookups
	documents   *documents
	ddl         *ddl
	rounds      *rounds
	writer      *writer
	parker      *parker
	monitor     *monitor.Monitor
	boundaries  *boundaries // nil without a transaction topic

	batch []classified
}

// receive deals with a batch of the stream.
func (e *events) receive(ctx context.Context, batch source.Batch) error {
	if e.boundaries == nil {
		return e.publish(ctx, batch, nil)
	}
	batch, boundaries, err := e.boundaries.lookahead.next(batch)
	if err != nil {
		return err
	}
	err = e.publish(ctx, batch, boundaries)
	if err != nil {
		return e.boundaries.unlessHalted(err)
	}
	return e.boundaries.afterBatch()
}

// streamEnded publishes the events that were held back, and deals with the cause.
func (e *events) streamEnded(ctx context.Context, cause error) error {
	if e.boundaries != nil && !e.boundaries.lookahead.isEmpty() {
		batch, boundaries := e.boundaries.lookahead.rest()
		if err := e.publish(ctx, batch, boundaries); err != nil {
			return e.boundaries.unlessHalted(err)
		}
	}
	return e.streamFailed(ctx, cause)
}

// publish takes a batch and, where there is a transaction topic, the boundary of each event.
func (e *events) publish(ctx context.Context, batch source.Batch, boundaries []boundary) error {
	if batch.Position > e.tracker.Cursor() {
		e.monitor.Advanced(batch.Read)
	}
	if len(batch.Events) > 0 {
		if err := e.publishEvents(ctx, batch, boundaries); err != nil {
			return err
		}
	}
	e.tracker.Advance(batch.Position)
	e.tracker.Settle(batch.Settled)
	e.writer.busy = batch.Full
	if batch.Full || e.monitor.Frozen() {
		e.tracker.CaughtUp(batch.Position.Clock())
	} else {
		e.tracker.CaughtUp(batch.Read)
	}
	if batch.Oversized { // each copy of such an event is freed before the next is read
		clear(batch.Events)
		e.writer.output = format.Output{}
		if err := e.writer.flushAndWait(); err != nil {
			return err
		}
	}
	return e.history.checkUUIDs(ctx)
}

func (e *events) publishEvents(ctx context.Context, batch source.Batch, boundaries []boundary) error {
	defer func() { clear(e.batch) }() // it would keep the reply alive
	defer e.lookups.release()
	defer func() { e.catalog.router.upcoming = nil }()
	if err := e.classify(ctx, batch); err != nil {
		return err
	}
	if err := placeEvents(e.batch, boundaries); err != nil {
		return err
	}
	// Under constant writes, this is the only point at which a snapshot round can run.
	e.tracker.Settle(change.Previous(e.batch[0].event.Time()))
	if err := e.rounds.run(ctx); err != nil {
		return err
	}
	e.writer.read = batch.Read
	ahead := &e.writer.output.Ahead
	defer ahead.End()
	if batch.Full {
		expectEvents(ahead, e.batch)
	}
	for rest := e.batch; len(rest) > 0; {
		ready, err := e.lookups.fetch(ctx, rest)
		if err != nil {
			return err
		}
		e.catalog.router.upcoming = e.upcomingInserts(rest[:ready])
		for i := range ready {
			ahead.Turn(len(e.batch) - len(rest) + i)
			if err := e.publishFirst(ctx, rest[i:]); err != nil {
				return err
			}
		}
		rest = rest[ready:]
	}
	return nil
}

// classify parses a batch, finds each event's collection, and adds those that are new.
func (e *events) classify(ctx context.Context, batch source.Batch) error {
	e.batch = slices.Grow(e.batch[:0], len(batch.Events))[:len(batch.Events)]
	var unknown change.Patterns
	for i, raw := range batch.Events {
		event := &e.batch[i].event
		if err := event.Parse(raw); err != nil {
			return err
		}
		if event.Op == "" || event.Op.OnDocument() && event.Collection == nil {
			return change.ErrNoKey
		}
		e.batch[i].collection = e.collections[change.Namespace{Database: string(event.Database), Collection: string(event.Collection)}]
		if e.batch[i].collection != nil && event.Op != change.Rename {
			continue
		}
		if name, found := e.newCollection(event); found && !slices.Contains(unknown, change.Pattern(name)) {
			unknown = append(unknown, change.Pattern(name))
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	err := e.catalog.addNamed(ctx, unknown)
	for i := range e.batch {
		e.batch[i].collection = e.collections[e.batch[i].event.Namespace()]
	}
	return err
}

// newCollection returns the collection that an event brings into being for this worker, if any.
func (e *events) newCollection(event *change.Event) (name change.Namespace, found bool) {
	switch {
	case event.Op.OnDocument():
		name = event.Namespace()
	case event.Op == change.Rename:
		name = event.To()
	default:
		return name, false
	}
	return name, e.collections[name] == nil && e.tracker.IsNew(nil, event.Position) && e.catalog.owns(name)
}

// publishFirst publishes the first of some events.
func (e *events) publishFirst(ctx context.Context, events []classified) error {
	if e.boundaries == nil {
		return e.publishEvent(ctx, &events[0])
	}
	if err := e.boundaries.before(ctx, events); err != nil {
		return err
	}
	if err := e.publishEvent(ctx, &events[0]); err != nil {
		return err
	}
	return e.boundaries.after(&events[0])
}

func (e *events) publishEvent(ctx context.Context, next *classified) (err error) {
	c, event := next.collection, &next.event
	var published *progress.Collection
	if c != nil && e.tracker.IsNew(c.Collection, event.Position) {
		c.BeginEvent(event.Position)
	}
	switch {
	case !event.Op.OnDocument():
		err = e.ddl.publish(ctx, c, event)
	case c != nil && e.tracker.IsNew(c.Collection, event.Position):
		err = e.publishDocument(ctx, c, event, next.boundary.transaction)
		published = c.Collection
	}
	if err == nil {
		e.tracker.End(event.Position, published)
	}
	return err
}

func (e *events) publishDocument(ctx context.Context, c *collection, event *change.Event, transaction string) error {
	if ours, err := e.history.recognise(ctx, c, event); !ours {
		return err
	}
	c.SetMissing(false)
	var err error
	if transaction == "" {
		err = e.documents.publish(ctx, c, event)
	} else {
		err = e.boundaries.transactions.count(c, event, transaction, func() error { return e.documents.publish(ctx, c, event) })
	}
	if err != nil {
		return e.parker.parkOn(c, err, atEvent(event))
	}
	e.tracker.Published(c.Collection, event)
	return nil
}

// streamFailed deals with what no new cursor could get past.
func (e *events) streamFailed(ctx context.Context, cause error) error {
	failing, found := errors.AsType[*source.EventError](cause)
	if !found {
		return e.history.oplogLost(ctx, cause)
	}
	c := e.collections[failing.Namespace]
	if c == nil && e.catalog.owns(failing.Namespace) {
		c = e.catalog.add(failing.Namespace, source.Info{})
	}
	if c != nil && e.tracker.IsNew(c.Collection, []byte(failing.Position)) {
		if err := e.parker.parkOn(c, parkFor(checkpoint.Unreadable, cause), checkpoint.Park{Event: failing.Position}); err != nil {
			return err
		}
	}
	// All before it has been delivered, so the cursor can go on behind it.
	e.tracker.Advance(failing.Position)
	return nil
}
