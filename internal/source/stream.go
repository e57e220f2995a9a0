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
	// Oversized says that the events are larger than any reply that is asked for.
	// Nothing is read ahead of them, so the receiver can free its memory first.
	Oversized bool
	// Rewritten says that the events may not be as a plain stream of this server
	// gives them: they came under the split stage, or keep an older version of token.
	Rewritten bool

	// Err ends the stream: ErrHistoryLost or an *EventError.
	Err error
}

// Observer hears of a stream's failures and recoveries, from the stream's goroutine.
type Observer struct {
	Failed  func(cause error) // an attempt; the stream tries again
	Flowing func()            // the server has answered a getMore
	Opened  func(again bool)
	// Taken, if set, hears of each batch when the receiver has taken it.
	Taken func(Batch)
}

const (
	// longStall without a request, and the cursor is reopened: one that has not
	// read an entry on each shard does not notice when the oplog overtakes it.
	longStall = 5 * time.Second
	// Through mongos we cannot see an election, so a cursor that should be on
	// secondaries chooses again this often.
	reselectInterval = 12 * time.Second
)

// stream is the state of one Watch, owned by its goroutine.
type stream struct {
	Reader
	spec     Spec
	filter   Filter // of the spec's pipeline
	observer Observer
	send     func(Batch)

	opening // of the next cursor; from is the last position handed on
	sizes   ReplySizes
	names   namespaces
	timeout time.Duration  // of a getMore
	large   bson.Timestamp // of the last event that came in parts
	singly  int            // replies left to read one event at a time, to reach one that fails
	opened  bool
	retry   backoff.BackOff
}

// Watch delivers the events after a position until ctx ends or a batch has an
// Err. It reads one reply ahead of the receiver, and reopens its cursor as
// often as it takes. The receiver must be done with a batch before it takes the next.
func (r Reader) Watch(ctx context.Context, spec Spec, after change.Position, observer Observer) <-chan Batch {
	batches := make(chan Batch)
	r.Go(func() { r.Follow(ctx, spec, after, observer, func(batch Batch) { observer.Send(ctx, batches, batch) }) })
	return batches
}

// Send waits until the receiver takes a batch, or ctx ends.
func (o Observer) Send(ctx context.Context, batches chan<- Batch, batch Batch) {
	select {
	case batches <- batch:
		if o.Taken != nil {
			o.Taken(batch)
		}
	case <-ctx.Done():
	}
}

// Follow is Watch on the caller's goroutine. If send ends ctx, nothing more is read.
func (r Reader) Follow(ctx context.Context, spec Spec, after change.Position, observer Observer, send func(Batch)) {
	s := &stream{Reader: r, spec: spec, filter: spec.Pipeline.Filter(), observer: observer, send: send,
		opening: opening{from: after}, sizes: NewReplySizes(), timeout: firstTimeout,
		retry: backoff.NewExponentialBackOff(backoff.WithInitialInterval(10*time.Millisecond),
			backoff.WithMaxInterval(500*time.Millisecond), backoff.WithMaxElapsedTime(0))}
	defer s.sizes.Release()
	end := backoff.RetryNotify(func() error { return s.follow(ctx) }, backoff.WithContext(s.retry, ctx),
		func(cause error, _ time.Duration) { s.observer.Failed(fmt.Errorf("read the change stream: %w", cause)) })
	if ctx.Err() == nil {
		s.deliver(Batch{Err: end})
	}
}

