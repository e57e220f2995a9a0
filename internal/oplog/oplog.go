// Package oplog catches up faster than a change stream can, by reading the oplog
// and building the stream's events, resume tokens included, byte for byte.
//
// The oplog's layout is no supported interface, so the change stream stays in charge.
// It is read until it is far behind and one of its batches has come out the same
// both ways. It takes over again, from the same position, at any entry that is not
// known in every part, at any error, at intervals, and at the head of the oplog.
package oplog

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const (
	// farBehind is in seconds of cluster time.
	farBehind = 2
	// fewestCompared is the bytes of the smallest batch that shows a backlog, and is worth comparing.
	fewestCompared = 32 << 10
	// compareInterval is the longest that the oplog is read without a comparison.
	compareInterval = 5 * time.Second
	// unusablePause keeps refused queries from filling the server's log.
	unusablePause = 10 * time.Minute
)

// Observer hears what becomes of catching up, from the stream's goroutine.
type Observer interface {
	Built(events int)
	Unusable(cause error)
	Differed(cause error)
}

// Source is a worker's way to read events.
type Source struct {
	Stream   source.Reader
	Comment  string
	Observer Observer
	// Off is set at the first difference. The workers of an instance share it.
	Off *atomic.Bool
}

// Watch is source.Reader's, with the same events and errors.
func (s Source) Watch(ctx context.Context, spec source.Spec, after change.Position, observer source.Observer) <-chan source.Batch {
	if err := Obstacle(s.Stream.Server, spec.Pipeline); err != nil {
		s.Observer.Unusable(err)
		return s.Stream.Watch(ctx, spec, after, observer)
	}
	w := &watch{Source: s, spec: spec, stream: observer, batches: make(chan source.Batch), position: after,
		query: query{client: s.Stream.Client, comment: s.Comment, conditions: Conditions(spec), sizes: source.NewReplySizes()}}
	s.Stream.Go(func() {
		for start := w.follow(ctx); start != nil; start = w.follow(ctx) {
			w.catchUp(ctx, *start)
		}
	})
	return w.batches
}

// watch is the state of one Watch, owned by its goroutine.
type watch struct {
	Source
	spec    source.Spec
	stream  source.Observer
	batches chan source.Batch

	position change.Position // the last that was handed on
	query    query
	pace     pace
	// compared has the kinds of event that have come out the same in this term. No other is built.
	compared kinds
	term     context.Context
	server   mongodb.Server // as of that term
}

// backlog is what a catch-up is to read. Both times are those of real entries.
type backlog struct{ from, head bson.Timestamp }

// follow reads the change stream until the oplog can take over. It returns nil if the stream has ended.
func (w *watch) follow(ctx context.Context) (start *backlog) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	w.Stream.Follow(following, w.spec, w.position, w.stream, func(batch source.Batch) {
		if following.Err() != nil {
			return
		}
		if start = w.consider(ctx, batch); start != nil {
			stop()
		}
		w.send(ctx, batch)
	})
	return start
}

func (w *watch) send(ctx context.Context, batch source.Batch) {
	w.position = batch.Position
	w.stream.Send(ctx, w.batches, batch)
}

// consider returns the backlog behind a batch of the stream, if that is to be read from the oplog.
func (w *watch) consider(ctx context.Context, batch source.Batch) *backlog {
	if !batch.Full || batch.Oversized || batch.Rewritten || source.SizeOf(batch.Events) < fewestCompared || w.Off.Load() || !w.pace.due(time.Now()) {
		return nil
	}
	from := positionOf(batch.Events[len(batch.Events)-1]).Time()
	head, err := w.Stream.Now(ctx)
	if err != nil || head.T < from.T+farBehind {
		w.pace.wait(time.Second)
		return nil
	}
	if err := w.compare(ctx, batch); err != nil {
		w.failed(err)
		w.pace.tried(0)
		return nil
	}
	return &backlog{from, head}
}

func (w *watch) compare(ctx context.Context, batch source.Batch) error {
	defer w.query.release()
	if term := w.Stream.Term(); term != w.term { // another member may be of another release
		server, err := inspect(ctx, term, w.Stream.Client)
		if err != nil {
			return err
		}
		w.server = server
		w.compared = 0
		w.term = term
	}
	w.query.builder = NewBuilder(w.server, w.spec)
	same, err := w.query.compare(ctx, w.term, batch.Events)
	w.compared |= same
	return err
}

// catchUp reads the oplog until the change stream must take over.
func (w *watch) catchUp(ctx context.Context, left backlog) {
	defer w.query.release()
	w.query.builder = NewBuilder(w.server, w.spec)
	w.query.builder.allowed = w.compared
	bytes := 0
	defer func() { w.pace.tried(bytes) }()
	for began, first := time.Now(), true; left.from != left.head && !w.Off.Load() && w.term.Err() == nil && time.Since(began) < compareInterval; first = false {
		// The stream may have stopped inside an entry.
		s, err := w.query.read(ctx, w.term, left.from, left.head, first)
		if err != nil {
			w.failed(err)
			return
		}
		for len(s.events) > 0 && positionOf(s.events[0]) <= w.position {
			s.events = s.events[1:]
		}
		if s.blocked && len(s.events) == 0 {
			return
		}
		position := max(w.position, w.query.builder.token.highWaterMark(s.last))
		if len(s.events) > 0 {
			position = max(position, positionOf(s.events[len(s.events)-1]))
		}
		w.Observer.Built(len(s.events))
		w.send(ctx, source.Batch{Events: s.events, Position: position, Settled: s.last, Full: true, Read: time.Now()})
		w.query.sizes.Delivered()
		bytes += s.bytes
		left.from = s.last
		if s.blocked {
			return
		}
	}
}

// failed reports an error that is about the oplog. If any other lasts, the change stream meets it too.
func (w *watch) failed(err error) {
	if _, differs := errors.AsType[*differenceError](err); differs {
		w.Off.Store(true)
		w.Observer.Differed(err)
	} else if isUnusable(err) {
		w.pace.wait(unusablePause)
		w.Observer.Unusable(err)
	}
}
