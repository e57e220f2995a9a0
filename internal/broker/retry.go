package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// routineFor is how long routine faults may last before they count as trouble.
const routineFor = 2 * time.Second

type observerKey struct{}

// WithObserver returns a context whose calls tell observe the cause of each
// failed attempt, on the calling goroutine. Faults that are part of Kafka's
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
func Retry(ctx context.Context, attempt func() error) error {
	var pace pacer
	err := backoff.Retry(func() error {
		err := attempt()
		if _, permanent := errors.AsType[*backoff.PermanentError](err); err != nil && !permanent && ctx.Err() == nil {
			pace.failed(ctx, err)
		}
		return err
	}, backoff.WithContext(&pace, ctx))
	if ended := ctx.Err(); ended != nil && errors.Is(err, ended) && pace.cause != nil {
		return fmt.Errorf("%w; the last attempt: %w", ended, pace.cause)
	}
	return err
}

// pacer retries routine faults within milliseconds, and others at leisure.
type pacer struct {
	cause       error
	since       time.Time // of the first failure
	routine     bool
	quick, slow *backoff.ExponentialBackOff
}

func (p *pacer) failed(ctx context.Context, cause error) {
	if p.cause == nil {
		p.since = time.Now()
		p.quick = endless(time.Millisecond, 50*time.Millisecond)
		p.slow = endless(50*time.Millisecond, time.Second)
	}
	p.cause = cause
	_, routine := errors.AsType[routineError](cause)
	p.routine = routine && time.Since(p.since) < routineFor
	if !p.routine {
		report(ctx, cause)
	}
}

func (p *pacer) NextBackOff() time.Duration {
	switch {
	case p.cause == nil:
		return backoff.Stop
	case p.routine:
		return p.quick.NextBackOff()
	default:
		return p.slow.NextBackOff()
	}
}

func (*pacer) Reset() {}

func endless(first, longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))
}
