package doctor

import (
	"context"
	"maps"
	"slices"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// Warnings returns those of Examine's warnings that point at a mistyped name,
// mask, filter or pipeline. An error means that the collections could not be listed.
func Warnings(ctx context.Context, settings plan.Settings, mongo *mongodb.Client) ([]Finding, error) {
	e := &checker{settings: settings, mongo: source.NewReader(mongo, "tailrace doctor")}
	if err := e.mongo.Inspect(ctx); err != nil {
		return nil, err
	}
	catalog, err := e.mongo.Catalog(ctx, settings.Selector())
	if err != nil {
		return nil, err
	}
	s := inventory{catalog: catalog, names: slices.SortedFunc(maps.Keys(catalog), change.Namespace.Compare)}
	s.names = slices.DeleteFunc(s.names, func(name change.Namespace) bool { return !catalog[name].Watchable() })
	all := slices.Concat(e.checkCollections(ctx, s), e.checkHiddenFields(ctx, s), e.checkPipelines(ctx, s), e.checkFilters(ctx, s))
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Level != Warning }), nil
}
