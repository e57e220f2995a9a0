// Package monitor gathers what a worker's goroutines know of its health, and
// tells from that whether the worker is making progress.
package monitor

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/supervise"
)

const (
	// FrozenAfter is how long a stream may go without a new position before it
	// counts as stuck. An idle server writes a no-op at least every 20 s.
	FrozenAfter = 25 * time.Second
	// silentAfter is how long a worker may go without an answer from Kafka.
	silentAfter = 15 * time.Second
	// throttledFor is how long a wait for a quota shows. A broker measures over 11 s, and lets bursts through in between.
	throttledFor = 15 * time.Second
)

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
	Throttled        bool          // it has lately waited for a Kafka quota
	ThrottleTime     time.Duration // all such waits
	CatchUp          CatchUpStatus
	Collections      []CollectionStatus
}

// CollectionStatus is how a collection is doing.
type CollectionStatus struct {
	Namespace      change.Namespace
	Records, Bytes int64 // acknowledged since this instance took the worker
	Stored         checkpoint.Collection
}

// Monitor is safe for concurrent use.
type Monitor struct {
	// The worker's activities, each of which retries by itself.
	Session, Stream, Reading, Snapshot, Sending, Committing *supervise.Activity
	// Relapse fails when sessions begin well, and then end with the same error as the one before.
	Relapse *supervise.Activity
	// Process, if it is set before the first report, tells of refused settings.
	Process *supervise.Process
	CatchUp *CatchUp

	name       string
	health     *supervise.Health
	oplogStart func() time.Time

	mu             sync.Mutex
	activity       checkpoint.Activity
	flowing        bool      // this session has stored a position and opened its cursor
	advanced       time.Time // when the stream's position last moved
	caughtUp       time.Time // every write made before this has been acknowledged
	sendingFrom    time.Time // when the record set in flight was sent, or zero
	committed      time.Time
	position       change.Position
	reopens        int64
	throttledUntil time.Time // the end of the latest wait for a quota
	throttleTime   time.Duration
	collections    map[change.Namespace]*CollectionStatus

	counts map[change.Namespace]int64 // records since rated
	rates  map[change.Namespace]float64
	rated  time.Time
}

// New returns the monitor of a worker. oplogStart gives the time of the oldest oplog entry, or zero.
func New(worker string, log *slog.Logger, oplogStart func() time.Time) *Monitor {
	health := supervise.NewHealth(log)
	return &Monitor{name: worker, health: health, oplogStart: oplogStart, CatchUp: &CatchUp{log: log},
		Session: health.Activity(), Stream: health.Activity(), Reading: health.Activity(),
		Snapshot: health.Activity(), Sending: health.Activity(), Committing: health.Activity(), Relapse: health.Activity(),
		collections: map[change.Namespace]*CollectionStatus{}, counts: map[change.Namespace]int64{}, rated: time.Now()}
}

// Loaded takes the stored state with which a session begins.
func (m *Monitor) Loaded(state checkpoint.State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.collections, func(namespace change.Namespace, _ *CollectionStatus) bool {
		return state.Collections[namespace].Worker != m.name
	})
	for namespace, record := range state.Collections {
		if record.Worker == m.name {
			m.collection(namespace).Stored = record
		}
	}
}

// Began notes that a session is about to read from a position.
func (m *Monitor) Began(position change.Position) {
	m.Session.Passed()
	m.Advanced(time.Now())
	m.CaughtUp(position.Clock())
}

// Ended notes that the worker has stopped or failed.
func (m *Monitor) Ended() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.flowing = false
}

// Advanced notes that the stream's position moved at a time.
func (m *Monitor) Advanced(at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.advanced = at
}

// Frozen reports whether the stream's position has stood still for too long.
func (m *Monitor) Frozen() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.frozen()
}

// Reopened notes that the stream had to replace its cursor.
func (m *Monitor) Reopened() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reopens++
}

// SendingSince notes when the record set in flight was sent or, with zero, that none is.
func (m *Monitor) SendingSince(sent time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sendingFrom = sent
}

// Throttled notes that the publisher is about to wait so long for a quota.
func (m *Monitor) Throttled(wait time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.throttledUntil = time.Now().Add(wait)
	m.throttleTime += wait
}

// Count adds records of a collection that consumers can now see.
func (m *Monitor) Count(namespace change.Namespace, records, bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.collection(namespace)
	status.Records += records
	status.Bytes += bytes
	m.counts[namespace] += records
}

// CaughtUp notes that consumers can see every write made before a time.
func (m *Monitor) CaughtUp(until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.caughtUp = until
}

