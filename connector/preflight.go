package connector

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tailrace/connector/capture"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/setting"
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
	if err := checkPreImages(settings, mongo.Server(), catalog); err != nil {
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

// checkPreImages refuses a topic or key from a field whose earlier value a delete would not have.
func checkPreImages(settings plan.Settings, server mongodb.Server, catalog map[change.Namespace]source.Info) error {
	for _, name := range slices.SortedFunc(maps.Keys(catalog), change.Namespace.Compare) {
		info, profile := catalog[name], settings.For(name)
		variable := profile.Format.NeedsPreImages(info.ShardKey)
		// What the user may not see is found out at the first event that needs an image.
		if variable == "" || !info.Watchable() || info.Options == nil || info.HiddenKey || info.HasImages() || profile.Snapshot == plan.SnapshotOnly {
			continue
		}
		remedy := "turn them on with " + capture.EnableImages(name)
		if server.Major < 6 {
			remedy = "they need MongoDB 6.0 or later"
		}
		if !profile.Folds() {
			remedy += "; TAILRACE_SKIP_OPERATIONS=delete does without"
		}
		return setting.Invalid(variable, fmt.Errorf("%s stores no pre-images, so a delete could not reach the topic and key that its document had: %s", name, remedy))
	}
	return nil
}
