package apply

import (
	"cmp"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
)

// topicState is what the target stores about a topic, apart from its offsets.
// It changes only between sessions, so readers and writers need no lock. Its methods do no I/O.
type topicState struct {
	Collections []*collection `json:"collections"`
	Audit       int64         `json:"audit"`              // the audit topic is folded in up to this offset
	AuditID     string        `json:"auditLog,omitempty"` // Kafka's id of that topic
	AuditLost   bool          `json:"auditLost,omitempty"`
	// CaughtUp is when the topic had end offsets that have since been reached.
	CaughtUp time.Time `json:"current"`
	Expired  *int64    `json:"expired,omitempty"` // the audit topic's end when CaughtUp was found too old
	Gap      *gapState `json:"gap,omitempty"`
	// Compacted says that the records are in the document format, where Kafka would not say so.
	Compacted bool      `json:"compacted,omitempty"`
	Barriers  []barrier `json:"barriers,omitempty"` // those yet to be passed, in order
}

// A collection is what is known of one source collection. Its methods do no I/O.
type collection struct {
	Source change.Namespace `json:"source"`
	Target change.Namespace `json:"target"`
	UUID   string           `json:"uuid,omitempty"` // the source's latest

	// Cutoff is the latest drop, rename or snapshot that starts afresh. Records
	// before it are discarded, so no partition has to wait for another.
	Cutoff    change.Position `json:"floor,omitempty"`
	LastAudit change.Position `json:"seen,omitempty"` // the latest audit entry's
	// DeadLetter is the latest change that the bridge has left out of the topic.
	DeadLetter change.Position `json:"deadLetter,omitempty"`

	Exists     bool   `json:"exists,omitempty"`     // at the source
	Admitted   bool   `json:"met,omitempty"`        // APPLY_EXISTING has been applied to what the target had of that name
	Owned      bool   `json:"open,omitempty"`       // the target collection is in place, and ours
	NeedsDrop  bool   `json:"doomed,omitempty"`     // it holds what lies below Cutoff
	TargetLost bool   `json:"lost,omitempty"`       // someone else has dropped it
	ShardKey   []byte `json:"shardKey,omitempty"`   // of the target collection that was last dropped
	TargetUUID string `json:"targetUUID,omitempty"` // of the target collection, while it is ours
	ViewDue    bool   `json:"viewDue,omitempty"`    // it is a view that the target may lack, or have otherwise

	// Archive says that the bridge skips deletes, drops or renames, so that the
	// target holds documents which the source has not. It is then never dropped.
	Archive bool `json:"archive,omitempty"`

	Moved []oldPartitions `json:"moved,omitempty"` // for each barrier that followed a crash of the bridge

	Upstream []change.Sync `json:"upstream,omitempty"` // the syncs that write to the source collection
	Opposite time.Time     `json:"opposite,omitzero"`  // the start of the one that was found to read our target

	Snapshot   snapshotState `json:"copy"`
	Definition definition    `json:"definition"`
}

// snapshotState is what the audit topic says of the latest snapshot.
type snapshotState struct {
	Began    change.Position `json:"began,omitempty"`
	Offset   int64           `json:"offset,omitempty"` // of Began in the audit topic
	Ended    change.Position `json:"ended,omitempty"`
	Encoding string          `json:"encoding,omitempty"`
	Due      bool            `json:"due,omitempty"` // after a rename or a move of keys, the topic lacks documents
}

func (s snapshotState) running() bool { return s.Began > s.Ended }

// covers reports whether a document that a change finds missing or different may yet get its row.
func (s snapshotState) covers(position change.Position) bool {
	return s.running() || position < s.Ended
}

func (s *topicState) find(name change.Namespace) *collection {
	if i := slices.IndexFunc(s.Collections, func(c *collection) bool { return c.Source == name }); i >= 0 {
		return s.Collections[i]
	}
	return nil
}

func (s *topicState) findOrAdd(name change.Namespace, renames Renames) *collection {
	c := s.find(name)
	if c == nil {
		c = &collection{Source: name, Target: renames.Of(name)}
		s.Collections = append(s.Collections, c)
	}
	return c
}

// forgetAudit prepares for an audit topic that lacks the stored offset, or is another.
// No offset of the old one may make a snapshot seem to follow a loss.
func (s *topicState) forgetAudit() {
	s.Audit = 0
	s.AuditLost = true
	s.Gap = nil
	s.Expired = nil
	for _, c := range s.Collections {
		c.Snapshot.Offset = -1
	}
}

// fold takes an audit entry, which may be a replay.
func (s *topicState) fold(e entry, renames Renames) {
	if e.shared() {
		for _, c := range s.Collections {
			c.foldShared(e)
		}
		return
	}
	c := s.findOrAdd(e.Namespace, renames)
	switch e.Type {
	case change.AuditApplied:
		c.Upstream = e.applied.From
	case change.AuditUnappliable: // it has ended the session, and the audit log remembers it
	case change.AuditDeadLetter:
		c.DeadLetter = max(c.DeadLetter, e.Position)
	case change.AuditPartitions:
		s.repartition(c, e.repartition)
	default:
		// Only a snapshot ends an archive. The bridge knows what a pipeline skips only while the collection has a checkpoint.
		c.Archive = e.skipsRemovals() || c.Archive && e.Type != change.AuditCopy
		c.fold(e)
	}
	// The entry lists all that was lost of its collection. A view's is enough only where no collection shares the topic.
	if c.kind() == plainKind && (e.Type == change.AuditCopy || e.Type == string(change.Create)) || e.defines() && len(s.Collections) == 1 {
		s.AuditLost = false
	}
}

