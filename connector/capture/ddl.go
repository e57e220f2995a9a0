package capture

import (
	"context"

	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// ddl deals with the events that are not about a document.
type ddl struct {
	plan        *plan.Plan
	unit        *plan.Unit
	tracker     *progress.Tracker
	collections collections
	catalog     *catalog
	history     *history
	emitter     *emitter
	auditor     *auditor
	parker      *parker
}

// publish takes an event and the collection that it happened in, if that is ours and has a record.
func (d *ddl) publish(ctx context.Context, c *collection, event *change.Event) error {
	namespace := event.Namespace()
	switch event.Op {
	case change.Invalidate:
		return nil
	case change.DropDatabase:
		if d.tracker.IsNew(nil, event.Position) && d.plan.AuditorOf(namespace.Database) == d.unit {
			return d.auditor.event(namespace, event)
		}
		return nil
	}
	if d.catalog.owns(namespace) && d.tracker.IsNew(c.progress(), event.Position) {
		if err := d.inOwnCollection(ctx, c, event); err != nil {
			return d.parker.parkOn(c, err, atEvent(event))
		}
	}
	if target := d.collections[event.To()]; event.Op == change.Rename && target != nil && d.tracker.IsNew(target.Collection, event.Position) {
		return d.parker.parkOn(target, d.renamedTo(ctx, target, event), atEvent(event))
	}
	return nil
}

func (d *ddl) inOwnCollection(ctx context.Context, c *collection, event *change.Event) error {
	if kind := unwatchableKind(event); kind != "" {
		d.catalog.reportUnwatchable(event.Namespace(), kind)
	}
	if c == nil {
		return d.auditor.event(event.Namespace(), event)
	}
	if event.Op == change.Reshard { // it takes a new UUID
		c.SetUUID("")
	} else if ours, err := d.history.recognise(ctx, c, event); !ours {
		return err
	}
	switch event.Op {
	case change.Drop, change.Rename:
		if err := d.emitter.emit(ctx, c, event); err != nil {
			return err
		}
		if err := d.vacate(ctx, c, event.Op); err != nil {
			return err
		}
		d.catalog.noteAbsent(c, event.Time())
	case change.Create, change.Modify, change.Shard, change.Reshard, change.RefineKey:
		if err := d.catalog.refresh(ctx, c); err != nil {
			return err
		}
		if rekeyed := event.Op != change.Create && event.Op != change.Modify; rekeyed && c.traits.Folds && c.Profile.Format.Key == format.KeyDocumentKey {
			c.Task.OrderSnapshot()
		} else if event.Op == change.Reshard && d.mayLackRows(c) {
			c.Task.RequestSnapshot()
		}
	}
	d.tracker.Published(c.Collection, event)
	return d.auditor.event(c.Namespace, event)
}

// mayLackRows reports whether a snapshot could have met a resharding unnoticed. See source.View.
func (d *ddl) mayLackRows(c *collection) bool {
	uuidHidden := c.info.Kind != "" && c.info.UUID == ""
	return uuidHidden && d.catalog.source.Server().Major >= 7 && (c.Profile.Snapshot != plan.SnapshotNever || c.Task.Tried())
}

// vacate frees a name for the next collection, from which nothing is withheld.
func (d *ddl) vacate(ctx context.Context, c *collection, op change.Op) error {
	withheld := c.Record().Withheld
	c.Vacate(op == change.Rename)
	if len(withheld) == 0 {
		return nil
	}
	return d.catalog.newEncoder(ctx, c)
}

// renamedTo deals with a rename onto a collection, whose documents come with no events.
func (d *ddl) renamedTo(ctx context.Context, c *collection, event *change.Event) error {
	// The event shows only the last name, which may be temporary or unwatched, so any masks may have applied.
	c.Withhold(d.plan.Settings.HiddenAnywhere())
	if err := d.catalog.refresh(ctx, c); err != nil {
		return err
	}
	if err := d.emitter.emit(ctx, c, event); err != nil {
		return err
	}
	c.SetUUID("") // a rename between shards or databases brings a UUID that the token does not name
	if c.Profile.Snapshot != plan.SnapshotNever || c.traits.Folds {
		c.Task.OrderSnapshot()
	}
	d.tracker.Published(c.Collection, event)
	if d.plan.UnitOf(event.Namespace()) != nil { // that collection's worker reports it
		return nil
	}
	return d.auditor.event(c.Namespace, event)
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
