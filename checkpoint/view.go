package checkpoint

import (
	"maps"
	"strings"

	"tailrace/internal/broker"
)

// A view is one connector's state as a log shows it. Records are decoded when the
// state is asked for, since most are replaced before anyone looks.
//
// When the topic is created again or cut short under a running connector, the
// records that went missing are the only account of what has been published. They
// stay in the state, whose plan counts as not ready, until the handover that this
// causes has stored them again. A topic that shows a ready plan of its own is
// believed instead.
type view struct {
	prefix string // of the connector's keys; the maps below have keys without it
	log    *compactedLog

	state      State
	undecoded  map[string]bool
	unreadable map[string]error

	lost   map[string][]byte
	lostAt int64 // a ready plan from this offset on has taken the loss into account
}

func newView(connector string) *view {
	v := &view{prefix: connector + "/", log: newCompactedLog(""), lost: map[string][]byte{}}
	v.reset()
	return v
}

// reset makes the next decode start from nothing.
func (v *view) reset() {
	v.state = NewState()
	v.unreadable = map[string]error{}
	v.undecoded = map[string]bool{}
	for key := range v.ours {
		v.undecoded[key] = true
	}
	for key := range v.lost {
		v.undecoded[key] = true
	}
}

// ours yields the connector's entries in the log.
func (v *view) ours(yield func(string, *entry) bool) {
	for key, e := range v.log.entries {
		if key, found := strings.CutPrefix(key, v.prefix); found && !yield(key, e) {
			return
		}
	}
}

func (v *view) append(record *broker.Record) {
	if !v.log.append(record) {
		return
	}
	if key, ours := strings.CutPrefix(string(record.Key), v.prefix); ours {
		v.undecoded[key] = true
		delete(v.lost, key)
	}
}

// deletedBefore reports whether one of the connector's records lies before a log's start.
func (v *view) deletedBefore(start int64) bool {
	for _, e := range v.ours {
		if e.offset < start {
			return true
		}
	}
	return false
}

// replace takes a log that was read anew. A plan before the offset lostAt was written in ignorance of any loss.
func (v *view) replace(log *compactedLog, lostAt int64) {
	for key := range v.ours {
		v.lost[key] = v.log.value(v.prefix + key)
	}
	v.log = log
	v.lostAt = lostAt
	maps.DeleteFunc(v.lost, func(key string, _ []byte) bool { return log.entries[v.prefix+key] != nil })
	v.reset()
}

// current returns the state, which shares its maps with the view.
func (v *view) current() State {
	v.decode()
	plan := v.log.entries[v.prefix+planKind]
	if len(v.lost) > 0 && plan != nil && plan.offset >= v.lostAt && v.state.Plan.Ready {
		clear(v.lost)
		v.reset()
		v.decode()
	}
	state := v.state
	state.Plan.Ready = state.Plan.Ready && len(v.lost) == 0
	return state
}

func (v *view) decode() {
	for key := range v.undecoded {
		value, lost := v.lost[key]
		if !lost {
			value = v.log.value(v.prefix + key)
		}
		delete(v.unreadable, key)
		if err := v.state.apply(key, value); err != nil {
			v.unreadable[key] = err
		}
	}
	clear(v.undecoded)
}
