package capture

import (
	"context"
	"slices"
	"sync/atomic"

	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/connector/progress"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// wanted is what a cursor depends on, besides the collections' positions.
type wanted struct {
	paused bool
	eager  bool // tasks are due, and wait for the stream's position
	images bool // some collection that would use stored images has them
}

// cursor keeps the worker's change stream open for as long as there is something to read.
type cursor struct {
	settings  plan.Settings
	unit      *plan.Unit
	source    Source
	tracker   *progress.Tracker
	monitor   *monitor.Monitor
	lookahead *lookahead

	batches  <-chan source.Batch // nil while it is closed
	stop     context.CancelFunc
	current  *wanted       // what it was last brought in line with; nil after close
	answered atomic.Bool   // the server has opened a cursor in this session
	wake     chan struct{} // notified when it does
}

func (c *cursor) isOpen() bool { return c.batches != nil }

func (c *cursor) close() {
	if c.isOpen() {
		c.stop()
	}
	c.batches = nil
	c.current = nil
	c.lookahead.reset()
}

// update replaces a cursor that is out of date with one from the oldest position, or with none.
func (c *cursor) update(ctx context.Context, want wanted) {
	if c.current != nil && *c.current == want && !c.tracker.MustReopen() {
		return
	}
	c.close()
	c.current = new(want)
	start, needed := c.tracker.Start()
	halted := c.unit.Class.Transactions && slices.ContainsFunc(c.tracker.Collections(), (*progress.Collection).Parked)
	if !needed || halted || want.paused || c.unit.Class.SnapshotOnly && !want.eager {
		c.tracker.Reopened("")
		return
	}
	c.tracker.Reopened(start)
	ctx, c.stop = context.WithCancel(ctx)
	c.batches = c.source.Watch(ctx, c.spec(want), start, source.Observer{
		Failed: c.monitor.Stream.Failed, Flowing: c.monitor.Stream.Passed, Opened: c.opened})
}

func (c *cursor) spec(want wanted) source.Spec {
	class := c.unit.Class
	spec := source.Spec{Scope: c.unit.Scope, Selector: c.unit.Selector, Pipeline: class.Pipeline, Before: class.Before, KeyOnly: class.KeyOnly,
		Lookup: class.FullDocument == plan.DocumentLookup, CheckLookups: c.settings.HidesUnevenly(), Eager: want.eager, Sessions: class.Transactions,
		// Asking for images costs the server a search for each update, even where it keeps none.
		Images: class.FullDocument == plan.DocumentWhenAvailable || want.images}
	if c.unit.SomeFold {
		spec.Deletes = func(namespace change.Namespace) bool { return c.settings.For(namespace).Folds() }
		spec.NoDeltas = c.unit.AllFold
	}
	for _, collection := range c.tracker.Collections() {
		if collection.Parked() {
			spec.Without = append(spec.Without, collection.Namespace)
		}
	}
	return spec
}

// opened is called from the stream's goroutine.
func (c *cursor) opened(again bool) {
	if again {
		c.monitor.Reopened()
	}
	c.answered.Store(true)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}
