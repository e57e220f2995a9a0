// Package supervise is how `run` and `apply` keep their workers going: one
// policy for retries, one account of failures, and one way to hold the workers
// that a Kafka group assigns and to tell whether the instance is ready.
package supervise

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Sleep returns after a time, or as soon as ctx ends.
func Sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// UnlessStopped returns err, or nil if ctx has ended: an error after a stop is only its echo.
func UnlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Retry runs attempt until it succeeds, returns a backoff.Permanent error, or
// ctx ends. The pauses grow from 20 ms to a second. They have no jitter, so
// that a simulated history repeats exactly.
func (a *Activity) Retry(ctx context.Context, attempt func(context.Context) error) error {
	policy := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0), backoff.WithRandomizationFactor(0))
	defer a.Passed()
	return backoff.RetryNotify(func() error { return attempt(a.Observe(ctx)) },
		backoff.WithContext(policy, ctx), func(cause error, _ time.Duration) { a.Failed(cause) })
}
