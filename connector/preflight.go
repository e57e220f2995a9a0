package connector

import (
	"context"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// Preflight plans the workers and checks the settings against MongoDB, which it
// only reads. It returns a *setting.Error for settings that cannot work there.
func Preflight(ctx context.Context, settings plan.Settings, mongo Source) (*plan.Plan, error) {
	if err := mongo.Inspect(ctx); err != nil {
		return nil, err
	}
	if err := settings.CheckServer(mongo.Server()); err != nil {
		return nil, err
	}
	shared, err := watchableDatabases(ctx, mongo, settings.Crowded())
	if err != nil {
		return nil, err
	}
	layout := plan.New(settings, shared)
	catalog, err := mongo.Catalog(ctx, settings.Selector())
	if err != nil {
		return nil, err
	}
	if err := layout.CheckCatalog(catalog); err != nil {
		return nil, err
	}
	if err := checkPipelines(ctx, mongo, layout); err != nil {
		return nil, err
	}
	return layout, nil
}

// watchableDatabases returns those of some databases that the user may watch whole.
func watchableDatabases(ctx context.Context, mongo Source, databases []string) (watchable []string, err error) {
	for _, database := range databases {
		allowed, err := mongo.MayWatch(ctx, change.Namespace{Database: database})
		if err != nil {
			return nil, err
		}
		if allowed {
			watchable = append(watchable, database)
		}
	}
	return watchable, nil
}

func checkPipelines(ctx context.Context, mongo Source, layout *plan.Plan) error {
	checked := map[source.Pipeline]bool{"": true}
	for _, unit := range layout.Units {
		pipeline := unit.Class.Pipeline
		if checked[pipeline] {
			continue
		}
		checked[pipeline] = true
		if err := mongo.CheckPipeline(ctx, source.Spec{Scope: unit.Scope, Pipeline: pipeline}); err != nil {
			return err
		}
	}
	return nil
}
