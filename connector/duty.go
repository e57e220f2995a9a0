package connector

import (
	"context"
	"fmt"
	"slices"
	"time"

	"tailrace/internal/change"
)

// A duty is a copy or a purge. It is done in rounds, each of which stands in
// the stream after all events up to one cluster time and before any later one,
// and sees the collection as of that time.

// orderCopy starts a collection's copy from the beginning.
func (s *session) orderCopy(c *collection) {
	c.profile.orderCopy(&c.record)
	c.purge = nil
	s.noteDuty(c)
	s.touch(c)
}

// noteDuty keeps the list of duties in line with a collection's record.
func (s *session) noteDuty(c *collection) {
	due := c.record.Parked == nil && (c.record.Copy != nil || c.record.Purge != nil)
	if listed := slices.Index(s.duties, c); due && listed < 0 {
		s.duties = append(s.duties, c)
	} else if !due && listed >= 0 {
		s.duties, c.purge = slices.Delete(s.duties, listed, listed+1), nil
	}
}

// nextDuty returns a collection that can have a round now, or nil. One that has
// had none goes first, so that small collections do not wait for large ones.
func (s *session) nextDuty() (next *collection) {
	if s.batches == nil || s.reopen {
		return nil
	}
	now := time.Now()
	// A purge holds keys between its rounds, so the others wait for it.
	purging := slices.ContainsFunc(s.duties, func(c *collection) bool { return c.purge != nil })
	for _, c := range s.duties {
		if s.settled.Before(c.earliest) || c.suspect() || now.Before(c.retryAt) || purging && c.record.Copy == nil && c.purge == nil {
			continue
		}
		if !c.tried {
			return c
		}
		if next == nil {
			next = c
		}
	}
	return next
}

func (c *collection) untried() bool { return c != nil && !c.tried }

// dutyDue returns a channel that is ready in a moment if a round can be done: a
// batch that is waiting goes first. A stream with duties reports often enough to
// wake the session for a round that must wait.
func (s *session) dutyDue() <-chan time.Time {
	if s.nextDuty() == nil {
		return nil
	}
	return time.After(50 * time.Microsecond)
}

func (s *session) round(ctx context.Context) error {
	c := s.nextDuty()
	if c == nil {
		return nil
	}
	s.catchUp()
	s.pass(change.After(s.settled))
	if s.out.open != nil { // live events do not wait for the round
		if err := s.flush(true); err != nil {
			return err
		}
	}
	c.tried, s.read = true, time.Now()
	err := s.mark(ctx, c)
	switch {
	case err != nil:
	case c.record.Copy != nil:
		err = s.copyRound(ctx, c)
	case c.record.Purge != nil:
		err = s.purgeRound(ctx, c)
	}
	if err != nil {
		return err
	}
	s.noteDuty(c)
	s.partial, s.changed[c], s.unsent, s.busy = false, true, true, s.nextDuty() != nil
	// Committing after every one of many quick rounds would only slow them down.
	if time.Since(s.chores.committedRound) > commitInterval/5 || !s.busy {
		s.urgent, s.chores.committedRound = true, time.Now()
	}
	return s.flush(s.busy)
}

// rowPositions returns a source of positions above every event up to the settled
// time and every earlier row, and below every later event. Each is valid until the next.
func (s *session) rowPositions() func() []byte {
	const digits = "0123456789ABCDEF"
	position := fmt.Appendf(nil, "%s%08X%012X", change.After(s.settled), s.record.Run, 0)
	return func() []byte {
		s.rows++
		for i := range 12 {
			position[len(position)-1-i] = digits[s.rows>>(4*i)&15]
		}
		return position
	}
}
