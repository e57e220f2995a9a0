package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// settle brings the state, and then the target's collections, in line with the
// audit topic and with what ended the last session. Each step can be repeated.
func (s *session) settle(ctx context.Context, previous error) error {
	if s.audited() {
		id := s.audit.identity()
		if s.audit.lacks(s.state.Audit) || cmp.Or(s.state.AuditLog, id) != id {
			s.state.forgetAudit()
		}
		s.state.AuditLog = id
	}
	entries, next := s.audit.after(s.topic, s.state.Audit)
	for _, e := range entries {
		s.state.meet(e.Namespace, s.settings.Rename).fold(e)
		s.state.AuditLost = s.state.AuditLost && e.Type != change.AuditCopy && e.Type != string(change.Create)
	}
	s.state.Audit = max(s.state.Audit, next)
	if call, ok := errors.AsType[summons](previous); ok {
		s.state.meet(call.namespace, s.settings.Rename).obey(call.record)
	}
	// Resharding changes a UUID too, so through mongos only a collection's absence counts.
	if gone, ok := errors.AsType[displaced](previous); ok && !s.target.Server.Sharded {
		if c := s.state.find(gone.source); c != nil && c.Open {
			c.Lost = true
		}
	}
	// A later copy stands in for a record that cannot be applied. Its rows alone mend a misfit.
	if f, ok := errors.AsType[*fault](previous); ok && f.position != "" && f.reason != misfit {
		if c := s.state.find(f.namespace); c != nil && c.Copy.Began > f.position {
			c.restart(c.Copy.Began)
		}
	}
	if err := s.bridgeGaps(ctx); err != nil {
		return err
	}
	if err := s.checkTombstones(ctx); err != nil {
		return err
	}
	s.uuids = map[*collection]string{}
	for _, c := range s.state.Collections {
		if err := s.arrange(ctx, c); isRejection(err) {
			return &fault{reason: rejected, message: fmt.Sprintf("topic %s: %v; mend that on the target", s.topic, err)}
		} else if err != nil {
			return err
		}
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	return s.placeLanes(ctx)
}

func (s *session) save(ctx context.Context) error {
	return s.store.saveTopic(ctx, s.topic, s.epoch, &s.state)
}

// park stores what a fault has noted in the state, and returns the fault.
func (s *session) park(ctx context.Context, stop *fault) error {
	return cmp.Or(s.save(ctx), error(stop))
}

// arrange drops, creates or alters one collection of the target.
func (s *session) arrange(ctx context.Context, c *collection) error {
	if name := s.settings.Rename.Of(c.Source); name != c.Target {
		if c.Open {
			return refusal("%s has been applied to %s, and TAILRACE_APPLY_RENAME now makes that %s: "+
				"undo the change, or start over under another TAILRACE_NAME", c.Source, c.Target, name)
		}
		c.Target, c.Met, c.ShardKey = name, false, nil
	}
	if !c.Open && !c.Exists && (c.Met || s.settings.Existing == Refuse) {
		return nil
	}
	info, err := s.target.Describe(ctx, c.Target)
	if err != nil {
		return err
	}
	if err := s.vet(c, info); err != nil {
		return err
	}
	if !c.Open {
		if err := s.admit(ctx, c, info); err != nil {
			return err
		}
	}
	if c.Doomed {
		if err := s.demolish(ctx, c, info); err != nil {
			return err
		}
		info = source.Info{}
	}
	switch {
	case !c.Exists:
		return nil
	case c.Open && (info.Kind == "" || c.Lost):
		c.Lost = true
		return s.park(ctx, &fault{reason: gap, message: fmt.Sprintf(
			"topic %s: %s has been dropped on the target; `tailrace snapshot %s` at the source has it copied again", s.topic, c.Target, c.Source)})
	case info.Kind != "" && c.Definition.Options != nil && fixedOptions(c.Definition.Options) != fixedOptions(bsoncore.Document(info.Options)):
		return refusal("%s on the target differs from %s in its collation or clustering, which cannot be changed: drop it", c.Target, c.Source)
	}
	if err := s.target.create(ctx, c, info); err != nil {
		return err
	}
	if info.Kind != "" {
		if err := s.save(ctx); err != nil { // a replaced instance gets no further
			return err
		}
		if err := s.target.loosen(ctx, c, info); err != nil {
			return err
		}
	} else if info, err = s.target.Describe(ctx, c.Target); err != nil {
		return err
	}
	c.Open, c.ShardKey, c.Definition.Stale, s.uuids[c] = true, nil, nil, info.UUID
	return nil
}

// vet refuses what must never be written.
func (s *session) vet(c *collection, info source.Info) error {
	if err := s.origin.vet(c, info, s.settings.Existing, s.isSource); err != nil {
		return err
	}
	switch {
	case c.Target.Internal():
		return refusal("%s is internal to MongoDB or to Tailrace: choose another name with TAILRACE_APPLY_RENAME", c.Target)
	case isSet(c.Definition.Options, "capped"):
		return refusal("%s is a capped collection, which no transaction can write: leave topic %s out of TAILRACE_APPLY_TOPICS", c.Source, s.topic)
	case info.Capped():
		return refusal("%s on the target is a capped collection, which no transaction can write: drop it, or choose another name with TAILRACE_APPLY_RENAME", c.Target)
	case !info.Watchable():
		return refusal("%s on the target is a %s: drop it, or choose another name with TAILRACE_APPLY_RENAME", c.Target, info.Kind)
	}
	return nil
}

// isSource reports whether a collection is known to feed one of the topics.
func (s *session) isSource(name change.Namespace) bool {
	entries, _ := s.audit.after(name.String(), 0)
	return len(entries) > 0 || s.state.find(name) != nil || s.wanted(name.String()) && s.census().partitions[name.String()] > 0
}

// admit deals with what the target has under a name that we are about to use.
func (s *session) admit(ctx context.Context, c *collection, info source.Info) error {
	if holder, err := s.store.reserve(ctx, c); err != nil {
		return err
	} else if holder != c.Source.String() {
		return refusal("%s and %s would both be applied to %s: change TAILRACE_APPLY_RENAME", holder, c.Source, c.Target)
	}
	if info.Kind != "" {
		switch holds, err := s.target.holdsData(ctx, c.Target); {
		case err != nil:
			return err
		case !holds:
		case s.settings.Existing == Refuse:
			return refusal("%s on the target already holds other data: drop it, or take it over with TAILRACE_APPLY_EXISTING=replace, "+
				"which drops it, or keep, for a restored backup of the source", c.Target)
		default:
			c.Open, c.Doomed = true, s.settings.Existing == Replace || c.Floor != ""
			c.Exists = c.Exists || !c.Doomed // no record will say so to an open collection
		}
	}
	c.Met = true
	return nil
}

// demolish drops a collection. The save between looking and dropping proves
// that what was seen is not a successor's work.
func (s *session) demolish(ctx context.Context, c *collection, info source.Info) (err error) {
	if info.ShardKey != nil {
		if c.ShardKey, err = s.target.shardKey(ctx, c.Target); err != nil {
			return err
		}
	}
	if err := s.save(ctx); err != nil {
		return err
	}
	if info.Kind != "" {
		s.log.Info("dropping a collection on the target", "ns", c.Target.String(), "toCopyAgain", c.Exists)
		if err := s.target.drop(ctx, c.Target, info); err != nil {
			return err
		}
	}
	c.Open, c.Doomed, c.Lost = false, false, false
	return nil
}

// placeLanes moves each lane over a gap that has been bridged. It takes one
// back that had run ahead of a drop or a copy, since those writes are gone too.
func (s *session) placeLanes(ctx context.Context) error {
	for i, l := range s.lanes {
		ahead := func(m mark) bool {
			c := s.state.find(m.namespace())
			return c != nil && m.Floor != string(c.Floor) && m.Position > string(c.Floor)
		}
		if !l.lost() && !slices.ContainsFunc(l.Marks, ahead) {
			continue
		}
		l.Log, l.Offset, l.Marks = s.logID, s.spans[i].Start, slices.DeleteFunc(l.Marks, ahead)
		if err := s.store.savePartition(ctx, s.topic, i, s.epoch, l.progress); err != nil {
			return err
		}
	}
	return nil
}
