package admin

import (
	"slices"
	"time"

	"tailrace/checkpoint"
)

// View is how a connector is doing. Health, metrics, the page, Connect's API
// and `tailrace status` all draw on it, so they cannot disagree.
type View struct {
	Name     string    `json:"name"`
	Applying bool      `json:"applying,omitempty"` // from Kafka to MongoDB
	Time     time.Time `json:"time"`
	Instance *Instance `json:"instance,omitempty"` // nil in a view read from stored state alone
	Workers  []Worker  `json:"workers"`            // by name

	Refusals []Refusal `json:"refusedSettings,omitempty"` // by instance
}

// Instance is the process that made a view.
type Instance struct {
	ID          string   `json:"id"`
	NotReady    []string `json:"notReady,omitempty"`   // reasons; none when it is ready
	Standby     string   `json:"standby,omitempty"`    // why it holds no worker, if it holds none
	NoHeadroom  string   `json:"noHeadroom,omitempty"` // why the oplog's start is unknown
	BufferBytes int64    `json:"bufferBytes"`
	BufferLimit int64    `json:"bufferLimitBytes"`
}

// Worker is what moves and commits as one.
type Worker struct {
	Name  string `json:"name"`
	Owner string `json:"owner"` // the last one, if it is Down
	Health
	Advice      string       `json:"advice,omitempty"`
	Committed   time.Time    `json:"committed,omitzero"`
	Collections []Collection `json:"collections"` // by name
	// Unmatched has its patterns that match no collection.
	Unmatched []string `json:"unmatched,omitempty"`
	// Silent says that its owner's report is overdue, though not yet by enough to call it Down.
	Silent bool `json:"silent,omitempty"`

	// Local says that this process holds the worker. Only then does it have
	// counters, and appear in the metrics.
	Local            bool          `json:"-"`
	Retries, Reopens int64         `json:"-"`
	ThrottleTime     time.Duration `json:"-"`
	CatchUpEvents    int64         `json:"-"`
	CatchUpOff       bool          `json:"-"`
}

// Collection is one collection or, when applying, one topic.
type Collection struct {
	Name  string `json:"name"`
	Topic string `json:"topic,omitempty"`
	Health
	Rate   float64   `json:"rate"`             // records a second
	Reason string    `json:"reason,omitempty"` // the kind of error for which it is Parked
	Advice string    `json:"advice,omitempty"`
	Copy   *Progress `json:"copy,omitempty"`

	DeadLetters checkpoint.DeadLetters `json:"deadLetters,omitzero"`

	Records, Bytes int64 `json:"-"` // delivered by this process
}

// Health is what workers and collections both have.
type Health struct {
	State State `json:"state"`
	// Problem is the cause and the remedy. A collection has one only if it is not its worker's.
	Problem string `json:"problem,omitempty"`
	// Lag is the age, in seconds, of the oldest change that may be undelivered.
	Lag float64 `json:"lagSeconds"`
	// Headroom is how many seconds of oplog lie before the position; nil if unknown.
	Headroom *float64 `json:"headroomSeconds,omitempty"`
}

// Progress is that of a snapshot, in documents.
type Progress struct {
	Rows  int64 `json:"rows"`
	Total int64 `json:"total"` // an estimate, never below Rows
}

// State says in a word whether records flow.
type State string

// The states.
const (
	Parked      State = "parked"  // it waits for an operator
	Stalled     State = "stalled" // it has an owner, which is retrying
	Down        State = "down"    // no instance holds it
	Starting    State = "starting"
	Stopped     State = "stopped" // by Kafka Connect's stop call
	Paused      State = "paused"
	Missing     State = "missing"   // it is watched, and no collection has the name
	Throttled   State = "throttled" // it delivers as fast as a Kafka quota lets it
	Copying     State = "copying"
	Reconciling State = "reconciling"
	Streaming   State = "streaming"
	Finished    State = "finished" // an only-snapshot
)

// states lists them all, the most urgent first.
var states = []State{Parked, Stalled, Down, Starting, Stopped, Paused, Missing, Throttled, Copying, Reconciling, Streaming, Finished}

func (s State) rank() int { return slices.Index(states, s) }

// rows returns a worker's collections or, while a pattern has matched none, a
// stand-in, so that the worker's state shows wherever collections do.
func (w Worker) rows() []Collection {
	if len(w.Collections) > 0 {
		return w.Collections
	}
	health := w.Health
	health.Problem = ""
	if health.State == Streaming && len(w.Unmatched) > 0 {
		health.State = Missing
	}
	return []Collection{{Name: w.Name, Health: health}}
}
