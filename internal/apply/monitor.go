package apply

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
)

const (
	// grace is how long a trouble lasts before it is logged and costs readiness.
	grace    = 2 * time.Second
	logAgain = 30 * time.Second
	// longWait is how long a request may go unanswered before that counts as a trouble.
	longWait = 10 * time.Second
	// largeBacklog is the number of records from which progress is shown.
	largeBacklog = 20_000
)

// Report is how a topic is doing. Its owner stores one on the target every second or so.
type Report struct {
	Topic    string    `bson:"topic"`
	Owner    string    `bson:"owner"`
	Time     time.Time `bson:"time"`
	Starting bool      `bson:"starting"`
	Reason   string    `bson:"reason"` // why it is parked, if it is
	Problem  string    `bson:"problem"`
	Advice   string    `bson:"advice"`
	Lag      float64   `bson:"lag"`  // in seconds
	Rate     float64   `bson:"rate"` // in records a second

	// Done of Total offsets of a large backlog have been applied. Both are 0 without one.
	Done  int64 `bson:"done"`
	Total int64 `bson:"total"`

	Committed time.Time `bson:"committed"`

	// These count from when Owner took the topic.
	Records int64 `bson:"records"`
	Bytes   int64 `bson:"bytes"`
	Retries int64 `bson:"retries"`
}

// An activity is something that retries by itself.
type activity struct {
	partition int
	what      string
}

var settling = activity{what: "settling"}

type trouble struct {
	cause         error
	since, logged time.Time
}

// monitor gathers what a worker's goroutines know of its health.
type monitor struct {
	log *slog.Logger

	mu          sync.Mutex
	report      Report
	troubles    map[activity]*trouble
	parked      *fault
	parkedAt    time.Time
	unbuilt     string // why indexes are missing
	lanes       []laneStatus
	backlogFrom int64 // the sum of the offsets at which a large backlog began, or -1
	counted     struct {
		at      time.Time
		records int64
	}
}

type laneStatus struct {
	offset, end int64
	fresh       time.Time // all that was sent before this is applied
}

func newMonitor(log *slog.Logger, topic, owner string) *monitor {
	m := &monitor{log: log, report: Report{Topic: topic, Owner: owner, Starting: true}, troubles: map[activity]*trouble{}, backlogFrom: -1}
	m.counted.at = time.Now()
	return m
}

func (m *monitor) update(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
}

// watching returns a context under which Kafka calls report their failed attempts.
func (m *monitor) watching(ctx context.Context, doing activity) context.Context {
	return broker.WithObserver(ctx, func(cause error) { m.failed(doing, cause) })
}

func (m *monitor) failed(doing activity, cause error) {
	m.update(func() {
		t := cmp.Or(m.troubles[doing], &trouble{since: time.Now()})
		m.troubles[doing], t.cause = t, cause
		if m.report.Retries++; time.Since(t.since) >= grace && time.Since(t.logged) >= logAgain {
			t.logged = time.Now()
			m.log.Warn("retrying", "cause", cause.Error())
		}
	})
}

// waiting makes a trouble of a wait that is not done soon. The wait itself goes
// on, since the outcome of a write that is cut short is unknown.
func (m *monitor) waiting(partition int, what string) (done func()) {
	doing, began, noted := activity{partition, what}, time.Now(), make(chan struct{})
	timer := time.AfterFunc(longWait, func() {
		defer close(noted)
		cause := fmt.Errorf("%s has been waiting since %s", what, began.UTC().Format(time.RFC3339))
		m.update(func() { m.troubles[doing] = &trouble{cause: cause, since: began} })
		m.failed(doing, cause)
	})
	return func() {
		if !timer.Stop() {
			<-noted
			m.passed(doing)
		}
	}
}

func (m *monitor) passed(doing activity) {
	m.update(func() { m.clear(doing) })
}

func (m *monitor) clear(doing activity) {
	if t := m.troubles[doing]; t != nil && !t.logged.IsZero() {
		m.log.Info("recovered", "after", time.Since(t.since).Round(time.Second).String())
	}
	delete(m.troubles, doing)
}

// park keeps the first fault while it stands, although other partitions may meet theirs sooner.
func (m *monitor) park(stop *fault) {
	m.update(func() {
		clear(m.troubles)
		old := m.parked
		if old == nil {
			m.parkedAt = time.Now()
		} else if old.message == stop.message || old.at != nil && stop.at != nil && old.at.partition != stop.at.partition {
			return
		}
		m.parked = stop
		m.log.Error("parked", "reason", string(stop.reason), "cause", stop.message)
	})
}

