package apply

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
	"tailrace/internal/supervise"
)

// largeBacklog is the number of records from which progress is shown.
const largeBacklog = 20_000

// Report is how a topic is doing. Its owner stores one on the target every second or so.
type Report struct {
	Topic    string    `bson:"topic"`
	Owner    string    `bson:"owner"`
	Time     time.Time `bson:"time"`
	Starting bool      `bson:"starting"`
	Reason   string    `bson:"reason"` // why it is parked, if it is
	Problem  string    `bson:"problem"`
	Advice   string    `bson:"advice"`
	Refusal  string    `bson:"refusal,omitempty"` // why Owner has not taken up its latest settings
	Lag      float64   `bson:"lag"`               // in seconds
	Rate     float64   `bson:"rate"`              // in records a second

	// Done of Total offsets of a large backlog have been applied. Both are 0 without one.
	Done  int64 `bson:"done"`
	Total int64 `bson:"total"`

	Committed time.Time `bson:"committed"`

	// These count from when Owner took the topic.
	Records int64 `bson:"records"`
	Bytes   int64 `bson:"bytes"`
	Retries int64 `bson:"retries"`
}

// monitor gathers what a worker's goroutines know of its health and progress.
type monitor struct {
	log    *slog.Logger
	health *supervise.Health
	// sessions fails with each session that does. One that only fails again must not look
	// like a recovery, so the streak ends with a commit or with nothing left to do.
	sessions *supervise.Activity

	mu           sync.Mutex
	report       Report
	parked       *parkError
	parkedAt     time.Time
	indexProblem string
	partitions   []partitionStatus
	backlogFrom  int64     // the sum of the offsets at which a large backlog began, or -1
	ratedAt      time.Time // when the rate was last worked out
	ratedRecords int64     // and the number of records then
}

type partitionStatus struct {
	offset, end int64
	fresh       time.Time // all that was sent before this is applied
}

func (p partitionStatus) behind() bool { return p.offset < p.end }

func newMonitor(log *slog.Logger, topic string) *monitor {
	health := supervise.NewHealth(log)
	return &monitor{log: log, health: health, sessions: health.Activity(),
		report: Report{Topic: topic, Owner: supervise.Name(), Starting: true}, backlogFrom: -1, ratedAt: time.Now()}
}

// park keeps the first error while it stands, although other partitions may come to theirs sooner.
func (m *monitor) park(stop *parkError) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.parked
	if old == nil {
		m.parkedAt = time.Now()
	} else if old.message == stop.message || old.at != nil && stop.at != nil && old.at.partition != stop.at.partition {
		return
	}
	m.parked = stop
	m.log.Error("parked", "reason", string(stop.reason), "cause", stop.message)
}

func (m *monitor) begin(from []progress, spans []broker.Span, advice string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if advice != m.report.Advice && advice != "" {
		m.log.Warn(advice)
	}
	m.report.Starting = false
	m.report.Advice = advice
	m.indexProblem = ""
	for i, p := range from {
		if i == len(m.partitions) {
			m.partitions = append(m.partitions, partitionStatus{fresh: time.Now()})
		}
		m.partitions[i].offset = p.Offset
		m.partitions[i].end = spans[i].End
	}
	m.partitions = m.partitions[:len(from)]
	if !slices.ContainsFunc(m.partitions, partitionStatus.behind) {
		m.sessions.Passed()
	}
	m.unpark()
}

// unpark needs mu. It ends a park whose record has been passed, or that has none.
func (m *monitor) unpark() {
	if m.parked == nil {
		return
	}
	if at := m.parked.at; at == nil || at.partition >= len(m.partitions) || m.partitions[at.partition].offset > at.offset {
		m.parked = nil
		m.log.Info("no longer parked")
	}
}

// holding notes when the oldest record that a partition has yet to apply was sent.
func (m *monitor) holding(partition int, sent time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := &m.partitions[partition]
	p.fresh = sent
	p.end = max(p.end, p.offset+1)
}

// drained notes that a partition had nothing past offset.
func (m *monitor) drained(partition int, offset int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := &m.partitions[partition]; p.offset == offset {
		p.fresh = time.Now()
	}
}

func (m *monitor) applied(partition int, next int64, records []*record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report.Records += int64(len(records))
	for _, r := range records {
		m.report.Bytes += int64(r.size())
	}
	m.report.Committed = time.Now()
	p := &m.partitions[partition]
	p.offset = next
	if !p.behind() {
		p.fresh = time.Now()
	}
	m.sessions.Passed()
	m.unpark()
}

func (m *monitor) measure(spans []broker.Span) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range min(len(spans), len(m.partitions)) {
		m.partitions[i].end = spans[i].End
	}
}

func (m *monitor) busy() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report.Rate > 0 || slices.ContainsFunc(m.partitions, partitionStatus.behind)
}

func (m *monitor) reached(spans []broker.Span) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, span := range spans {
		if i >= len(m.partitions) || m.partitions[i].offset < span.End {
			return false
		}
	}
	return true
}

func (m *monitor) indexed(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	problem := ""
	if err != nil {
		problem = "an index of the source is missing, and is tried again: " + err.Error()
	}
	if problem != "" && problem != m.indexProblem {
		m.log.Error(problem)
	}
	m.indexProblem = problem
}

func (m *monitor) status() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if elapsed := now.Sub(m.ratedAt); elapsed >= time.Second {
		m.report.Rate = float64(m.report.Records-m.ratedRecords) / elapsed.Seconds()
		m.ratedAt = now
		m.ratedRecords = m.report.Records
	}
	report := m.report
	report.Time = now
	report.Advice = cmp.Or(m.indexProblem, report.Advice)
	report.Retries = m.health.Retries()
	report.Problem = problem(m.health, report.Starting)
	report.Lag = m.lag(now).Seconds()
	report.Done, report.Total = m.backlog()
	if m.parked != nil {
		report.Starting = false
		report.Reason = string(m.parked.reason)
		report.Problem = m.parked.message
		report.Lag = max(report.Lag, now.Sub(m.parkedAt).Seconds())
	}
	return report
}

// problem returns what is failing, if anything is. During a start, that is told at once.
func problem(health *supervise.Health, starting bool) string {
	age := supervise.Grace
	if starting {
		age = 0
	}
	if cause := health.Problem(age); cause != nil {
		return cause.Error()
	}
	return ""
}

// lag needs mu.
func (m *monitor) lag(now time.Time) (longest time.Duration) {
	for _, p := range m.partitions {
		lag := now.Sub(p.fresh)
		if !p.behind() { // a quiet partition says so only now and then
			lag -= idleWait + time.Second
		}
		longest = max(longest, lag)
	}
	return longest
}

// backlog needs mu. It returns the progress through a large backlog, or zeros.
func (m *monitor) backlog() (done, total int64) {
	var offsets, left int64
	for _, p := range m.partitions {
		offsets += p.offset
		left += max(0, p.end-p.offset)
	}
	if left == 0 || offsets < m.backlogFrom {
		m.backlogFrom = -1
	} else if left >= largeBacklog && m.backlogFrom < 0 {
		m.backlogFrom = offsets
	}
	if m.backlogFrom < 0 {
		return 0, 0
	}
	return offsets - m.backlogFrom, offsets - m.backlogFrom + left
}
