package connector

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
)

const (
	// frozenAfter without a new position, a stream is stuck. An idle server
	// writes a no-op at least every 20 s.
	frozenAfter = 25 * time.Second
	// silentAfter without an answer from Kafka, a worker is stuck.
	silentAfter = 15 * time.Second

	starting = "starting"
)

// Status is how this instance is doing.
type Status struct {
	NotReady    []string // reasons; none when it is ready
	Standby     string   // why it holds no worker, if it holds none
	BufferBytes int64    // in use
	Workers     []WorkerStatus
}

// WorkerStatus is how a worker that this instance holds is doing.
type WorkerStatus struct {
	Name             string
	Activity         checkpoint.Activity // "" while it starts
	Problem          string              // why it is not making progress
	Lag              time.Duration
	Position         change.Position // the oldest stored one of its collections
	OplogStart       time.Time       // zero if the user may not see it
	Committed        time.Time
	Retries, Reopens int64
	Collections      []CollectionStatus
}

// CollectionStatus is how a collection is doing.
type CollectionStatus struct {
	Namespace      change.Namespace
	Records, Bytes int64 // acknowledged since this instance took the worker
	Stored         checkpoint.Collection
}

// monitor gathers what a worker's goroutines know of its health.
type monitor struct {
	// One for each activity that retries by itself.
	session, stream, reading, copying, sending, committing trouble
	retries, reopens                                       atomic.Int64

	mu          sync.Mutex
	activity    checkpoint.Activity
	flowing     bool      // this run has stored a position and opened its cursor
	advanced    time.Time // when the stream's position last moved
	fresh       time.Time // everything written before this has been acknowledged
	sendingFrom time.Time // when the parcel in flight was sent, or zero
	committed   time.Time
	position    change.Position
	collections map[change.Namespace]*CollectionStatus
}

func newMonitor(log *slog.Logger) *monitor {
	m := &monitor{collections: map[change.Namespace]*CollectionStatus{}}
	for _, t := range m.troubles() {
		t.log, t.retries = log, &m.retries
	}
	return m
}

func (m *monitor) troubles() []*trouble {
	return []*trouble{&m.sending, &m.committing, &m.session, &m.stream, &m.reading, &m.copying}
}

func (m *monitor) update(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

// collection must be called under update.
func (m *monitor) collection(namespace change.Namespace) *CollectionStatus {
	if m.collections[namespace] == nil {
		m.collections[namespace] = &CollectionStatus{Namespace: namespace}
	}
	return m.collections[namespace]
}

// problem must be called under update.
func (m *monitor) problem() string {
	age := grace
	if !m.flowing {
		age = 0
	}
	for _, t := range m.troubles() {
		if cause := t.lasting(age); cause != nil {
			return cause.Error()
		}
	}
	switch {
	case m.activity == checkpoint.Parked:
		return m.parkedMessages()
	case !m.flowing:
		return starting
	case time.Since(m.committed) > silentAfter || !m.sendingFrom.IsZero() && time.Since(m.sendingFrom) > silentAfter:
		return fmt.Sprintf("Kafka has not acknowledged a request for over %s", silentAfter)
	case m.activity == checkpoint.Running && time.Since(m.advanced) > frozenAfter:
		return fmt.Sprintf("the change stream has not advanced for over %s: the replica set, or a shard, has probably lost its majority", frozenAfter)
	}
	return ""
}

func (m *monitor) parkedMessages() string {
	var messages []string
	for _, collection := range m.collections {
		if park := collection.Stored.Parked; park != nil {
			messages = append(messages, "parked: "+park.Message)
		}
	}
	slices.Sort(messages)
	return cmp.Or(strings.Join(messages[:min(3, len(messages))], "; "), "parked")
}

// lag must be called under update.
func (m *monitor) lag() time.Duration {
	if m.fresh.IsZero() || m.activity == checkpoint.Finished {
		return 0
	}
	// A quiet stream confirms that it has nothing once a second.
	return max(0, time.Since(m.fresh)-time.Second)
}

func (m *monitor) status(name string) WorkerStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := WorkerStatus{Name: name, Activity: m.activity, Problem: m.problem(), Lag: m.lag(), Position: m.position,
		Committed: m.committed, Retries: m.retries.Load(), Reopens: m.reopens.Load()}
	for _, namespace := range slices.SortedFunc(maps.Keys(m.collections), change.Namespace.Compare) {
		collection := *m.collections[namespace]
		status.Collections = append(status.Collections, collection)
		if own := collection.Stored.Position; own != "" {
			status.Position = min(status.Position, own)
		}
	}
	return status
}

// Status is safe to call at any time.
func (c *Connector) Status() Status {
	c.mu.Lock()
	membership, monitors := c.group, maps.Clone(c.monitors)
	c.mu.Unlock()

	status := Status{BufferBytes: c.budget.Used()}
	for _, name := range slices.Sorted(maps.Keys(monitors)) {
		worker := monitors[name].status(name)
		worker.OplogStart = c.oldestEntry()
		if status.Workers = append(status.Workers, worker); worker.Problem != "" {
			status.NotReady = append(status.NotReady, name+": "+worker.Problem)
		}
	}
	if membership == nil {
		status.NotReady = []string{starting}
		if cause := c.starting.lasting(0); cause != nil {
			status.NotReady = []string{cause.Error()}
		}
		return status
	}
	switch member := membership.Status(); {
	case !member.Joined && member.Problem != nil:
		status.NotReady = append(status.NotReady, "joining the group: "+member.Problem.Error())
	case !member.Joined && len(monitors) == 0:
		status.NotReady = append(status.NotReady, "joining the group")
	case len(member.Held) > len(monitors):
		status.NotReady = append(status.NotReady, starting)
	case len(monitors) > 0:
	case member.Superseded:
		status.Standby = "a newer instance runs with other settings"
	default:
		status.Standby = "other instances hold every worker"
	}
	return status
}
