package publish

import (
	"context"
	"time"

	"tailrace/checkpoint"
	"tailrace/connector/monitor"
)

// quota keeps a publisher within the brokers' quotas, by waiting between record
// sets. Checkpoints are small and do not wait, so the worker goes on reporting.
type quota struct {
	producer Producer
	monitor  *monitor.Monitor
	stopping <-chan struct{}
}

// holdUntil returns when a send may go, or zero if it may go now. Later replies do not
// move that time, or the commits of a worker with a tiny quota would hold its records up for ever.
func (q quota) holdUntil(send *pendingSend) time.Time {
	until := q.producer.ThrottledUntil()
	if send.records == nil || !until.After(time.Now()) {
		return time.Time{}
	}
	return until
}

// wait reports whether a time has come, after waiting for it no longer than until the next checkpoint.
// A worker that is stopping does not wait: its last few record sets would otherwise cost it a clean stop.
func (q quota) wait(ctx context.Context, until time.Time) bool {
	left := time.Until(until)
	if left <= 0 || q.isStopping() {
		return true
	}
	q.monitor.Throttled(min(left, checkpoint.Interval))
	select {
	case <-time.After(min(left, checkpoint.Interval)):
	case <-q.stopping:
	case <-ctx.Done():
	}
	return left <= checkpoint.Interval
}

// waitUntil waits in short steps, so that the monitor never counts much time ahead.
func (q quota) waitUntil(ctx context.Context, until time.Time) {
	for over := false; !over && ctx.Err() == nil; {
		over = q.wait(ctx, until)
	}
}

func (q quota) isStopping() bool {
	select {
	case <-q.stopping:
		return true
	default:
		return false
	}
}
