package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// The server's error does not say on which event a stream fails, and only that
// event's collection need stop. So the stream lists the coming events without
// their contents, and tries runs of them until it has the one.

// A run is some consecutive events, from the stream's position on.
type run struct {
	count       int
	first, last change.Position
	namespace   change.Namespace // of the last
	hugeID      bool             // one of them is too large even to be listed
}

// firstFailing returns the run of one event that fails first, in a number of
// tries that grows with the logarithm of the events before it. try takes up to
// so many events and, unless they fail, moves past them. A run of none ends the search.
func firstFailing(try func(count int) (tried run, failed bool, err error)) (_ run, found bool, _ error) {
	const growth = 16
	count := 1
	suspects := 0 // the next so many events hold one that fails; 0 until a run has failed
	for {
		tried, failed, err := try(count)
		switch {
		case err != nil || tried.count == 0:
			return run{}, false, err
		case failed && tried.count == 1:
			return tried, true, nil
		case failed:
			suspects = tried.count
		case suspects == 0:
			count = growth * tried.count
			continue
		case suspects <= tried.count:
			return run{}, false, nil
		default:
			suspects -= tried.count
		}
		count = max(suspects/2, 1)
	}
}

// findFailingEvent returns an *EventError for the event on which the stream keeps
// failing, or ErrHistoryLost if no stream can be resumed here whatever it asks for.
// It returns nil if no event is at fault, or it cannot tell just now.
func (s *stream) findFailingEvent(ctx context.Context, cause error) error {
	failing, found, err := firstFailing(func(count int) (run, bool, error) { return s.tryRun(ctx, count, cause) })
	if own, ok := errors.AsType[*EventError](err); ok {
		return own
	}
	switch code := mongodb.Code(err); {
	case code == mongodb.CodeChangeStreamFatal || code == mongodb.CodeShardRemoved:
		return fmt.Errorf("%w: %w", ErrHistoryLost, err)
	case !found:
		return nil
	case failing.hugeID:
		return s.nameHugeID(ctx)
	}
	return &EventError{Namespace: failing.namespace, Position: failing.last, Err: withoutValues(cause)}
}

// tryRun reports whether the next events fail with the cause's code.
func (s *stream) tryRun(ctx context.Context, count int, cause error) (_ run, failed bool, _ error) {
	listed, err := s.list(ctx, count)
	if mongodb.Code(err) == mongodb.CodeTooLarge {
		return run{count: count, hugeID: true}, true, nil
	}
	if err != nil || listed.count == 0 {
		return run{}, false, err
	}
	delivered, err := s.readRun(ctx, listed)
	if err != nil && mongodb.Code(err) == mongodb.Code(cause) {
		return listed, true, nil
	}
	if err != nil || delivered { // a stream that is moving again needs no search
		return run{}, false, err
	}
	s.from = max(s.from, listed.last) // the pipeline hides them all
	s.invalidated = ""
	return listed, false, nil
}

func (s *stream) listing() Spec {
	return Spec{Scope: s.spec.Scope, Selector: s.spec.Selector, Without: s.spec.Without, tokensOnly: true}
}

// list returns up to count of the events that follow the stream's position.
func (s *stream) list(ctx context.Context, count int) (listed run, err error) {
	spec := s.listing()
	spec.Eager = !s.Server.Sharded // mongos must hear from every shard first
	cursor, err := s.open(ctx, spec, opening{from: s.from, invalidated: s.invalidated, exact: true})
	if err != nil {
		return listed, err
	}
	defer cursor.close()
	for listed.count < count && !cursor.invalidated() {
		cursor.stream.SetBatchSize(int32(min(count-listed.count, mostEvents)))
		events, _, err := cursor.next(ctx, s.timeout)
		if err != nil || len(events) == 0 {
			return listed, err
		}
		for _, raw := range events {
			var event change.Event
			if err := event.Parse(raw); err != nil {
				return listed, err
			}
			if position := change.Position(event.Position); position > s.from && event.Op != change.Invalidate {
				listed.count++
				listed.first = cmp.Or(listed.first, position)
				listed.last = position
				listed.namespace = event.Namespace()
			}
		}
	}
	return listed, nil
}

// readRun follows the stream through a run alone, and hands on what it delivers.
// Through mongos, one shard's failure can hold back the earlier events of another.
func (s *stream) readRun(ctx context.Context, events run) (delivered bool, err error) {
	spec := s.spec
	spec.Eager = true
	spec.first = events.first
	spec.last = events.last
	cursor, err := s.open(ctx, spec, opening{from: events.first, size: 1, split: s.split})
	if err != nil {
		return false, err
	}
	defer cursor.close()
	var parts fragments
	for {
		reply, token, err := cursor.next(ctx, s.timeout)
		switch {
		case errors.Is(err, errResumed) && cursor.invalidated(): // by a drop after the run
			return delivered, nil
		case err != nil:
			return delivered, err
		case len(reply) > 0:
			// The server's own token may be past events that only this cursor leaves out.
			batch, err := s.batch(ctx, reply, tokenOf(reply[len(reply)-1]), &parts)
			if err != nil {
				return delivered, err
			}
			s.invalidated = ""
			s.deliver(batch)
			delivered = true
		case token.Time().After(events.last.Time()):
			return delivered, nil
		}
	}
}

var tokenInError = regexp.MustCompile(`<(82[0-9A-F]+) (?s:(.*))>`)

// nameHugeID names an event whose _id is so large that no reply can hold even its
// token. The only way out of the server is an error's text, so it has a
// conversion fail on the start of the token and the namespace.
func (s *stream) nameHugeID(ctx context.Context) error {
	const stages = `[{"$match":{"$expr":{"$gt":[{"$strLenBytes":"$_id._data"},1000000]}}},
		{"$set":{"ns":{"$toInt":{"$concat":["<",{"$substrBytes":["$_id._data",0,1000]}," ","$ns.db",".","$ns.coll",">"]}}}}]`
	spec := s.listing()
	if spec.Pipeline.UnmarshalText([]byte(stages)) != nil {
		return nil
	}
	cursor, err := s.open(ctx, spec, opening{from: s.from, invalidated: s.invalidated, size: 1, exact: true})
	if err != nil {
		return nil
	}
	defer cursor.close()
	_, _, err = cursor.next(ctx, s.timeout)
	parts := tokenInError.FindStringSubmatch(fmt.Sprint(err))
	if parts == nil {
		return nil
	}
	failing := &EventError{Position: change.Position(parts[1] + "FF"), Err: tooLarge(mongodb.CodeTooLarge)}
	_ = failing.Namespace.UnmarshalText([]byte(parts[2]))
	return failing
}
