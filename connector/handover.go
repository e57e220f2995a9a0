package connector

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// handOver lays the stored positions out for a plan.
func handOver(ctx context.Context, layout *plan.Plan, mongo Source, output Output) error {
	present, err := readPresent(ctx, layout.Settings, mongo)
	if err != nil {
		return err
	}
	return output.HandOver(ctx, func(old checkpoint.State) (checkpoint.Changes, error) { return layout.HandOver(old, present) })
}

// readPresent reads the time between two listings, so that a UUID on which they
// agree is the one at that time.
func readPresent(ctx context.Context, settings plan.Settings, mongo Source) (plan.Present, error) {
	before, err := mongo.Catalog(ctx, settings.Selector())
	if err != nil {
		return plan.Present{}, err
	}
	now, err := mongo.Now(ctx)
	if err != nil {
		return plan.Present{}, err
	}
	after, err := mongo.Catalog(ctx, settings.Selector())
	present := plan.Present{Now: change.After(now), Start: change.After(now), UUIDs: map[change.Namespace]string{}, Clock: time.Now()}
	if moment := time.Time(settings.StartAt); !moment.IsZero() {
		present.Start = min(present.Now, change.At(bson.Timestamp{T: uint32(moment.Unix())}))
	}
	for namespace, info := range after {
		switch {
		case !info.Watchable():
		case before[namespace].UUID == info.UUID:
			present.UUIDs[namespace] = info.UUID
		default:
			present.UUIDs[namespace] = ""
		}
	}
	return present, err
}