// Committed takes a checkpoint that has been stored.
func (m *Monitor) Committed(changes checkpoint.Changes) {
	m.Committing.Passed()
	worker := changes.Workers[m.name]
	m.mu.Lock()
	defer m.mu.Unlock()
	m.committed = time.Now()
	m.position = worker.Position
	if !worker.Stopped && worker.Report.Activity != "" {
		m.activity = worker.Report.Activity
		m.flowing = true
	}
	for namespace, record := range changes.Collections {
		if record == nil {
			delete(m.collections, namespace)
		} else {
			m.collection(namespace).Stored = *record
		}
	}
}

// Activity returns what the worker was doing at its last commit, or "" before the first.
func (m *Monitor) Activity() checkpoint.Activity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.activity
}

// Report returns what a checkpoint tells people of a worker with an activity.
func (m *Monitor) Report(activity checkpoint.Activity) checkpoint.Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.updateRates()
	report := checkpoint.Report{Owner: supervise.Name(), Time: time.Now().UTC(), Activity: activity,
		LagSeconds: m.lag().Round(time.Millisecond).Seconds(), OplogStart: m.oplogStart(), Rates: m.rates, Throttled: m.throttled(),
		CatchUp: m.CatchUp.Status().CatchUp}
	report.Refusal = m.Process.Refusal()
	if problem := m.problem(); problem != supervise.Starting && activity == checkpoint.Running {
		report.Problem = problem
	}
	return report
}

// Status returns how the worker is doing.
func (m *Monitor) Status() WorkerStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := WorkerStatus{Name: m.name, Activity: m.activity, Problem: m.problem(), Lag: m.lag(), Position: m.position,
		OplogStart: m.oplogStart(), Committed: m.committed, Retries: m.health.Retries(), Reopens: m.reopens,
		Throttled: m.throttled(), ThrottleTime: m.throttleTime, CatchUp: m.CatchUp.Status()}
	for _, namespace := range slices.SortedFunc(maps.Keys(m.collections), change.Namespace.Compare) {
		collection := *m.collections[namespace]
		status.Collections = append(status.Collections, collection)
		if own := collection.Stored.Position; own != "" {
			status.Position = min(status.Position, own)
		}
	}
	return status
}

// The methods below are called with the mutex held.

func (m *Monitor) collection(namespace change.Namespace) *CollectionStatus {
	if m.collections[namespace] == nil {
		m.collections[namespace] = &CollectionStatus{Namespace: namespace}
	}
	return m.collections[namespace]
}

func (m *Monitor) throttled() bool { return time.Since(m.throttledUntil) < throttledFor }

// frozen does not count the time for which a quota kept the stream from being read.
func (m *Monitor) frozen() bool {
	return min(time.Since(m.advanced), time.Since(m.throttledUntil)) > FrozenAfter
}

func (m *Monitor) updateRates() {
	elapsed := time.Since(m.rated)
	if elapsed <= checkpoint.Interval/2 {
		return
	}
	m.rated = time.Now()
	m.rates = map[change.Namespace]float64{}
	for namespace, count := range m.counts {
		m.rates[namespace] = math.Ceil(float64(count) / elapsed.Seconds())
	}
	clear(m.counts)
}

func (m *Monitor) problem() string {
	age := supervise.Grace
	if !m.flowing {
		age = 0
	}
	switch cause := m.health.Problem(age); {
	case cause != nil:
		return cause.Error()
	case m.activity == checkpoint.Parked:
		return m.parkedMessages()
	case !m.flowing:
		return supervise.Starting
	case time.Since(m.committed) > silentAfter || !m.sendingFrom.IsZero() && time.Since(m.sendingFrom) > silentAfter:
		return fmt.Sprintf("Kafka has not acknowledged a request for over %s", silentAfter)
	case m.activity == checkpoint.Running && m.frozen():
		return fmt.Sprintf("the change stream has not advanced for over %s: the replica set, or a shard, has probably lost its majority", FrozenAfter)
	}
	return ""
}

func (m *Monitor) parkedMessages() string {
	var messages []string
	for _, collection := range m.collections {
		if park := collection.Stored.Parked; park != nil {
			messages = append(messages, "parked: "+park.Message)
		}
	}
	slices.Sort(messages)
	return cmp.Or(strings.Join(messages[:min(3, len(messages))], "; "), "parked")
}

func (m *Monitor) lag() time.Duration {
	if m.caughtUp.IsZero() || m.activity == checkpoint.Finished {
		return 0
	}
	// A quiet stream confirms that it has nothing once a second.
	return max(0, time.Since(m.caughtUp)-time.Second)
}
