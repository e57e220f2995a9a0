package compare

import (
	"cmp"
	"slices"
	"time"

	"tailrace/internal/change"
)

// skew is how far the clocks of MongoDB, the worker and this machine may be apart.
const skew = 2 * time.Second

// replayed is a record that Tailrace would publish.
type replayed struct {
	Content
	topic     string
	partition int // -1 if any will do
	position  change.Position
	// outdated says that its document was looked up, and has changed since the connector did that.
	outdated bool
	match    *place // the connector's equal record
}

// place is where one of the connector's records is.
type place struct {
	topic     string
	partition int
	offset    int64
	time      time.Time
	// settled says that every record which the connector sent before this one has been read too.
	settled bool
	paired  bool // with a record of ours that is not equal
}

type recordKey struct{ topic, key string }

// history is the records of one key.
type history struct {
	ours      []*replayed // in order, without the outdated ones
	matched   int         // so many at the start have their match
	unmatched []*place
}

// matcher finds each of our records among the connector's. It does no I/O.
type matcher struct {
	clock clock
	// began is the time of the connector's oldest record. Of changes until then it owes none.
	began time.Time
	// unseen counts the outdated updates that gave us no record, and may have given the connector one.
	unseen int

	ours      []*replayed // in order
	keys      map[recordKey]*history
	unmatched []*place
	growing   bool // the connector has published while its records were read
}

func newMatcher(ours []*replayed, clock clock, began time.Time, unseen int) *matcher {
	m := &matcher{clock: clock, began: began, unseen: unseen, ours: ours, keys: map[recordKey]*history{}}
	for _, record := range ours {
		record.match = nil
		if m.historyOf(record) == nil {
			m.keys[recordKey{record.topic, string(record.Key)}] = new(history)
		}
		if h := m.historyOf(record); !record.outdated {
			h.ours = append(h.ours, record)
		}
	}
	return m
}

func (m *matcher) historyOf(record *replayed) *history {
	return m.keys[recordKey{record.topic, string(record.Key)}]
}

// see takes one of the connector's records. Those of a partition come in order.
func (m *matcher) see(at *place, theirs Content) {
	m.growing = m.growing || !at.settled
	h := m.keys[recordKey{at.topic, string(theirs.Key)}]
	if h == nil {
		m.unmatched = append(m.unmatched, at)
		return
	}
	equal := func(ours *replayed) bool {
		return (ours.partition < 0 || ours.partition == at.partition) && len(ours.Value) == len(theirs.Value) && m.clock.firstDifference(ours.Content, theirs) == nil
	}
	for h.matched < len(h.ours) && h.ours[h.matched].match != nil {
		h.matched++
	}
	for _, ours := range h.ours[h.matched:] {
		if ours.match == nil && !at.time.Before(earliest(ours)) && equal(ours) {
			ours.match = at
			return
		}
	}
	if duplicate := slices.ContainsFunc(h.ours, equal); !duplicate {
		h.unmatched = append(h.unmatched, at)
		m.unmatched = append(m.unmatched, at)
	}
}

// earliest returns the first timestamp that the connector's record of the same change can have.
func earliest(ours *replayed) time.Time { return ours.position.Clock().Add(-skew) }

func (m *matcher) owed(ours *replayed) bool { return ours.position.Clock().After(m.began) }

// verdict is the counts, and the first difference if there is one. One side of that may be missing.
type verdict struct {
	Counts
	ours   *replayed
	theirs *place
}

// extent is the stretch in which the connector is known to have published our changes.
type extent struct {
	first, last time.Time       // of its matching records
	start       change.Position // of the first
	reached     change.Position // by its settled ones
}

func (m *matcher) extent() (e extent) {
	for _, ours := range m.ours {
		if ours.match == nil || !m.owed(ours) { // what is not owed may have matched a snapshot record
			continue
		}
		e.start = cmp.Or(e.start, ours.position)
		if e.first.IsZero() || ours.match.time.Before(e.first) {
			e.first = ours.match.time
		}
		if ours.match.time.After(e.last) {
			e.last = ours.match.time
		}
		if ours.match.settled {
			e.reached = ours.position
		}
	}
	return e
}

// notBefore returns the time before which the connector was still at earlier changes than that of a record.
func (e extent) notBefore(ours *replayed) time.Time {
	if ours.position > e.start {
		return e.first
	}
	return time.Time{}
}

// judge is called once, after the last record.
func (m *matcher) judge() (v verdict) {
	extent, unseen := m.extent(), m.unseen
	for _, ours := range m.ours {
		switch {
		case ours.match != nil:
			v.Equal++
		case ours.outdated:
			v.Outdated++
			if ours.position > extent.start && m.pair(ours, extent.first) == nil { // its key may have come from the document
				unseen++
			}
		case !m.owed(ours):
			v.Early++
			m.pair(ours, time.Time{})
		default:
			theirs := m.pair(ours, extent.notBefore(ours))
			if theirs == nil && extent.first.IsZero() {
				theirs = m.firstIn(ours.topic, earliest(ours))
			}
			if theirs != nil && ours.position > extent.reached && unseen > 0 { // the connector may be at an update before this change
				unseen--
			} else if theirs != nil || ours.position < extent.reached || m.began.IsZero() {
				v.ours, v.theirs = ours, theirs
				return v
			}
			v.Pending++
		}
	}
	v.theirs = m.surplus(extent, unseen)
	return v
}

// pair returns the connector's record of the same key that most likely stands for the same change.
func (m *matcher) pair(ours *replayed, notBefore time.Time) *place {
	h := m.historyOf(ours)
	at := slices.IndexFunc(h.unmatched, func(p *place) bool { return !p.time.Before(earliest(ours)) && !p.time.Before(notBefore) })
	if at < 0 {
		return nil
	}
	found := h.unmatched[at]
	found.paired = true
	h.unmatched = h.unmatched[at+1:]
	return found
}

func (m *matcher) firstIn(topic string, notBefore time.Time) (first *place) {
	for _, p := range m.unmatched {
		if p.topic == topic && !p.paired && !p.time.Before(notBefore) && (first == nil || p.time.Before(first.time)) {
			first = p
		}
	}
	return first
}

// surplus returns the first record that the connector has published for a replayed change, and Tailrace would not.
func (m *matcher) surplus(e extent, unseen int) *place {
	if before := m.clock.from.Add(-skew); before.After(e.last) { // what was published then had happened by the replay's end
		e.last = before
	}
	var all []*place
	for _, p := range m.unmatched {
		if !p.paired && !e.first.IsZero() && p.time.After(e.first) && p.time.Before(e.last) {
			all = append(all, p)
		}
	}
	if len(all) <= unseen {
		return nil
	}
	return slices.MinFunc(all, func(a, b *place) int { return a.time.Compare(b.time) })
}
