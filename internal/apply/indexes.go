package apply

import (
	"context"
	"errors"
	"time"
)

// buildIndexes waits until the documents are no older than the definitions,
// since an index can refuse what the source once held, and a copy is faster without.
func (s *session) buildIndexes(ctx context.Context) {
	const tryAgain = 10 * time.Second
	for ctx.Err() == nil && !s.monitor.reached(s.spans) {
		sleep(ctx, pollInterval/2)
	}
	for ; ctx.Err() == nil; sleep(ctx, tryAgain) {
		var failures []error
		for _, c := range s.state.Collections {
			if c.Open && !c.Copy.running() && len(c.Definition.Indexes) > 0 {
				built, err := s.target.build(ctx, c, false)
				if failures = append(failures, err); built != nil {
					s.log.Info("built indexes", "ns", c.Target.String(), "indexes", built)
				}
			}
		}
		err := errors.Join(failures...)
		if ctx.Err() == nil {
			s.monitor.indexed(err)
		}
		if err == nil {
			return
		}
	}
}