func (m *monitor) begin(lanes []*lane, spans []broker.Span, advice string) {
	m.update(func() {
		if advice != m.report.Advice && advice != "" {
			m.log.Warn(advice)
		}
		m.report.Starting, m.report.Advice, m.unbuilt = false, advice, ""
		for i, l := range lanes {
			if i == len(m.lanes) {
				m.lanes = append(m.lanes, laneStatus{fresh: time.Now()})
			}
			m.lanes[i].offset, m.lanes[i].end = l.Offset, spans[i].End
		}
		m.lanes = m.lanes[:len(lanes)]
		maps.DeleteFunc(m.troubles, func(doing activity, _ *trouble) bool { return doing != settling })
		m.recover()
	})
}

// recover needs mu. A session that only fails again must not look like a recovery,
// so a trouble ends with a commit or with nothing left to do, and a park with its record.
func (m *monitor) recover() {
	if !slices.ContainsFunc(m.lanes, laneStatus.behind) {
		m.clear(settling)
	}
	if stop := m.parked; stop != nil && (stop.at == nil || stop.at.partition >= len(m.lanes) || m.lanes[stop.at.partition].offset > stop.at.offset) {
		m.parked = nil
		m.log.Info("no longer parked")
	}
}

func (l laneStatus) behind() bool { return l.offset < l.end }

func (m *monitor) holding(partition int, sent time.Time) {
	m.update(func() {
		l := &m.lanes[partition]
		l.fresh, l.end = sent, max(l.end, l.offset+1)
	})
}

// drained notes that a partition had nothing past offset.
func (m *monitor) drained(partition int, offset int64) {
	m.update(func() {
		if l := &m.lanes[partition]; l.offset == offset {
			l.fresh = time.Now()
		}
	})
}

func (m *monitor) applied(partition int, next int64, records []*record) {
	m.update(func() {
		for _, r := range records {
			m.report.Records, m.report.Bytes = m.report.Records+1, m.report.Bytes+int64(r.size())
		}
		l := &m.lanes[partition]
		if l.offset, m.report.Committed = next, time.Now(); !l.behind() {
			l.fresh = time.Now()
		}
		m.clear(settling)
		m.recover()
	})
}

func (m *monitor) measure(spans []broker.Span) {
	m.update(func() {
		for i := range min(len(spans), len(m.lanes)) {
			m.lanes[i].end = spans[i].End
		}
	})
}

func (m *monitor) busy() (busy bool) {
	m.update(func() { busy = m.report.Rate > 0 || slices.ContainsFunc(m.lanes, laneStatus.behind) })
	return busy
}

func (m *monitor) reached(spans []broker.Span) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, span := range spans {
		if i >= len(m.lanes) || m.lanes[i].offset < span.End {
			return false
		}
	}
	return true
}

func (m *monitor) indexed(err error) {
	m.update(func() {
		before := m.unbuilt
		if m.unbuilt = ""; err != nil {
			if m.unbuilt = "an index of the source is missing, and is tried again: " + err.Error(); m.unbuilt != before {
				m.log.Error(m.unbuilt)
			}
		}
	})
}

func (m *monitor) status() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if elapsed := now.Sub(m.counted.at); elapsed >= time.Second {
		m.report.Rate = float64(m.report.Records-m.counted.records) / elapsed.Seconds()
		m.counted.at, m.counted.records = now, m.report.Records
	}
	report := m.report
	report.Time, report.Advice = now, cmp.Or(m.unbuilt, report.Advice)
	var offsets, backlog int64
	for _, l := range m.lanes {
		lag := now.Sub(l.fresh)
		if !l.behind() { // a quiet partition says so only now and then
			lag -= idleWait + time.Second
		}
		report.Lag, offsets, backlog = max(report.Lag, lag.Seconds()), offsets+l.offset, backlog+max(0, l.end-l.offset)
	}
	if backlog == 0 || offsets < m.backlogFrom {
		m.backlogFrom = -1
	} else if backlog >= largeBacklog && m.backlogFrom < 0 {
		m.backlogFrom = offsets
	}
	if m.backlogFrom >= 0 {
		report.Done, report.Total = offsets-m.backlogFrom, offsets-m.backlogFrom+backlog
	}
	for _, t := range m.troubles {
		if report.Starting || now.Sub(t.since) >= grace {
			report.Problem = max(report.Problem, t.cause.Error())
		}
	}
	if m.parked != nil {
		report.Starting, report.Reason, report.Problem = false, string(m.parked.reason), m.parked.message
		report.Lag = max(report.Lag, now.Sub(m.parkedAt).Seconds())
	}
	return report
}
