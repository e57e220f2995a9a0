package supervise

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"tailrace/internal/broker"
)

const (
	// Grace is how long failures last before they are logged and cost readiness.
	// Shorter streaks are what a first start, an election or a broker's restart bring.
	Grace = 2 * time.Second

	logAgain = 30 * time.Second
	// longWait is how long a request may go unanswered before that counts as a failure.
	longWait = 10 * time.Second
)

// Health holds the failure streaks of a worker's activities. It is safe for concurrent use.
type Health struct {
	log *slog.Logger

	mu      sync.Mutex
	failing []*Activity // the oldest streak first
	retries int64
}

// An Activity is something that retries by itself, such as sending or committing.
type Activity struct {
	health *Health

	// These are guarded by the health's mutex.
	cause  error     // nil while all is well
	since  time.Time // the first failure of the streak
	logged time.Time // zero until the streak has been logged
}

// NewHealth returns a Health in which nothing has failed.
func NewHealth(log *slog.Logger) *Health { return &Health{log: log} }

// Activity returns a new activity whose failures count against the health.
func (h *Health) Activity() *Activity { return &Activity{health: h} }

// Problem returns the latest cause of the oldest streak, if that has lasted at least so long.
func (h *Health) Problem(age time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.failing) == 0 || time.Since(h.failing[0].since) < age {
		return nil
	}
	return h.failing[0].cause
}

// Retries returns how many attempts have failed.
func (h *Health) Retries() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.retries
}

// Failed notes a failed attempt. A streak is logged once it has outlasted Grace, and then now and again.
func (a *Activity) Failed(cause error) { a.failedSince(time.Now(), cause) }

func (a *Activity) failedSince(since time.Time, cause error) {
	h := a.health
	h.mu.Lock()
	defer h.mu.Unlock()
	h.retries++
	if a.cause == nil {
		a.since = since
		h.failing = append(h.failing, a)
		slices.SortStableFunc(h.failing, func(a, b *Activity) int { return a.since.Compare(b.since) })
	}
	a.cause = cause
	if time.Since(a.since) >= Grace && time.Since(a.logged) >= logAgain {
		a.logged = time.Now()
		h.log.Warn("retrying", "cause", cause.Error())
	}
}

// Passed ends the streak, if there is one.
func (a *Activity) Passed() {
	h := a.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if a.cause == nil {
		return
	}
	if !a.logged.IsZero() {
		h.log.Info("recovered", "after", time.Since(a.since).Round(time.Second).String())
	}
	a.cause = nil
	a.logged = time.Time{}
	h.failing = slices.DeleteFunc(h.failing, func(other *Activity) bool { return other == a })
}

// Observe returns a context under which Kafka calls report their failed attempts to the activity.
func (a *Activity) Observe(ctx context.Context) context.Context {
	return broker.WithObserver(ctx, a.Failed)
}

// Waiting makes a failure of a wait that is not done soon. The wait itself goes
// on, since the outcome of a write that is cut short is unknown.
func (h *Health) Waiting(what string) (done func()) {
	wait, began, noted := h.Activity(), time.Now(), make(chan struct{})
	timer := time.AfterFunc(longWait, func() {
		defer close(noted)
		wait.failedSince(began, fmt.Errorf("%s has been waiting since %s", what, began.UTC().Format(time.RFC3339)))
	})
	return func() {
		if !timer.Stop() {
			<-noted
			wait.Passed()
		}
	}
}
