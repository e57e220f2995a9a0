// Package budget shares BUFFER among the goroutines of a process. Those who wait
// are served in turn, so a large share is not starved by small ones.
package budget

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// Budget is a number of bytes, of which no more can be out at once.
type Budget struct {
	size int64
	free *semaphore.Weighted
	used atomic.Int64
}

// New returns a budget of which nothing is taken.
func New(size int64) *Budget { return &Budget{size: size, free: semaphore.NewWeighted(size)} }

// Size returns the whole budget.
func (b *Budget) Size() int64 { return b.size }

// Used returns the bytes that are out.
func (b *Budget) Used() int64 { return b.used.Load() }

// Take waits for bytes, which must not exceed the size.
func (b *Budget) Take(ctx context.Context, bytes int64) error {
	err := b.free.Acquire(ctx, bytes)
	if err == nil {
		b.used.Add(bytes)
	}
	return err
}

// Try takes bytes if that needs no waiting.
func (b *Budget) Try(bytes int64) bool {
	got := b.free.TryAcquire(bytes)
	if got {
		b.used.Add(bytes)
	}
	return got
}

// Give returns bytes that were taken.
func (b *Budget) Give(bytes int64) {
	b.used.Add(-bytes)
	b.free.Release(bytes)
}
