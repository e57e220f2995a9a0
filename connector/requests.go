package connector

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

// takeSignals acts on what operators have stored for this worker.
func (s *session) takeSignals(ctx context.Context) error {
	control, requests := s.checkpoints.Signals()
	if activity := cmp.Or(control.Activity, checkpoint.Running); activity != s.control {
		if s.control != "" && s.unit == s.plan.Units[0] {
			if err := s.auditNote(change.Namespace{}, "request", "the connector is now "+string(activity)); err != nil {
				return err
			}
		}
		s.control, s.reopen, s.chores.advanced = activity, true, time.Now()
		s.monitor.update(func() { s.monitor.advanced = time.Now() })
	}
	byTime := func(a, b string) int { return requests[a].Time.Compare(requests[b].Time) }
	for _, id := range slices.SortedFunc(maps.Keys(requests), byTime) {
		request := requests[id]
		c := s.collections[request.Namespace]
		ours := request.Worker == s.unit.Name || request.Worker == "" && s.plan.UnitOf(request.Namespace) == s.unit
		// A repair was worked out for the topic as it is, and waits for what would change that.
		if !ours || s.taken[id] || request.Kind == checkpoint.Repair && slices.Contains(s.duties, c) {
			continue
		}
		if err := s.take(ctx, id, request); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) take(ctx context.Context, id string, request checkpoint.Request) error {
	if request.Kind != checkpoint.Restart && s.collections[request.Namespace] == nil {
		if err := s.meetStrangers(ctx, change.Patterns{change.Pattern(request.Namespace)}); err != nil {
			return err
		}
	}
	message := fmt.Sprintf("%s asked for a %s at %s", request.By, request.Kind, request.Time.Format(time.RFC3339))
	s.log.Info(message, "ns", request.Namespace.String())
	if err := s.auditNote(request.Namespace, "request", message); err != nil {
		return err
	}
	s.taken[id], s.answered, s.unsent, s.urgent = true, append(s.answered, id), true, true

	switch c := s.collections[request.Namespace]; request.Kind {
	case checkpoint.Restart:
		s.tried = false
		return errRestart
	case checkpoint.Snapshot:
		gap := c.record.Gap // this copy makes none
		s.orderCopy(c)
		c.record.Gap, c.record.Copy.Requested, s.reopen = gap, true, true
	case checkpoint.Repair:
		c.record.Copy, c.record.Purge, c.purge = request.Copy, request.Purge, nil
		c.record = *c.snapshot()
		s.noteDuty(c)
		s.touch(c)
		s.reopen = true
	case checkpoint.Skip:
		return s.skip(c, request.Park)
	}
	return nil
}

// skip passes the event or row at which a collection is parked, if it is still the one that the operator saw.
func (s *session) skip(c *collection, seen *checkpoint.Park) error {
	park := cmp.Or(c.record.Parked, c.previous)
	if park == nil || seen == nil || park.Event != seen.Event || !bytes.Equal(park.Row, seen.Row) {
		return nil
	}
	switch {
	case park.Event > s.floor(c):
		if c.record.Position = park.Event; park.Reason == checkpoint.Unmasked { // the rename brought another UUID
			c.record.UUID = ""
		}
	case park.Row != nil && c.record.Copy != nil && park.Range < len(c.record.Copy.Ranges):
		c.record.Copy.Ranges[park.Range].After = park.Row
	}
	c.record.Parked, c.record.Gap = nil, true
	s.touch(c)
	return errRestart
}
