package source

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Batch is the next stretch of a change stream.
type Batch struct {
	Events   []bsoncore.Document // whole, in order, each delivered once
	Position change.Position     // every event up to here has been delivered
	Settled  bson.Timestamp      // so has every event of this cluster time
	Full     bool                // more is waiting on the server
	Read     time.Time

	// Err ends the stream: ErrHistoryLost or an *EventError.
	Err error
}

// Observer hears of a stream's troubles, from the stream's goroutine.
type Observer struct {
	Failed  func(cause error) // an attempt; the stream tries again
	Flowing func()            // the server has answered a getMore
	Opened  func(again bool)
}

const (
	replyBytes  = 4 << 20
	firstEvents = 16 // until their size is known
	mostEvents  = 8192
	// longStall without a request, and the cursor is reopened: one that has not
	// read an entry on each shard does not notice when the oplog overtakes it.
	longStall = 5 * time.Second
	// Through mongos we cannot see an election, so a cursor that should be on
	// secondaries chooses again this often.
	rechoose = 12 * time.Second
)

// stream is the state of one Watch, owned by its goroutine.
type stream struct {
	Reader
	spec     Spec
	filter   Filter // of the spec's pipeline
	observer Observer
	batches  chan Batch

	opening                 // of the next cursor; from is the last position handed on
	patience time.Duration  // with a getMore, which may have a long oplog to scan
	large    bson.Timestamp // of the last event that came in parts
	careful  int            // replies left to read one event at a time, to reach one that fails
	opened   bool
	retry    backoff.BackOff
}

// Watch delivers the events after a position until ctx ends or a batch has an
// Err. It reads one reply ahead of the receiver, and reopens its cursor as
// often as it takes.
func (r Reader) Watch(ctx context.Context, spec Spec, after change.Position, observer Observer) <-chan Batch {
	s := &stream{Reader: r, spec: spec, filter: spec.Pipeline.Filter(), observer: observer, batches: make(chan Batch),
		opening: opening{from: after, size: firstEvents}, patience: mongodb.ShortTimeout,
		retry: backoff.NewExponentialBackOff(backoff.WithInitialInterval(10*time.Millisecond),
			backoff.WithMaxInterval(500*time.Millisecond), backoff.WithMaxElapsedTime(0))}
	r.Go(func() { s.run(ctx) })
	return s.batches
}

func (s *stream) run(ctx context.Context) {
	for {
		err := s.read(ctx)
		if ctx.Err() != nil {
			return
		}
		if end := s.judge(ctx, err); end != nil {
			s.deliver(ctx, Batch{Err: end})
			return
		}
	}
}

// judge prepares the next cursor after err ended one, or returns why none can help.
func (s *stream) judge(ctx context.Context, err error) error {
	if culprit, found := errors.AsType[*EventError](err); found {
		return culprit
	}
	switch {
	case err == nil || errors.Is(err, mongodb.ErrElection):
		return nil
	case mongodb.Code(err) == mongodb.CodeHistoryLost:
		return ErrHistoryLost
	case errors.Is(err, mongodb.ErrSilent):
		s.patience *= 2
	case mongodb.Code(err) == mongodb.CodeTooLarge && !s.split && s.Server.Major >= 6:
		s.split, s.large = true, bson.Timestamp{}
		return nil
	case mongodb.Rejected(err) && s.careful == 0:
		// The server withholds the good events that share a reply with a bad one.
		s.careful, s.size, s.exact = mostEvents, 1, true
		return nil
	case mongodb.Rejected(err):
		if culprit := s.blame(ctx, err); culprit != nil {
			return culprit
		}
		if s.spec.Pipeline != "" {
			err = withoutValues(err)
		}
	}
	s.observer.Failed(fmt.Errorf("read the change stream: %w", err))
	select {
	case <-ctx.Done():
	case <-time.After(s.retry.NextBackOff()):
	}
	return nil
}

