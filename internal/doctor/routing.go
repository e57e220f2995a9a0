package doctor

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

func routingPaths(profile *plan.Profile) []string {
	return slices.Concat(profile.Format.PlacingPaths(), profile.Format.HeaderPaths())
}

// storedPaths leaves out the paths that may be a rename's, which MongoDB does not know.
func storedPaths(profile *plan.Profile, paths []string) []string {
	if len(profile.Format.Fields.Rename) > 0 {
		return nil
	}
	return paths
}

// checkRouting looks at the fields that topics, keys and headers come from.
func (e *checker) checkRouting(ctx context.Context, s inventory) (all findings) {
	names := slices.DeleteFunc(slices.Clone(s.names), func(name change.Namespace) bool { return len(routingPaths(e.settings.For(name))) == 0 })
	if len(names) == 0 {
		return nil
	}
	var lacking, repeating []string
	for _, name := range names {
		profile := e.settings.For(name)
		for _, path := range storedPaths(profile, profile.Format.PlacingPaths()) {
			lacks, err := e.hasSampled(ctx, name, bson.M{path: nil})
			if err != nil {
				return unchecked(fmt.Errorf("look for %s in %s: %w", path, name, explained(ctx, err)))
			}
			if lacks {
				lacking = append(lacking, path+" in "+name.String())
			}
		}
		if profile.Folds() && len(storedPaths(profile, profile.Format.KeyFields)) > 0 && !e.isUnique(ctx, name, s.catalog[name], profile.Format.PlacingPaths()) {
			repeating = append(repeating, name.String())
		}
	}
	absent, err := e.absentFields(ctx, s, func(profile *plan.Profile) []string { return storedPaths(profile, profile.Format.HeaderPaths()) })
	if err != nil {
		return unchecked(err)
	}
	all.about(lacking, Warning, "a document lacks %s, and so has no topic or key", always("give every document the field, or check its spelling"))
	all.about(repeating, Warning, "no unique index keeps two documents of %s from one key, under which they would replace each other",
		always("create a unique index on the fields of TAILRACE_KEY_FIELD, or add _id to them"))
	all.about(absent, Warning, fmt.Sprintf("no collection has %%s in its first %d documents", sampled), always("check the spelling in TAILRACE_HEADERS"))
	return all.or("the first documents have the fields of their topics, keys and headers")
}

// isUnique reports whether _id or a unique index is among some paths, or the indexes cannot be seen.
func (e *checker) isUnique(ctx context.Context, name change.Namespace, info source.Info, paths []string) bool {
	if slices.Contains(paths, "_id") || info.Kind == "" {
		return true
	}
	indexes, err := e.mongo.Indexes(ctx, name)
	for _, index := range indexes {
		unique, _ := index.Lookup("unique").BooleanOK()
		key, _ := index.Lookup("key").DocumentOK()
		if unique && !slices.ContainsFunc(change.FieldNames(key), func(path string) bool { return !slices.Contains(paths, path) }) {
			return true
		}
	}
	return err != nil
}
