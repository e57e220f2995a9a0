package apply

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"tailrace/internal/supervise"
)

// An indexBuilder gives the target the indexes of a view's collections.
type indexBuilder struct {
	view    *topicView
	target  target
	monitor *monitor
	log     *slog.Logger
}

// run waits until the documents are no older than the definitions, since an index
// can refuse what the source once held, and a snapshot is faster without.
func (b indexBuilder) run(ctx context.Context) error {
	const tryAgain = 10 * time.Second
	for ctx.Err() == nil && !b.monitor.reached(b.view.topic.spans) {
		supervise.Sleep(ctx, pollInterval/2)
	}
	for ; ctx.Err() == nil; supervise.Sleep(ctx, tryAgain) {
		var failures []error
		for _, c := range b.view.state.Collections {
			if c.Owned && !c.Snapshot.running() && len(c.Definition.Indexes) > 0 {
				built, err := b.target.build(ctx, c, false)
				failures = append(failures, err)
				if built != nil {
					b.log.Info("built indexes", "ns", c.Target.String(), "indexes", built)
				}
			}
		}
		err := errors.Join(failures...)
		if ctx.Err() == nil {
			b.monitor.indexed(err)
		}
		if err == nil {
			break
		}
	}
	return nil
}