// follow reads one cursor after another, until a failure that calls for a pause or ends the stream.
func (s *stream) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := s.read(ctx); err != nil && ctx.Err() == nil {
			if err := s.adapt(ctx, err); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// adapt prepares the next cursor after err ended one. It returns nil if that can be
// opened at once, and a permanent error if none can help.
func (s *stream) adapt(ctx context.Context, err error) error {
	if failing, found := errors.AsType[*EventError](err); found {
		return backoff.Permanent(failing)
	}
	switch {
	case errors.Is(err, mongodb.ErrElection):
		return nil
	case mongodb.Code(err) == mongodb.CodeHistoryLost:
		return backoff.Permanent(ErrHistoryLost)
	case mongodb.Code(err) == mongodb.CodeTooLarge && !s.split && s.Server.Major >= 6:
		s.split = true
		s.large = bson.Timestamp{}
		return nil
	case !mongodb.Rejected(err) && !errors.Is(err, errLaterEvent):
		return err
	case s.singly == 0 || errors.Is(err, errLaterEvent):
		// The server withholds the good events that share a reply with a bad one.
		s.singly = mostEvents
		s.exact = true
		return nil
	}
	if end := s.findFailingEvent(ctx, err); end != nil {
		return backoff.Permanent(end)
	}
	if s.spec.Pipeline != "" {
		return withoutValues(err)
	}
	return err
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
	var bulky bson.Timestamp // of the last reply with events, if that was large
	for opened := time.Now(); ctx.Err() == nil; {
		asked := time.Now()
		events, token, err := s.getMore(ctx, cursor)
		if err != nil {
			return err
		}
		var invalidation change.Position // as the server wrote it
		if cursor.invalidated() {
			invalidation = tokenOf(events[len(events)-1])
		}
		idle, bytes := len(events) == 0, SizeOf(events)
		batch, err := s.batch(ctx, events, token, &parts)
		if err != nil {
			return err
		}
		s.observer.Flowing()
		s.retry.Reset()
		// Reopening helps only if it would not have to read all this again.
		mayReopen := !parts.pending() && (idle || len(batch.Events) > 0)
		s.deliver(batch)
		s.invalidated = invalidation

		switch {
		case bytes > 2*leastReplyBytes:
			bulky = s.from.Time()
		case !idle:
			bulky = bson.Timestamp{}
		}
		// The driver keeps a cursor's last events in memory for as long as no others come.
		holdsReply := idle && !bulky.IsZero() && s.from.Time().After(bulky)
		onSecondaries := s.Server.Sharded && s.ReadPreference().Mode() != readpref.PrimaryMode
		switch {
		case invalidation != "":
			return nil
		case s.split && !s.large.IsZero() && !parts.pending() && s.from.Time().T > s.large.T+1:
			s.split = false // it slows the server down
			return nil
		case mayReopen && (holdsReply || time.Since(asked) > longStall || onSecondaries && time.Since(opened) > reselectInterval):
			return nil
		}
	}
	return nil
}

// getMore reads a cursor's next reply.
func (s *stream) getMore(ctx context.Context, cursor *cursor) ([]bsoncore.Document, change.Position, error) {
	s.size = s.sizes.Next()
	if s.singly > 0 {
		s.size = 1
	}
	cursor.stream.SetBatchSize(s.size)
	// A getMore cut short would leave its cursor on the server, so it has a moment to finish.
	finishing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(mongodb.ShortTimeout, cancel) })()
	events, token, err := cursor.next(finishing, s.timeout)
	if errors.Is(err, mongodb.ErrSilent) {
		s.timeout = longer(s.timeout)
	}
	if err != nil {
		return nil, "", explain(err, "find and changeStream", s.spec.Scope)
	}
	s.timeout = firstTimeout
	s.sizes.Received(len(events), SizeOf(events))
	if len(events) == 0 {
		s.singly = 0
	}
	s.singly = max(s.singly-1, 0)
	return events, token, nil
}

// longer returns the timeout after one that a scan of the oplog may have outlasted.
func longer(timeout time.Duration) time.Duration { return min(2*timeout, longestTimeout) }

// batch turns a reply into what is new in it, and moves the position.
func (s *stream) batch(ctx context.Context, events []bsoncore.Document, token change.Position, parts *fragments) (batch Batch, err error) {
	batch = Batch{Events: events, Full: len(events) >= int(s.size), Read: time.Now(),
		Rewritten: s.split || s.Server.Major >= 7 && s.from.IsVersion1()}
	if s.split {
		batch.Events, token, err = s.join(events, token, parts)
		if err != nil {
			return batch, err
		}
	}
	batch.Events, token = s.keepVersion(batch.Events, token)
	for len(batch.Events) > 0 && tokenOf(batch.Events[0]) <= s.from {
		batch.Events = batch.Events[1:]
	}
	if err := s.checkNames(ctx, batch.Events); err != nil {
		return batch, err
	}
	if err := s.checkLookups(ctx, batch.Events); err != nil {
		return batch, err
	}
	batch.Events, err = s.unwrap(ctx, batch.Events)
	if err != nil {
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
		if parts.pending() {
			s.large = tokenOf(part).Time()
		} else {
			whole = append(whole, event)
			last = tokenOf(event)
		}
	}
	if parts.pending() || token.Time() == s.large {
		token = last
	}
	return whole, token, nil
}

// deliver hands a batch on. An empty one follows one that is oversized, and the
// receiver takes that when it is done.
func (s *stream) deliver(batch Batch) {
	batch.Oversized = SizeOf(batch.Events) > 2*mostReplyBytes
	s.send(batch)
	s.sizes.Delivered()
	if batch.Oversized {
		batch.Oversized = false
		batch.Events = nil
		s.send(batch)
	}
}
