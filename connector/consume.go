package connector

import (
	"context"
	"errors"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// consume publishes a batch of the stream.
func (s *session) consume(ctx context.Context, batch source.Batch) error {
	if batch.Err != nil {
		return s.streamEnded(ctx, batch.Err)
	}
	if batch.Position > s.at {
		s.monitor.update(func() { s.monitor.advanced = batch.Read })
		s.chores.advanced = batch.Read
	}
	if len(batch.Events) > 0 {
		defer func() { clear(s.events) }() // they would keep the reply alive
		if err := s.parse(ctx, batch); err != nil {
			return err
		}
		// A collection that is written to without a pause is only ever still here.
		s.settle(change.Previous(s.events[0].Time()))
		if err := s.round(ctx); err != nil {
			return err
		}
		s.read = batch.Read
		if err := s.publishEvents(ctx); err != nil {
			return err
		}
	}
	s.pass(batch.Position)
	s.settle(batch.Settled)
	if s.busy, s.fresh, s.unsent = batch.Full, batch.Read, true; batch.Full || time.Since(s.chores.advanced) > frozenAfter {
		s.fresh = batch.Position.Clock()
	}
	return s.checkExpectations(ctx)
}

// parse fills events and owners, and takes up the collections that are new.
func (s *session) parse(ctx context.Context, batch source.Batch) error {
	s.events = slices.Grow(s.events[:0], len(batch.Events))[:len(batch.Events)]
	s.owners = slices.Grow(s.owners[:0], len(batch.Events))[:len(batch.Events)]
	var strangers change.Patterns
	for i, raw := range batch.Events {
		event := &s.events[i]
		if err := event.Parse(raw); err != nil {
			return err
		}
		if event.Op == "" || event.Op.OnDocument() && event.Collection == nil {
			return change.ErrNoKey
		}
		s.owners[i] = s.collections[change.Namespace{Database: string(event.Database), Collection: string(event.Collection)}]
		if s.owners[i] != nil && event.Op != change.Rename {
			continue
		}
		if name, found := s.stranger(event); found && !slices.Contains(strangers, change.Pattern(name)) {
			strangers = append(strangers, change.Pattern(name))
		}
	}
	if len(strangers) == 0 {
		return nil
	}
	err := s.meetStrangers(ctx, strangers)
	for i := range s.events {
		s.owners[i] = s.collections[s.events[i].Namespace()]
	}
	return err
}

// stranger returns the collection that an event brings into being for this worker, if any.
func (s *session) stranger(event *change.Event) (name change.Namespace, found bool) {
	switch {
	case event.Op.OnDocument():
		name = event.Namespace()
	case event.Op == change.Rename:
		name = event.To()
	default:
		return name, false
	}
	return name, s.collections[name] == nil && s.isNew(nil, event) && s.plan.UnitOf(name) == s.unit
}

func (s *session) meetStrangers(ctx context.Context, names change.Patterns) error {
	var catalog map[change.Namespace]source.Info
	err := s.monitor.reading.retry(ctx, func(ctx context.Context) (err error) {
		catalog, err = s.reader.Catalog(ctx, change.Selector{Include: names})
		return err
	})
	if err != nil {
		return err
	}
	var met []*collection
	for _, name := range names {
		c := s.meet(change.Namespace(name), catalog[change.Namespace(name)])
		met, s.reopen = append(met, c), s.reopen || c.info.HasImages() && !s.spec.Images && c.profile.FullDocument == documentAnyhow
	}
	err = s.equip(ctx, met)
	s.partial = s.partial && err != nil
	return err
}

func (s *session) publishEvents(ctx context.Context) error {
	for next := 0; next < len(s.events); {
		ready, err := s.lookUp(ctx, next)
		if err != nil {
			return err
		}
		for ; next < ready; next++ {
			event, c := &s.events[next], s.owners[next]
			published := false
			if !event.Op.OnDocument() {
				err = s.onDDL(ctx, c, event)
			} else if published = c != nil && s.isNew(c, event); published {
				err = s.onDocument(ctx, c, event)
				published = c.record.Parked == nil && !c.suspect()
			}
			if err != nil {
				return err
			}
			if !published && s.witness != nil {
				s.catchUp()
			}
			if s.last, s.partial = event.Position, false; published {
				s.witness = c
			}
		}
	}
	s.lookups.found = nil
	s.catchUp()
	return nil
}

func (s *session) onDocument(ctx context.Context, c *collection, event *change.Event) error {
	if ours, err := s.recognise(ctx, c, event); !ours {
		return err
	}
	err := s.publishDocument(ctx, c, event)
	if err != nil {
		return s.parkOn(c, err, checkpoint.Park{Event: change.Position(event.Position)})
	}
	s.published(c, event)
	return nil
}

// published notes that a collection's records for an event have been added.
func (s *session) published(c *collection, event *change.Event) {
	c.notBefore(event.Time())
	if c.suspect() { // only its own events vouch for the stream
		s.setApart(c, change.Position(event.Position))
	}
}

// streamEnded deals with what no new cursor could get past.
func (s *session) streamEnded(ctx context.Context, cause error) error {
	s.reopen = true
	var culprit *source.EventError
	if !errors.As(cause, &culprit) {
		return s.oplogLost(ctx)
	}
	parking := parkFor(checkpoint.Unreadable, cause)
	// All before it has been delivered, so the cursor can go on behind it.
	c := s.collections[culprit.Namespace]
	if c == nil && s.plan.UnitOf(culprit.Namespace) == s.unit {
		c = s.meet(culprit.Namespace, source.Info{})
	}
	if c != nil && c.record.Parked == nil && culprit.Position > s.floor(c) {
		if err := s.parkOn(c, parking, checkpoint.Park{Event: culprit.Position}); err != nil {
			return err
		}
	}
	s.pass(culprit.Position)
	return nil
}
