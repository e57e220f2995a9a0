package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// A setup brings a claimed topic's state, and then the target's collections, in line
// with the audit topic and with what ended the last session. Each step can be repeated.
type setup struct {
	settings Settings
	origin   origin
	clients  clients
	claim    claim
	log      *slog.Logger
	topic    topicLog
	audited  bool
	pending  pendingCommands

	state      *topicState
	partitions []progress
}

// run returns the next session's view, and leaves each partition's progress where that session starts.
func (s setup) run(ctx context.Context, previous error) (*topicView, error) {
	s.foldAudit()
	s.foldError(previous)
	if err := s.clients.audit.checkAppliable(s.state.Collections); err != nil {
		return nil, err
	}
	if s.topic.configHidden && s.state.Compacted {
		s.topic.deleteRetention = defaultDeleteRetention
	}
	view := &topicView{topic: s.topic, audited: s.audited, pending: s.pending,
		collections: map[change.Namespace]*collection{}, kinds: map[*collection]kind{}}
	err := s.checkGaps(ctx)
	if err == nil {
		err = s.state.checkTombstones(s.topic, s.partitions)
	}
	if _, parks := errors.AsType[*parkError](err); parks { // the state notes when the loss was found
		return nil, cmp.Or(s.claim.saveState(ctx, s.state), err)
	} else if err != nil {
		return nil, err
	}
	ddl := ddl{settings: s.settings, origin: s.origin, target: s.clients.target, claim: s.claim, state: s.state, isSource: s.isSource,
		behind: s.topic.hasMore(s.partitions), unreported: s.clients.audit.unreported(), log: s.log}
	if err := ddl.checkCycles(ctx); err != nil {
		return nil, err
	}
	for _, c := range s.state.Collections {
		if err := ddl.apply(ctx, c); mongodb.Rejected(err) {
			return nil, &parkError{reason: rejected, message: fmt.Sprintf("topic %s: %v; fix that on the target", s.topic.name, err)}
		} else if err != nil {
			return nil, err
		}
		view.collections[c.Source] = c
		view.kinds[c] = c.kind()
	}
	if err := s.claim.saveState(ctx, s.state); err != nil {
		return nil, err
	}
	if err := s.seek(ctx); err != nil {
		return nil, err
	}
	if err := s.passBarriers(ctx); err != nil {
		return nil, err
	}
	view.state = *s.state
	return view, nil
}

func (s setup) foldAudit() {
	audit := s.clients.audit
	if s.audited {
		id := audit.topicID()
		if audit.lacks(s.state.Audit) || cmp.Or(s.state.AuditID, id) != id {
			s.state.forgetAudit()
		}
		s.state.AuditID = id
	}
	entries, next := audit.after(s.topic.name, s.state.Audit)
	for _, e := range entries {
		if e.Type == change.AuditDeadLetter {
			s.log.Error("the target will lack a change, which is a dead letter: "+e.Message, "ns", e.Namespace.String())
		}
		s.state.fold(e, s.settings.Rename)
	}
	s.state.Audit = max(s.state.Audit, next)
}

// foldError takes what ended the last session.
func (s setup) foldError(previous error) {
	if errors.Is(previous, errCompacted) {
		s.state.Compacted = true
	}
	if needs, ok := errors.AsType[needsDDL](previous); ok {
		s.state.findOrAdd(needs.record.namespace, s.settings.Rename).foldRecord(needs.record)
	}
	// A later snapshot stands in for a record that cannot be applied. Its rows alone fix a mismatch.
	if stop, ok := errors.AsType[*parkError](previous); ok && stop.position != "" && stop.reason != mismatch {
		if c := s.state.find(stop.namespace); c != nil && c.Snapshot.Began > stop.position {
			c.truncate(c.Snapshot.Began)
		}
	}
}

// isSource reports whether a collection is known to feed one of the topics.
func (s setup) isSource(name change.Namespace) bool {
	topics, topic := s.clients.topics, name.String()
	return s.clients.audit.names(topic) || s.state.find(name) != nil || topics.wanted(topic) && topics.list().partitions[topic] > 0
}

// seek moves each partition over a gap that has been dealt with. It takes one back
// that had run ahead of a drop or a snapshot, since those writes are gone too.
func (s setup) seek(ctx context.Context) error {
	ahead := func(last lastApplied) bool {
		c := s.state.find(last.namespace())
		return c != nil && last.Cutoff != string(c.Cutoff) && last.Position > string(c.Cutoff)
	}
	for i, p := range s.partitions {
		if s.topic.holds(i, p) && !slices.ContainsFunc(p.Applied, ahead) {
			continue
		}
		s.partitions[i] = progress{TopicID: s.topic.id, Offset: s.topic.spans[i].Start, Applied: slices.DeleteFunc(p.Applied, ahead)}
		if err := s.claim.savePartition(ctx, i, s.partitions[i]); err != nil {
			return err
		}
	}
	return nil
}

// passBarriers removes those that every partition has reached.
func (s setup) passBarriers(ctx context.Context) error {
	for len(s.state.Barriers) > 0 && !s.state.Barriers[0].holdsBack(s.topic.spans, s.partitions) {
		reached := s.state.Barriers[0]
		if old := reached.overshoot(s.partitions); old != nil {
			c := s.state.find(reached.Source)
			c.Moved = append(c.Moved, old)
			if err := s.claim.saveState(ctx, s.state); err != nil { // before the partitions forget it
				return err
			}
		}
		for i, p := range s.partitions {
			passed, changed := reached.pass(i, p)
			if !changed {
				continue
			}
			s.partitions[i] = passed
			if err := s.claim.savePartition(ctx, i, passed); err != nil {
				return err
			}
		}
		s.state.Barriers = s.state.Barriers[1:]
		if err := s.claim.saveState(ctx, s.state); err != nil {
			return err
		}
	}
	return nil
}
