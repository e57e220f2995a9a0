package connector

import (
	"context"

	"tailrace/connector/monitor"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/oplog"
	"tailrace/internal/source"
)

// catchUpSource is a MongoDB whose backlogs are read from the oplog, or measured so that this can be suggested.
type catchUpSource struct {
	mongoSource
	setting plan.CatchUp
	oplog   oplog.Source
	monitor *monitor.CatchUp
}

// workerSource returns what a worker reads. A replay or a simulation has a stream of its own, and keeps it.
func (c *Connector) workerSource(worker string, monitor *monitor.CatchUp) Source {
	plain := c.sourceFor(worker)
	mongo, direct := plain.(mongoSource)
	if !direct {
		return plain
	}
	return catchUpSource{mongo, c.settings.CatchUp, oplog.Source{Stream: mongo.Reader, Comment: c.comment(worker), Observer: monitor, Off: &c.oplogOff}, monitor}
}

func (s catchUpSource) Watch(ctx context.Context, spec source.Spec, after change.Position, observer source.Observer) <-chan source.Batch {
	if s.setting == plan.CatchUpOplog {
		return s.oplog.Watch(ctx, spec, after, observer)
	}
	if oplog.Obstacle(s.Server(), spec.Pipeline) == nil && !oplog.NeedsImages(spec) {
		observer.Taken = s.monitor.Taken
	}
	return s.mongoSource.Watch(ctx, spec, after, observer)
}
