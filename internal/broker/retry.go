package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// routineFor is how long routine faults may last before they are reported.
const routineFor = 2 * time.Second

type observerKey struct{}

// WithObserver returns a context whose calls tell observe the cause of each
// failed attempt. Faults that are part of Kafka's
// normal working, such as an election, are told only once they have lasted.
func WithObserver(ctx context.Context, observe func(cause error)) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

func report(ctx context.Context, cause error) {
	if observe, ok := ctx.Value(observerKey{}).(func(error)); ok {
		observe(cause)
	}
}

type routineError struct{ error }

func (e routineError) Unwrap() error { return e.error }

// Routine marks a fault that normally passes within moments.
func Routine(err error) error { return routineError{err} }

// Sleep returns after a time, or as soon as ctx ends.
func Sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// Retry calls attempt until it returns nil or a backoff.Permanent error, or ctx ends.
// The pauses have no jitter, so that a simulated history repeats exactly.
func Retry(ctx context.Context, attempt func() error) error {
	var streak failureStreak
	for {
		err := attempt()
		if permanent, ok := errors.AsType[*backoff.PermanentError](err); ok {
			return streak.explain(ctx, permanent.Err)
		}
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			Sleep(ctx, streak.failed(ctx, err))
		}
		if ctx.Err() != nil {
			return streak.explain(ctx, ctx.Err())
		}
	}
}

// A failureStreak has routine faults retried within milliseconds, and others within a second.
type failureStreak struct {
	cause       error     // the latest
	since       time.Time // the first failure
	quick, slow *backoff.ExponentialBackOff
}

// failed reports a fault unless it is routine, and returns the pause before the next attempt.
func (s *failureStreak) failed(ctx context.Context, cause error) time.Duration {
	if s.cause == nil {
		s.since = time.Now()
		s.quick = pauses(time.Millisecond, 50*time.Millisecond)
		s.slow = pauses(20*time.Millisecond, time.Second)
	}
	s.cause = cause
	if _, routine := errors.AsType[routineError](cause); routine && time.Since(s.since) < routineFor {
		return s.quick.NextBackOff()
	}
	report(ctx, cause)
	return s.slow.NextBackOff()
}

// explain adds the latest cause to the error of a context that has ended.
func (s *failureStreak) explain(ctx context.Context, err error) error {
	if ended := ctx.Err(); ended != nil && errors.Is(err, ended) && s.cause != nil {
		return fmt.Errorf("%w; the last attempt: %w", ended, s.cause)
	}
	return err
}

func pauses(first, longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest),
		backoff.WithRandomizationFactor(0), backoff.WithMaxElapsedTime(0))
}
