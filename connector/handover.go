package connector

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/checkpoint"
	"tailrace/connector/plan"
	"tailrace/internal/change"
)

// handOver lays the stored positions out for a plan.
func handOver(ctx context.Context, layout *plan.Plan, mongo Source, output Output) error {
	layOut, err := prepareHandover(ctx, layout, mongo)
	if err != nil {
		return err
	}
	return output.HandOver(ctx, layOut)
}

// prepareHandover asks MongoDB what a handover must know, and returns what works out its changes.
func prepareHandover(ctx context.Context, layout *plan.Plan, mongo Source) (func(checkpoint.State) (checkpoint.Changes, error), error) {
	// Before the listing, which may be empty for want of the same privilege.
	forbidden, err := forbiddenPatterns(ctx, layout, mongo)
	if err != nil {
		return nil, err
	}
	present, err := readPresent(ctx, layout.Settings, mongo)
	if err != nil {
		return nil, err
	}
	return func(old checkpoint.State) (checkpoint.Changes, error) {
		for _, unit := range forbidden {
			// With a position stored for it, what a grant brings to light would pass for new collections, and get no snapshot.
			if _, stored := old.Workers[unit.Name]; !stored {
				return checkpoint.Changes{}, fmt.Errorf("the MongoDB user is not authorized to find the collections of %s: "+
					"grant it find and changeStream on {db: %q, collection: \"\"}", unit.Selector.Include, unit.Scope.Database)
			}
		}
		return layout.HandOver(old, present)
	}, nil
}

// forbiddenPatterns returns the units that follow a pattern in a scope which the user may not watch.
func forbiddenPatterns(ctx context.Context, layout *plan.Plan, mongo Source) (units []*plan.Unit, err error) {
	for _, unit := range layout.Units {
		if !unit.Selector.Include.Open() {
			continue
		}
		allowed, err := mongo.MayWatch(ctx, unit.Scope)
		if err != nil {
			return nil, err
		}
		if !allowed {
			units = append(units, unit)
		}
	}
	return units, nil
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
