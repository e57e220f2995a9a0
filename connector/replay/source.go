package replay

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/connector"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// Until returns a MongoDB whose change streams stand still after a cluster time.
func Until(mongo connector.Source, end bson.Timestamp) connector.Source {
	return endingSource{mongo, end}
}

type endingSource struct {
	connector.Source
	end bson.Timestamp
}

func (s endingSource) Watch(ctx context.Context, spec source.Spec, after change.Position, observer source.Observer) <-chan source.Batch {
	spec.Eager = true // the end of a quiet stream shows only in its position
	out := make(chan source.Batch)
	go func() {
		reading, stop := context.WithCancel(ctx)
		defer stop()
		batches := s.Source.Watch(reading, spec, after, observer)
		for last := false; !last; {
			var batch source.Batch
			select {
			case batch = <-batches:
			case <-ctx.Done():
				return
			}
			batch, last = s.cut(batch)
			select {
			case out <- batch:
			case <-ctx.Done():
				return
			}
		}
	}()
	return out
}

// cut returns a batch without what lies after the end, and whether it is the last.
func (s endingSource) cut(batch source.Batch) (_ source.Batch, last bool) {
	end := change.After(s.end)
	if failing, found := errors.AsType[*source.EventError](batch.Err); found && failing.Position > end {
		return source.Batch{Position: end, Settled: s.end, Read: time.Now()}, true
	}
	if batch.Err != nil || batch.Position < end && batch.Settled.Before(s.end) {
		return batch, batch.Err != nil
	}
	batch.Events = slices.DeleteFunc(batch.Events, func(raw bsoncore.Document) bool {
		var event change.Event
		return event.Parse(raw) == nil && change.Position(event.Position) > end
	})
	batch.Position = end
	batch.Settled = s.end
	batch.Full = false
	return batch, true
}
