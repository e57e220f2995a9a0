package connector

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"tailrace/internal/broker"
)

const (
	// grace is how long a trouble lasts before it is logged and costs readiness.
	// Shorter ones are what a first start, an election or a broker's restart bring.
	grace    = 2 * time.Second
	logAgain = 30 * time.Second
)

// trouble is a run of failures of one activity that is being retried.
type trouble struct {
	log     *slog.Logger
	retries *atomic.Int64

	mu     sync.Mutex
	cause  error // nil while all is well
	since  time.Time
	logged time.Time // zero until this run of failures has been logged
}

func (t *trouble) failed(cause error) {
	t.retries.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cause == nil {
		t.since = time.Now()
	}
	t.cause = cause
	if time.Since(t.since) >= grace && time.Since(t.logged) >= logAgain {
		t.logged = time.Now()
		t.log.Warn("retrying", "cause", cause.Error())
	}
}

func (t *trouble) passed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.logged.IsZero() {
		t.log.Info("recovered", "after", time.Since(t.since).Round(time.Second).String())
	}
	t.cause, t.logged = nil, time.Time{}
}

// lasting returns the cause of a trouble that is at least so old.
func (t *trouble) lasting(age time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.since) < age {
		return nil
	}
	return t.cause
}

// watching returns a context under which Kafka calls report their failed attempts.
func (t *trouble) watching(ctx context.Context) context.Context {
	return broker.WithObserver(ctx, t.failed)
}

// retry runs attempt until it succeeds, returns a backoff.Permanent error, or ctx ends.
func (t *trouble) retry(ctx context.Context, attempt func(context.Context) error) error {
	policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
	defer t.passed()
	return backoff.RetryNotify(func() error { return attempt(t.watching(ctx)) },
		backoff.WithContext(policy, ctx), func(cause error, _ time.Duration) { t.failed(cause) })
}
