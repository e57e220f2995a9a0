// Package supervise is how `run` and `apply` keep their workers going: one
// policy for retries, one account of failures, and one way to hold the workers
// that a Kafka group assigns and to tell whether the instance is ready.
package supervise

import (
	"context"
	"time"

	"tailrace/internal/broker"
)

// Sleep returns after a time, or as soon as ctx ends.
func Sleep(ctx context.Context, length time.Duration) { broker.Sleep(ctx, length) }

// UnlessStopped returns err, or nil if ctx has ended: an error after a stop is only its echo.
func UnlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Retry is broker.Retry for any attempt, whose failures count against the activity.
func (a *Activity) Retry(ctx context.Context, attempt func(context.Context) error) error {
	defer a.Passed()
	ctx = a.Observe(ctx)
	return broker.Retry(ctx, func() error { return attempt(ctx) })
}
