package connector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

const foreign = "this is another cluster or a restored copy"

// expectation is a collection's UUID as listed at a cluster time, where that is
// not the stored one. Unless the stream shows a drop or a rename by then, a
// stored UUID belongs to another cluster.
type expectation struct {
	uuid string
	by   bson.Timestamp
}

// suspect reports whether the collection's position must not move on the word of this cluster.
func (c *collection) suspect() bool { return c.expected != nil && c.record.UUID != "" }

// uuidsHold is false where a UUID can change with no event: resharding on 5.0.
func (s *session) uuidsHold() bool { return s.reader.Server.Major >= 6 || !s.reader.Server.Sharded }

func sameUUID(stored string, info source.Info) bool {
	return info.UUID == stored || info.Kind != "" && info.UUID == "" // the user may not see it
}

func (s *session) expect(c *collection, now bson.Timestamp) {
	if !s.uuidsHold() || sameUUID(c.record.UUID, c.info) {
		return
	}
	c.expected, s.chores.expecting = &expectation{c.info.UUID, now}, true
	if c.suspect() {
		s.setApart(c, s.floor(c))
	}
}

func (s *session) checkExpectations(ctx context.Context) error {
	if !s.chores.expecting {
		return nil
	}
	s.chores.expecting = false
	for _, c := range s.collections {
		switch expected := c.expected; {
		case expected == nil:
		case s.settled.Before(expected.by) || s.floor(c) > s.at:
			s.chores.expecting = true
		case !c.suspect():
			s.identify(c, expected.uuid)
		default:
			// A collection is also unlisted while the user has no privilege on it.
			if err := s.describe(ctx, c); err != nil {
				return err
			}
			if sameUUID(c.record.UUID, c.info) {
				c.expected = nil
			} else if err := s.lose(ctx, c, "the collection is not the one that was being read, and no drop or rename explains that: "+foreign); err != nil {
				return err
			}
		}
	}
	return nil
}

// identify gives a collection a new UUID, or none.
func (s *session) identify(c *collection, uuid string) {
	c.record.UUID, c.expected = uuid, nil
	s.touch(c)
}

// recognise reports whether an event is of the collection that was being read.
// If it is not, the collection's history is lost.
func (s *session) recognise(ctx context.Context, c *collection, event *change.Event) (bool, error) {
	uuid := change.UUID(event.Position)
	switch {
	case string(uuid) == c.record.UUID || uuid == nil || !s.uuidsHold():
	case c.record.UUID == "":
		s.identify(c, string(uuid))
	default:
		return false, s.lose(ctx, c, "an event belongs to another collection of that name, and no drop or rename explains that: "+foreign)
	}
	return true, nil
}

// checkCluster catches a cluster that has the same UUIDs and another past.
func (s *session) checkCluster(ctx context.Context, now bson.Timestamp) error {
	const clockSlack = 10 // seconds by which a new primary's or a mongos's time may trail
	verdicts := map[checkpoint.Witness]bool{{}: true}
	belongs := func(position change.Position, witness checkpoint.Witness) (bool, error) {
		if position.Time().T > now.T+clockSlack {
			return false, nil
		}
		if _, asked := verdicts[witness]; !asked {
			saw, err := s.reader.Saw(ctx, witness.Namespace, witness.Position)
			if err != nil && !errors.Is(err, source.ErrHistoryLost) && !mongodb.Rejected(err) && !mongodb.Unauthorized(err) {
				return false, err
			}
			verdicts[witness] = saw || err != nil
		}
		return verdicts[witness], nil
	}
	for _, c := range s.running() {
		if ours, err := belongs(s.floor(c), s.witnessOf(c)); err != nil {
			return err
		} else if !ours {
			if err := s.lose(ctx, c, "the oplog lacks changes that were published: "+foreign); err != nil {
				return err
			}
		}
	}
	ours, err := belongs(s.record.Position, s.record.Witness)
	if err == nil && !ours {
		s.record.Witness = checkpoint.Witness{}
		s.restartAt(change.After(now))
	}
	return err
}

func (s *session) witnessOf(c *collection) checkpoint.Witness {
	if c.previous != nil && c.previous.Reason == checkpoint.HistoryLost {
		return c.previous.Witness
	}
	return s.record.Witness
}

// oplogLost gives up the oldest positions: those from which the cursor was reading.
func (s *session) oplogLost(ctx context.Context) error {
	s.catchUp()
	oldest, _ := s.oldestPosition()
	oldest = max(oldest, s.at)
	shared := s.record.Position <= oldest
	now, err := s.reader.Now(ctx)
	if err != nil {
		return err
	}
	if shared { // collections that were created in the gap have lost their first events
		catalog, err := s.reader.Catalog(ctx, s.unit.Selector)
		if err != nil {
			return err
		}
		if err := s.equip(ctx, s.meetAll(catalog)); err != nil {
			return err
		}
	}
	for _, c := range s.running() {
		if floor := s.floor(c); floor <= oldest {
			if err := s.lose(ctx, c, "the oplog no longer reaches back to "+floor.Clock().Format(time.RFC3339)); err != nil {
				return err
			}
		}
	}
	if shared {
		s.restartAt(change.After(now))
	}
	return nil
}

// restartAt moves the worker's position, which no collection may be following.
func (s *session) restartAt(position change.Position) {
	s.record.Position, s.record.Published, s.at = position, "", ""
	s.unsent, s.urgent, s.reopen = true, true, true
}

// lose deals with a collection some of whose changes can no longer be read.
func (s *session) lose(ctx context.Context, c *collection, why string) error {
	message := fmt.Sprintf("history of %s is lost: %s", c.namespace, why)
	if c.previous != nil && c.previous.Reason == checkpoint.Unmasked { // a copy would publish what the park withheld
		return s.parkOn(c, parkFor(checkpoint.Unmasked, fmt.Errorf("%s; it was renamed from a collection with more masks: "+
			"check its masks, then run `tailrace checkpoints reset %s`", message, c.namespace.ShellWord())), checkpoint.Park{})
	}
	if s.settings.OnHistoryLost == HistoryStop {
		return s.parkOn(c, parkFor(checkpoint.HistoryLost, fmt.Errorf("%s; set TAILRACE_ON_HISTORY_LOST=snapshot to copy it again, "+
			"or run `tailrace checkpoints reset %s`", message, c.namespace.ShellWord())), checkpoint.Park{Witness: s.witnessOf(c)})
	}
	now, err := s.reader.Now(ctx)
	if err != nil {
		return err
	}
	message += "; copying it again"
	s.log.Warn(message, "ns", c.namespace.String())
	if err := s.auditNote(c.namespace, string(checkpoint.HistoryLost), message); err != nil {
		return err
	}
	s.identify(c, "")
	c.earliest = bson.Timestamp{}
	s.setApart(c, change.After(now))
	s.orderCopy(c)
	s.reopen = true
	return nil
}
