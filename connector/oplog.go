package connector

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"tailrace/internal/mongodb"
	"tailrace/internal/supervise"
)

// oplogWindow knows how far back the oplog reaches, for reports.
type oplogWindow struct {
	seconds atomic.Int64           // the Unix time of the oldest entry; 0 if unknown
	unknown atomic.Pointer[string] // why it is; nil before the first answer
}

func (o *oplogWindow) follow(ctx context.Context, source Source) {
	if source.Server().Sharded {
		o.unknown.Store(new("The oplog cannot be read through mongos."))
		return
	}
	for ; ctx.Err() == nil; supervise.Sleep(ctx, 10*time.Second) {
		start, err := source.OplogStart(ctx)
		o.seconds.Store(int64(start.T))
		switch {
		case mongodb.Unauthorized(err):
			o.unknown.Store(new("The MongoDB user needs find on local.oplog.rs."))
			supervise.Sleep(ctx, time.Hour) // asking again soon would only fill the server's log
		case mongodb.Code(err) != 0:
			o.unknown.Store(new(fmt.Sprintf("MongoDB refuses to read the oplog, with error %d.", mongodb.Code(err))))
		case err != nil:
			o.unknown.Store(new("MongoDB does not answer."))
		default:
			o.unknown.Store(nil)
		}
	}
}

// whyUnknown returns a sentence, or "" if the start is known or has not been asked for.
func (o *oplogWindow) whyUnknown() string {
	if why := o.unknown.Load(); why != nil {
		return *why
	}
	return ""
}

// start returns the time of the oldest entry, or zero if it is unknown.
func (o *oplogWindow) start() time.Time {
	if seconds := o.seconds.Load(); seconds != 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}
