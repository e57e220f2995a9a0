package apply

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// budget is BUFFER. A batch takes its share before it is fetched, and its writer waits for no more.
type budget struct {
	size   int64
	shares *semaphore.Weighted
	used   atomic.Int64
}

func (b *budget) acquire(ctx context.Context, bytes int64) error {
	err := b.shares.Acquire(ctx, bytes)
	if err == nil {
		b.used.Add(bytes)
	}
	return err
}

func (b *budget) try(bytes int64) bool {
	got := b.shares.TryAcquire(bytes)
	if got {
		b.used.Add(bytes)
	}
	return got
}

func (b *budget) release(bytes int64) {
	b.used.Add(-bytes)
	b.shares.Release(bytes)
}
