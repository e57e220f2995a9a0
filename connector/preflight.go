package connector

import (
	"cmp"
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
	if err := checkFilters(ctx, mongo, layout, catalog); err != nil {
		return nil, err
	}
	return layout, nil
}

// checkFilters has the server parse each query. Any collection that the user may read will do for that.
func checkFilters(ctx context.Context, mongo Source, layout *plan.Plan, catalog map[change.Namespace]source.Info) error {
	names := append(slices.SortedFunc(maps.Keys(catalog), change.Namespace.Compare), layout.Names()...)
	names = append(names, change.Namespace{Database: cmp.Or(layout.Units[0].Scope.Database, "tailrace"), Collection: "tailrace"})
	checked := map[source.Query]bool{"": true}
	check := func(variable string, query source.Query) error {
		if checked[query] {
			return nil
		}
		checked[query] = true
		switch err := mongo.CheckQuery(ctx, names[0], query); {
		case mongodb.Rejected(err):
			return setting.Invalid(variable, fmt.Errorf("MongoDB refuses it: %w", err))
		case mongodb.Unauthorized(err): // the stream will say which privilege is missing
			return nil
		default:
			return err
		}
	}
	for _, profile := range layout.Settings.Profiles {
		if err := cmp.Or(check("FILTER", profile.Filter), check("SNAPSHOT_FILTER", profile.SnapshotFilter)); err != nil {
			return err
		}
	}
	return nil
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
