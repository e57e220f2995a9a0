package connector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/source"
)

// session turns a worker's events, snapshot rounds and requests into one
// sequence of records and progress. One goroutine owns all of it.
type session struct {
	*worker
	out    *outbox
	sweep  func(ctx context.Context, topic string, partitions int) error
	stored checkpoint.State // as it was when the session began

	record      checkpoint.Worker
	crashed     bool // the last owner may have published past its position, and record.Published does not say how far
	collections map[change.Namespace]*collection
	apart       map[*collection]bool // running, with a position of their own
	changed     map[*collection]bool // since the last progress
	duties      []*collection        // with a copy or a purge to do
	taken       map[string]bool      // ids of requests taken on
	answered    []string             // those of them since the last progress

	batches    <-chan source.Batch // nil while no cursor is open
	spec       source.Spec
	stopStream context.CancelFunc
	reopen     bool // the cursor's start or options are out of date
	opened     atomic.Bool
	wake       chan struct{}
	control    checkpoint.Activity

	at      change.Position // the cursor's events up to here are dealt with
	last    []byte          // so is this later one, unless nil; see catchUp
	witness *collection     // that of the last event, if it was published
	settled bson.Timestamp  // and so is every event of this cluster time
	fresh   time.Time
	read    time.Time // when what is being encoded came from MongoDB
	partial bool      // records have been added that no progress can cover yet
	unsent  bool      // there is progress that has not been queued
	urgent  bool
	busy    bool // more records will follow at once

	audit    *route
	beats    *route
	chores   chores
	lookups  lookups
	rows     uint64 // numbers the positions of rows and tombstones
	output   format.Output
	events   []change.Event
	owners   []*collection
	reported map[change.Namespace]bool // as not watchable
}

func (w *worker) newSession(sending context.Context, state checkpoint.State) *session {
	s := &session{worker: w, out: newOutbox(sending, w.budget), stored: state, record: state.Workers[w.unit.Name],
		collections: map[change.Namespace]*collection{}, apart: map[*collection]bool{}, changed: map[*collection]bool{},
		taken: map[string]bool{}, reported: map[change.Namespace]bool{},
		wake: make(chan struct{}, 1), stopStream: func() {}, reopen: true, lookups: lookups{window: widestWindow}}
	s.crashed = !s.record.Stopped
	s.record.Run, s.record.Stopped, s.record.Unfenced = s.record.Run+1, false, s.record.Unfenced || s.crashed
	s.record.Report = checkpoint.Report{}
	return s
}

var errRestart = errors.New("an operator asked for a restart")

// run returns nil when ctx ends or the worker should start a new session.
func (s *session) run(ctx context.Context) error {
	defer func() { s.stopStream() }()
	err := s.begin(ctx)
	ticker := time.NewTicker(commitInterval / 4)
	defer ticker.Stop()
	for err == nil {
		s.partial = false
		if err = s.keepUp(ctx); err != nil {
			break
		}
		select {
		case <-ctx.Done():
			return nil
		case batch := <-s.batches:
			err = s.consume(ctx, batch)
		case <-s.dutyDue():
			err = s.round(ctx)
		case <-ticker.C:
			err = s.doChores(ctx)
		case <-s.out.idle:
		case <-s.wake:
		}
	}
	if errors.Is(err, errRestart) {
		return nil
	}
	return unlessStopped(ctx, err)
}

// begin takes up the worker's collections, and checks that their positions belong to this cluster.
func (s *session) begin(ctx context.Context) error {
	catalog, err := s.reader.Catalog(ctx, s.unit.Selector)
	if err != nil {
		return err
	}
	now, err := s.reader.Now(ctx)
	if err != nil {
		return err
	}
	if s.crashed {
		s.record.Published = change.After(now)
	}
	for namespace, record := range s.stored.Collections {
		if record.Worker == s.unit.Name {
			s.recall(s.add(namespace, record, catalog[namespace]), now)
		}
	}
	s.tried, s.crashed = true, false
	s.meetAll(catalog)
	if err := s.equip(ctx, s.running()); err != nil {
		return err
	}
	if err := s.checkCluster(ctx, now); err != nil {
		return err
	}
	if err := s.parkRefused(); err != nil {
		return err
	}
	s.monitor.update(func() { s.monitor.advanced, s.monitor.fresh = time.Now(), s.record.Position.Clock() })
	s.monitor.session.passed()
	s.chores.advanced = time.Now()
	return s.takeSignals(ctx)
}

