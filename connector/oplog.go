package connector

import (
	"context"
	"sync/atomic"
	"time"

	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

// oplogWindow knows how far back the oplog reaches, for reports.
type oplogWindow struct {
	seconds atomic.Int64 // the Unix time of the oldest entry; 0 if unknown
}

func (o *oplogWindow) follow(ctx context.Context, source Source) {
	for ; ctx.Err() == nil && !source.Server().Sharded; supervise.Sleep(ctx, 10*time.Second) {
		start, err := source.OplogStart(ctx)
		o.seconds.Store(int64(start.T))
		if mongodb.Unauthorized(err) { // asking again soon would only fill the server's log
			supervise.Sleep(ctx, time.Hour)
		}
	}
}

// start returns the time of the oldest entry, or zero if it is unknown.
func (o *oplogWindow) start() time.Time {
	if seconds := o.seconds.Load(); seconds != 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}
