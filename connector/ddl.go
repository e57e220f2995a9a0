package connector

import (
	"context"
	"fmt"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// onDDL deals with an event that is not about a document. c is the collection
// that it happened in, if that is ours and has a record.
func (s *session) onDDL(ctx context.Context, c *collection, event *change.Event) error {
	namespace := event.Namespace()
	switch event.Op {
	case change.Invalidate:
		return nil
	case change.DropDatabase:
		if s.isNew(nil, event) && s.plan.auditorOf(namespace.Database) == s.unit {
			return s.auditEvent(namespace, event)
		}
		return nil
	}
	if s.plan.UnitOf(namespace) == s.unit && s.isNew(c, event) {
		if err := s.onOwnDDL(ctx, c, event); err != nil {
			return s.parkOn(c, err, checkpoint.Park{Event: change.Position(event.Position)})
		}
	}
	if target := s.collections[event.To()]; event.Op == change.Rename && target != nil && s.isNew(target, event) {
		return s.parkOn(target, s.onArrival(ctx, target, event), checkpoint.Park{Event: change.Position(event.Position)})
	}
	return nil
}

// auditorOf returns the one unit that reports the drop of a database, if any cursor sees it.
func (p *Plan) auditorOf(database string) *Unit {
	for _, unit := range p.Units {
		if unit.Scope.Collection == "" && unit.Selector.Include.Overlaps(change.Pattern{Database: database, Collection: "*"}) {
			return unit
		}
	}
	return nil
}

func (s *session) onOwnDDL(ctx context.Context, c *collection, event *change.Event) error {
	if kind := unwatchableKind(event); kind != "" {
		s.reportUnwatchable(event.Namespace(), kind)
	}
	if c == nil {
		return s.auditEvent(event.Namespace(), event)
	}
	if event.Op == change.Reshard { // it takes a new UUID
		s.identify(c, "")
	} else if ours, err := s.recognise(ctx, c, event); !ours {
		return err
	}
	switch event.Op {
	case change.Drop, change.Rename:
		if err := s.emit(ctx, c, event); err != nil {
			return err
		}
		s.identify(c, "")
		if c.record.Copy, c.record.Purge, c.purge = nil, nil, nil; c.traits.Folds {
			c.record.Purge = &checkpoint.Purge{}
		}
		s.noteDuty(c)
	case change.Create, change.Modify, change.Shard, change.Reshard, change.RefineKey:
		if err := s.refresh(ctx, c); err != nil {
			return err
		}
		if rekeyed := event.Op != change.Create && event.Op != change.Modify; rekeyed && c.traits.Folds && c.profile.Format.Key == format.KeyDocumentKey {
			s.orderCopy(c)
		}
	}
	s.published(c, event)
	return s.auditEvent(c.namespace, event)
}

// refresh reads a collection's options and shard key again, for an encoder that depends on them.
func (s *session) refresh(ctx context.Context, c *collection) error {
	if err := s.describe(ctx, c); err != nil {
		return err
	}
	return s.newEncoder(ctx, c)
}

// onArrival deals with a rename onto a collection, whose documents come with no events.
func (s *session) onArrival(ctx context.Context, c *collection, event *change.Event) error {
	from := event.Namespace()
	if !from.Internal() && !c.profile.Format.Hides(s.settings.masksOf(from)) {
		return parkFor(checkpoint.Unmasked, fmt.Errorf("%s was renamed to %s, for which fewer fields are masked or excluded: "+
			"make the same rules match both, and restart", from, c.namespace))
	}
	if err := s.refresh(ctx, c); err != nil {
		return err
	}
	if err := s.emit(ctx, c, event); err != nil {
		return err
	}
	s.identify(c, "") // a rename between shards or databases brings a UUID that the token does not name
	if c.profile.Snapshot != SnapshotNever || c.traits.Folds {
		s.orderCopy(c)
	}
	s.published(c, event)
	if s.plan.UnitOf(from) != nil { // that collection's worker reports it
		return nil
	}
	return s.auditEvent(c.namespace, event)
}

// masksOf returns the format settings of a collection, or none if it is not watched.
func (s Settings) masksOf(namespace change.Namespace) format.Settings {
	if !s.Selector().Match(namespace) {
		return format.Settings{}
	}
	return s.For(namespace).Format
}

func unwatchableKind(event *change.Event) string {
	options, _ := event.Raw.Lookup("operationDescription").DocumentOK()
	viewOn, isView := options.Lookup("viewOn").StringValueOK()
	switch _, series := options.Lookup("timeseries").DocumentOK(); {
	case event.Op != change.Create:
	case series || isView && (change.Namespace{Collection: viewOn}).Internal():
		return "timeseries"
	case isView:
		return "view"
	}
	return ""
}