// running returns the collections that are not parked.
func (s *session) running() []*collection {
	all := slices.SortedFunc(maps.Values(s.collections), func(a, b *collection) int { return a.namespace.Compare(b.namespace) })
	return slices.DeleteFunc(all, func(c *collection) bool { return c.record.Parked != nil })
}

// keepUp brings the cursor and the report in line with the collections, and
// sends what has gathered unless the publisher is busy. Nothing lingers, yet a
// busy stream makes large parcels.
func (s *session) keepUp(ctx context.Context) error {
	if s.reopen || s.batches != nil && s.spec.Eager != (len(s.duties) > 0) {
		s.openStream(ctx)
	}
	if activity := s.activity(); activity != s.record.Report.Activity {
		s.record.Report.Activity, s.unsent, s.urgent = activity, true, true
	}
	if (s.unsent || s.out.open != nil) && s.out.pending.Load() == 0 {
		return s.flush(s.busy)
	}
	return nil
}

func (s *session) activity() checkpoint.Activity {
	switch {
	case s.control == checkpoint.Paused || s.control == checkpoint.Halted:
		return s.control
	case s.batches == nil && len(s.running()) < len(s.collections):
		return checkpoint.Parked
	case s.batches == nil:
		return checkpoint.Finished
	case s.record.Report.Activity == "" && (!s.opened.Load() || s.nextDuty().untried()):
		return ""
	}
	return checkpoint.Running
}

// openStream replaces the cursor with one from the oldest running position, or
// with none if there is nothing to read.
func (s *session) openStream(ctx context.Context) {
	s.stopStream()
	s.catchUp()
	s.batches, s.reopen = nil, false
	start, wanted := s.oldestPosition()
	if !wanted || s.control == checkpoint.Paused || s.control == checkpoint.Halted || s.unit.class.copyOnly && len(s.duties) == 0 {
		return
	}
	s.at, s.settled, s.spec = start, start.Settled(), s.streamSpec()
	ctx, s.stopStream = context.WithCancel(ctx)
	s.batches = s.reader.Watch(ctx, s.spec, start, source.Observer{
		Failed:  s.monitor.stream.failed,
		Flowing: s.monitor.stream.passed,
		Opened: func(again bool) {
			if again {
				s.monitor.reopens.Add(1)
			}
			s.opened.Store(true)
			signal(s.wake)
		},
	})
}

func (s *session) streamSpec() source.Spec {
	class := s.unit.class
	spec := source.Spec{Scope: s.unit.Scope, Selector: s.unit.Selector, Pipeline: class.pipeline, Before: class.before, KeyOnly: class.keyOnly,
		Lookup: class.fullDocument == DocumentLookup, Images: class.fullDocument == DocumentWhenAvailable, Eager: len(s.duties) > 0}
	for namespace, c := range s.collections {
		if c.record.Parked != nil {
			spec.Without = append(spec.Without, namespace)
		}
		// Asking for images costs the server a search for each update, even where it keeps none.
		spec.Images = spec.Images || class.fullDocument == documentAnyhow && c.info.HasImages()
	}
	return spec
}

// flush queues the open delivery, with the progress so far where that covers it exactly.
func (s *session) flush(more bool) error { return s.out.send(s.progress(), more, nil) }

// room opens a delivery that can take the records of an event of so many bytes.
func (s *session) room(event int) error {
	if s.out.hasRoom(event) {
		return nil
	}
	if s.out.open != nil {
		if err := s.flush(true); err != nil {
			return err
		}
	}
	return s.out.reserve(event, s.read)
}

func (s *session) progress() *progress {
	if s.partial {
		return nil
	}
	s.catchUp()
	next := &progress{worker: s.record, requests: s.answered, fresh: s.fresh, urgent: s.urgent}
	if len(s.changed) > 0 {
		next.collections = make(map[change.Namespace]*checkpoint.Collection, len(s.changed))
		for c := range s.changed {
			next.collections[c.namespace] = c.snapshot()
		}
		clear(s.changed)
	}
	s.answered, s.unsent, s.urgent = nil, false, false
	return next
}

// stopped returns the session's last progress.
func (s *session) stopped() *progress {
	s.record.Stopped = !s.crashed
	return s.progress()
}
