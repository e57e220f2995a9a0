package apply

import (
	"cmp"
	"slices"
	"time"

	"tailrace/internal/change"
)

// topicState is what the target stores about a topic, apart from its offsets.
// It changes only between sessions, so lanes read it without a lock.
type topicState struct {
	Collections []*collection `json:"collections"`
	Audit       int64         `json:"audit"`              // the audit topic is folded in up to this offset
	AuditLog    string        `json:"auditLog,omitempty"` // Kafka's id of that topic
	AuditLost   bool          `json:"auditLost,omitempty"`
	// Current is when the log had an end that has since been reached.
	Current time.Time `json:"current"`
	Expired *int64    `json:"expired,omitempty"` // the audit topic's end when Current was found too old
	Gap     *gapNote  `json:"gap,omitempty"`
}

// A collection is what is known of one source collection. Its methods do no I/O.
type collection struct {
	Source change.Namespace `json:"source"`
	Target change.Namespace `json:"target"`
	UUID   string           `json:"uuid,omitempty"` // the source's latest

	// Floor is the latest drop, rename or fresh copy. It makes all before it
	// void, so no partition has to wait for another: those records are dropped.
	Floor change.Position `json:"floor,omitempty"`
	Seen  change.Position `json:"seen,omitempty"` // the latest audit entry's

	Exists   bool   `json:"exists,omitempty"`   // at the source
	Met      bool   `json:"met,omitempty"`      // the target's own data of that name has been dealt with
	Open     bool   `json:"open,omitempty"`     // the target collection is in place, and ours
	Doomed   bool   `json:"doomed,omitempty"`   // it holds what lies below Floor
	Lost     bool   `json:"lost,omitempty"`     // someone else has dropped it
	ShardKey []byte `json:"shardKey,omitempty"` // of the target collection that was last dropped

	Copy       copyState  `json:"copy"`
	Definition definition `json:"definition"`
}

// copyState is what the audit topic says of the latest copy.
type copyState struct {
	Began    change.Position `json:"began,omitempty"`
	Offset   int64           `json:"offset,omitempty"` // of Began in the audit topic
	Ended    change.Position `json:"ended,omitempty"`
	Encoding string          `json:"encoding,omitempty"`
	Due      bool            `json:"due,omitempty"` // a rename has brought documents that no record holds yet
}

func (c copyState) running() bool { return c.Began > c.Ended }

// covers reports whether a document that a change finds missing or different is yet to be copied.
func (c copyState) covers(position change.Position) bool { return c.running() || position < c.Ended }

func (s *topicState) find(name change.Namespace) *collection {
	if i := slices.IndexFunc(s.Collections, func(c *collection) bool { return c.Source == name }); i >= 0 {
		return s.Collections[i]
	}
	return nil
}

func (s *topicState) meet(name change.Namespace, renames Renames) *collection {
	c := s.find(name)
	if c == nil {
		c = &collection{Source: name, Target: renames.Of(name)}
		s.Collections = append(s.Collections, c)
	}
	return c
}

// forgetAudit prepares for an audit topic that lacks the stored offset, or is another.
// No offset of the old one may make a copy seem to follow a loss.
func (s *topicState) forgetAudit() {
	s.Audit, s.AuditLost, s.Gap, s.Expired = 0, true, nil, nil
	for _, c := range s.Collections {
		c.Copy.Offset = -1
	}
}

// copiedSince reports whether the latest copy began after the audit topic had reached an offset.
func (c *collection) copiedSince(audit int64) bool {
	return c.Copy.Began != "" && c.Copy.Offset >= audit
}

// outlives reports whether the collection can be right although records are lost.
// They lie below bound, and were missed when the audit topic ended at noticed.
func (c *collection) outlives(bound change.Position, noticed int64) bool {
	return max(c.Floor, c.Copy.Began) >= bound || c.copiedSince(noticed)
}

// restart empties the collection as of a position.
func (c *collection) restart(at change.Position) {
	if at > c.Floor {
		c.Floor, c.Doomed = at, c.Open
	}
}

// vanish is a drop, or a rename from or to the name.
func (c *collection) vanish(at change.Position, arrival bool) {
	if at > c.Floor {
		c.restart(at)
		c.Exists, c.Definition, c.Copy = false, definition{}, copyState{Due: arrival}
	}
}

// obey takes a record that has summoned the collection.
func (c *collection) obey(r *record) {
	if r.position <= c.Floor {
		return
	}
	switch c.UUID = cmp.Or(c.UUID, string(change.UUID([]byte(r.position)))); {
	case r.op.OnDocument():
		c.Exists = true
	case c.Copy.Began > r.position: // the audit topic has already described its successor
		c.restart(r.position)
	default:
		c.vanish(r.position, r.arrival)
	}
}

// fold takes an audit entry, which may be a replay.
func (c *collection) fold(e entry) {
	if e.Position <= max(c.Seen, c.Floor) {
		return
	}
	c.Seen, c.UUID = e.Position, cmp.Or(string(change.UUID([]byte(e.Position))), c.UUID)
	switch change.Op(e.Type) {
	case change.Drop, change.Rename:
		c.vanish(e.Position, (&change.Event{Raw: e.event}).To() == c.Source)
	case change.AuditCopy:
		c.beginCopy(e)
	case change.AuditCopied:
		c.Copy.Ended, c.Copy.Due = e.Position, false
	case change.Create:
		if !c.Exists || c.Definition.Options == nil {
			// Documents can overtake this entry, and land in a collection that cannot be altered to match.
			if c.Exists, c.Definition.Options = true, without(e.details(), "idIndex"); len(fixedOptions(c.Definition.Options)) > 0 {
				c.restart(e.Position)
			}
			c.Definition.noteValidator()
		}
	default:
		c.Definition.alter(change.Op(e.Type), e.details())
	}
}

// beginCopy starts afresh, since deletes may have been lost, unless the bridge says that none was.
func (c *collection) beginCopy(e entry) {
	if !isSet(e.event, "unbroken") || c.Lost {
		c.restart(e.Position)
	}
	uuid, _ := e.event.Lookup("uuid").StringValueOK()
	encoding, _ := e.event.Lookup("encoding").StringValueOK()
	c.Exists, c.UUID = true, cmp.Or(uuid, c.UUID)
	c.Copy = copyState{Began: e.Position, Offset: e.offset, Encoding: encoding}
	c.Definition.replace(subdocument(e.event, "options"), documents(e.event.Lookup("indexes")))
}
