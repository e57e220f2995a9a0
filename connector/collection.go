package connector

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/reconcile"
	"tailrace/internal/source"
)

// collection is a session's state of one collection.
type collection struct {
	namespace change.Namespace
	profile   *Profile
	traits    format.Traits
	looksUp   bool // we, and not the server, look up the documents of its updates
	record    checkpoint.Collection
	info      source.Info
	previous  *checkpoint.Park // why it was parked before this try
	expected  *expectation

	encoder *format.Encoder
	routes  map[string]*route // by the topic that a record names: "" for the collection's own
	own     *route            // routes[""]

	// earliest is the least cluster time at which a round may read: no record of
	// a later time has been published.
	earliest bson.Timestamp
	retryAt  time.Time // no round before this
	tried    bool      // its duty has had a round
	pageRows int
	purge    *reconcile.Purge
}

func (c *collection) notBefore(time bson.Timestamp) {
	if time.After(c.earliest) {
		c.earliest = time
	}
}

// snapshot returns a copy of the record that later changes leave alone.
func (c *collection) snapshot() *checkpoint.Collection {
	record := c.record
	record.Partitions = maps.Clone(record.Partitions)
	if record.Copy != nil {
		record.Copy = new(*record.Copy)
		record.Copy.Ranges = slices.Clone(record.Copy.Ranges)
	}
	if record.Purge != nil {
		record.Purge = new(*record.Purge)
	}
	return &record
}

func (s *session) add(namespace change.Namespace, record checkpoint.Collection, info source.Info) *collection {
	profile := s.settings.For(namespace)
	c := &collection{namespace: namespace, profile: profile, traits: profile.Format.Traits(), record: record, info: info}
	c.record = *c.snapshot()
	c.looksUp = (profile.FullDocument == DocumentLookup || profile.FullDocument == documentAnyhow) && s.unit.class.fullDocument != DocumentLookup
	c.notBefore(s.floor(c).Time())
	c.notBefore(s.record.Published.Time())
	s.collections[namespace] = c
	return c
}

// recall takes up a stored collection. One that was parked gets a new try with each new owner.
func (s *session) recall(c *collection, now bson.Timestamp) {
	if c.record.Parked != nil && s.tried {
		return
	}
	if c.record.Parked != nil {
		c.previous, c.record.Parked, s.changed[c] = c.record.Parked, nil, true
	}
	if c.record.Position != "" {
		s.apart[c] = true
	}
	s.expect(c, now)
	s.noteDuty(c)
}

// meetAll takes up the worker's collections that have no record yet, and returns them.
func (s *session) meetAll(catalog map[change.Namespace]source.Info) (met []*collection) {
	for namespace, info := range catalog {
		switch {
		case s.plan.UnitOf(namespace) != s.unit:
		case !info.Watchable():
			s.reportUnwatchable(namespace, info.Kind)
		case s.collections[namespace] == nil:
			met = append(met, s.meet(namespace, info))
		}
	}
	return met
}

// meet takes up a new collection, whose whole life is in the stream.
func (s *session) meet(namespace change.Namespace, info source.Info) *collection {
	c := s.add(namespace, checkpoint.Collection{Worker: s.unit.Name}, info)
	s.touch(c)
	return c
}

func (s *session) reportUnwatchable(namespace change.Namespace, kind string) {
	if !s.reported[namespace] {
		s.reported[namespace] = true
		s.log.Warn("not published: "+notWatchable(namespace, kind)+"; name it in TAILRACE_EXCLUDE to silence this", "ns", namespace.String())
	}
}

// touch has a collection's record stored soon.
func (s *session) touch(c *collection) { s.changed[c], s.unsent, s.urgent = true, true, true }

// equip gives collections their topics and encoders, or parks them.
func (s *session) equip(ctx context.Context, collections []*collection) error {
	if err := s.openTopics(ctx, collections); err != nil {
		return err
	}
	for _, c := range collections {
		if c.record.Parked != nil {
			continue
		}
		if err := s.parkOn(c, s.newEncoder(ctx, c), checkpoint.Park{}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) newEncoder(ctx context.Context, c *collection) error {
	return s.monitor.reading.retry(ctx, func(ctx context.Context) (err error) {
		c.encoder, err = format.New(ctx, c.profile.Format, format.Collection{Connector: s.settings.Name, Namespace: c.namespace,
			Topic: c.record.Topic, Options: c.info.Options, ShardKey: c.info.ShardKey, IDType: c.record.IDType, DryRun: s.previewing()})
		if err != nil && !errors.Is(err, format.ErrUnavailable) {
			return backoff.Permanent(parkFor(checkpoint.Unencodable, err))
		}
		return err
	})
}

// describe reads a collection's options again.
func (s *session) describe(ctx context.Context, c *collection) error {
	return s.monitor.reading.retry(ctx, func(ctx context.Context) (err error) {
		info, err := s.reader.Describe(ctx, c.namespace)
		if err == nil {
			s.reopen = s.reopen || info.HasImages() != c.info.HasImages()
			c.info = info
		}
		return err
	})
}