// read follows one cursor. It returns nil when another should take its place.
func (s *stream) read(ctx context.Context) error {
	cursor, err := s.open(ctx, s.spec, s.opening)
	if err != nil {
		return err
	}
	defer cursor.close()
	s.observer.Opened(s.opened)
	s.opened = true
	var parts fragments
	for opened := time.Now(); ctx.Err() == nil; {
		asked := time.Now()
		// A getMore cut short would leave its cursor on the server, so it may finish.
		events, token, err := cursor.next(context.WithoutCancel(ctx), s.patience)
		if err != nil {
			return explain(err, "find and changeStream", s.spec.Scope)
		}
		s.observer.Flowing()
		s.retry.Reset()
		s.patience = max(mongodb.ShortTimeout, 2*time.Since(asked))
		var invalidation change.Position // as the server wrote it
		if cursor.invalidated() {
			invalidation = tokenOf(events[len(events)-1])
		}
		batch, err := s.batch(ctx, events, token, &parts)
		if err != nil {
			return err
		}
		// Reopening helps only if it would not have to read all this again.
		mayReopen := parts.seen == 0 && (len(events) == 0 || len(batch.Events) > 0)
		s.resize(events)
		cursor.stream.SetBatchSize(s.size)
		s.deliver(ctx, batch)

		if s.invalidated = invalidation; invalidation != "" {
			return nil
		}
		if s.split && !s.large.IsZero() && parts.seen == 0 && s.from.Time().T > s.large.T+1 {
			s.split = false // it slows the server down
			return nil
		}
		onSecondaries := s.Server.Sharded && s.ReadPreference().Mode() != readpref.PrimaryMode
		if mayReopen && (time.Since(asked) > longStall || onSecondaries && time.Since(opened) > rechoose) {
			return nil
		}
	}
	return nil
}

// batch turns a reply into what is new in it, and moves the position.
func (s *stream) batch(ctx context.Context, events []bsoncore.Document, token change.Position, parts *fragments) (batch Batch, err error) {
	batch = Batch{Events: events, Full: len(events) >= int(s.size), Read: time.Now()}
	if s.split {
		if batch.Events, token, err = s.join(events, token, parts); err != nil {
			return batch, err
		}
	}
	batch.Events, token = s.keepVersion(batch.Events, token)
	for len(batch.Events) > 0 && tokenOf(batch.Events[0]) <= s.from {
		batch.Events = batch.Events[1:]
	}
	if batch.Events, err = s.unwrap(ctx, batch.Events); err != nil {
		return batch, err
	}
	batch.Settled = max(token, s.from).Settled()
	if len(events) == 0 && token >= s.from && !s.Server.Sharded {
		// One oplog entry holds all events of its time, and the server has run out of events.
		batch.Settled = token.Time()
	}
	s.from = max(s.from, token)
	batch.Position = s.from
	return batch, nil
}

// keepVersion gives events the tokens that they had on the cursor before: always
// where the split stage alone has changed them, and after an upgrade of MongoDB
// for the rest of the cluster time that was being read.
func (s *stream) keepVersion(events []bsoncore.Document, token change.Position) ([]bsoncore.Document, change.Position) {
	always := s.splitChangesTokens(s.split)
	if !always && !s.from.IsVersion1() {
		return events, token
	}
	kept := func(position change.Position) bool { return always || !position.Time().After(s.from.Time()) }
	for i, event := range events {
		position := tokenOf(event)
		if !kept(position) {
			break
		}
		if old := position.Version1(); old != position {
			events[i] = bsoncore.BuildDocument(nil, appendFieldsWithout(appendToken(nil, old), event, "_id"))
		}
	}
	if kept(token) {
		token = token.Version1()
	}
	return events, token
}

// join reassembles split events, and keeps the position from standing inside one.
func (s *stream) join(events []bsoncore.Document, token change.Position, parts *fragments) (whole []bsoncore.Document, _ change.Position, _ error) {
	last := s.from
	for _, part := range events {
		event, err := parts.add(part)
		if err != nil {
			return nil, "", err
		}
		if parts.seen > 0 {
			s.large = tokenOf(part).Time()
		} else {
			whole, last = append(whole, event), tokenOf(event)
		}
	}
	if parts.seen > 0 || token.Time() == s.large {
		token = last
	}
	return whole, token, nil
}

// resize aims the next reply at replyBytes.
func (s *stream) resize(events []bsoncore.Document) {
	if s.careful > 0 && len(events) > 0 {
		s.careful--
		return
	}
	s.careful = 0
	bytes := 0
	for _, event := range events {
		bytes += len(event)
	}
	if bytes > 0 {
		s.size = int32(min(max(replyBytes*len(events)/bytes, 2), mostEvents))
	}
}

func (s *stream) deliver(ctx context.Context, batch Batch) {
	select {
	case s.batches <- batch:
	case <-ctx.Done():
	}
}