// repartition takes a move of keys. In a topic that folds by key, tombstones empty the old partitions before a snapshot.
func (s *topicState) repartition(c *collection, move change.Repartition) {
	if move.Snapshot {
		c.Snapshot.Due = c.Exists
		return
	}
	s.Barriers = append(s.Barriers, barrier{c.Source, move.Position, move.Partitions, move.EndOffsets})
}

// snapshotSince reports whether the latest snapshot began after the audit topic had reached an offset.
func (c *collection) snapshotSince(audit int64) bool {
	return c.Snapshot.Began != "" && c.Snapshot.Offset >= audit
}

// survivesGap reports whether the collection can be right although records are lost.
// They lie below bound, and were missed when the audit topic ended at noticed.
func (c *collection) survivesGap(bound change.Position, noticed int64) bool {
	return max(c.Cutoff, c.Snapshot.Began) >= bound || c.snapshotSince(noticed)
}

// truncate empties the collection as of a position, unless it is an archive.
func (c *collection) truncate(at change.Position) {
	if at > c.Cutoff && !c.Archive {
		c.Cutoff = at
		c.NeedsDrop = c.Owned
	}
}

// drop takes a drop, or a rename from or to the name.
func (c *collection) drop(at change.Position, renamedTo bool) {
	if at <= c.Cutoff {
		return
	}
	if c.kind() != plainKind {
		c.forget()
	} else if c.Archive {
		if c.Snapshot.running() { // the rest of its rows will never come
			c.Snapshot.Ended = at
		}
		c.Snapshot.Due = renamedTo
		return
	}
	c.truncate(at)
	c.Exists = false
	c.Definition = definition{}
	c.Snapshot = snapshotState{Due: renamedTo}
}

// foldRecord takes a record that needs the collection created or dropped.
func (c *collection) foldRecord(r *record) {
	if r.position <= c.Cutoff {
		return
	}
	if !c.kind().hasRecords() { // MongoDB 5.0 does not report the drop of a view
		c.forget()
	}
	c.UUID = cmp.Or(c.UUID, string(change.UUID([]byte(r.position))))
	switch {
	case r.op.OnDocument():
		c.Exists = true
	case c.Snapshot.Began > r.position: // the audit topic has already described its successor
		c.truncate(r.position)
	default:
		c.drop(r.position, r.renamedTo)
	}
}

// fold takes an audit entry, which may be a replay.
func (c *collection) fold(e entry) {
	if e.Position <= max(c.LastAudit, c.Cutoff) {
		return
	}
	c.LastAudit = e.Position
	c.foldNew(e)
	c.Definition.noteOmitted(e.Omitted, e.Type == change.AuditCopy)
}

func (c *collection) foldNew(e entry) {
	if e.defines() {
		c.redefine(e.Position, e.options())
		return
	}
	c.UUID = cmp.Or(string(change.UUID([]byte(e.Position))), c.UUID)
	switch change.Op(e.Type) {
	case change.Drop, change.Rename:
		c.drop(e.Position, (&change.Event{Raw: e.event}).To() == c.Source)
	case change.AuditCopy:
		c.beginSnapshot(e)
	case change.AuditCopied:
		c.Snapshot.Ended = e.Position
		c.Snapshot.Due = false
	case change.Create:
		c.create(e)
	default:
		c.Definition.alter(change.Op(e.Type), e.details())
	}
}

func (c *collection) create(e entry) {
	if !c.kind().hasRecords() {
		c.forget()
	}
	if c.Exists && c.Definition.Options != nil {
		return
	}
	c.Exists = true
	c.Definition.Options = e.options()
	c.Definition.noteValidator()
	// Documents can overtake this entry, and land in a collection that cannot be altered to match.
	if fixedOptions(c.Definition.Options) != "" {
		c.truncate(e.Position)
	}
}

// beginSnapshot starts afresh, since deletes may have been lost, unless the bridge says that none was.
func (c *collection) beginSnapshot(e entry) {
	if !c.kind().hasRecords() {
		c.forget()
	}
	if c.Archive && c.TargetLost {
		c.Owned = false
		c.TargetLost = false
	}
	if !isSet(e.event, "unbroken") || c.TargetLost {
		c.truncate(e.Position)
	}
	uuid, _ := e.event.Lookup("uuid").StringValueOK()
	encoding, _ := e.event.Lookup("encoding").StringValueOK()
	c.Exists = true
	c.UUID = cmp.Or(uuid, c.UUID)
	c.Snapshot = snapshotState{Began: e.Position, Offset: e.offset, Encoding: encoding}
	c.Definition.replace(e.options(), documents(e.event.Lookup("indexes")))
}

// indexes returns those that the target should have in the end. None of an archive's removes documents.
func (c *collection) indexes() []bsoncore.Document {
	indexes := slices.Clone(c.Definition.Indexes)
	if c.Archive {
		for i, index := range indexes {
			indexes[i] = without(index, expiry)
		}
	}
	return indexes
}
