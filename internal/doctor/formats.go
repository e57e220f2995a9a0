package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// sampled is how many of a collection's documents are searched for a field.
const sampled = 1000

// checkFormats makes each collection's encoder, as the bridge will. It asks no schema registry.
func (e *checker) checkFormats(_ context.Context, s inventory) (all findings) {
	if s.unlisted != nil {
		return unchecked(s.unlisted)
	}
	faults := map[change.Namespace]error{}
	all.about(s.where(func(name change.Namespace, info source.Info) bool {
		if info.Kind == "" {
			return false
		}
		_, faults[name] = format.New(e.settings.For(name).Format,
			format.Collection{Connector: e.settings.Name, Namespace: name, Options: info.Options, ShardKey: info.ShardKey, DryRun: true})
		return faults[name] != nil
	}), Fault, "%s cannot be encoded", func(first string) string {
		name, _ := change.ParseNamespace(first)
		return faults[name].Error()
	})
	return all.or("they suit the collections")
}

// checkHiddenFields looks for the paths of masks and exclusions, since one that is mistyped hides nothing.
func (e *checker) checkHiddenFields(ctx context.Context, s inventory) (all findings) {
	if !slices.ContainsFunc(s.names, func(name change.Namespace) bool { return len(hiddenPaths(e.settings.For(name))) > 0 }) {
		return nil
	}
	absent, err := e.absentFields(ctx, s, hiddenPaths)
	if err != nil {
		return unchecked(err)
	}
	all.about(absent, Warning, fmt.Sprintf("no collection has %%s in its first %d documents", sampled),
		always("check the spelling and the letter case in TAILRACE_FIELDS_MASK and TAILRACE_FIELDS_EXCLUDE, and that commas separate the paths"))
	return all.or("each is in some document")
}

func hiddenPaths(profile *plan.Profile) []string {
	return slices.Concat(profile.Format.Fields.Mask, profile.Format.Fields.Exclude)
}

// absentFields returns those of the collections' paths that none of their first documents has.
func (e *checker) absentFields(ctx context.Context, s inventory, pathsOf func(*plan.Profile) []string) ([]string, error) {
	seen := map[string]bool{}
	for _, name := range s.names {
		for _, path := range pathsOf(e.settings.For(name)) {
			if seen[path] {
				continue
			}
			found, err := e.hasField(ctx, name, path)
			if err != nil {
				return nil, fmt.Errorf("look for %s in %s: %w", path, name, explained(ctx, err))
			}
			seen[path] = found
		}
	}
	maps.DeleteFunc(seen, func(_ string, found bool) bool { return found })
	return slices.Sorted(maps.Keys(seen)), nil
}

func (e *checker) hasField(ctx context.Context, name change.Namespace, path string) (bool, error) {
	return e.hasSampled(ctx, name, bson.M{path: bson.M{"$exists": true}})
}

// hasSampled reports whether one of a collection's first documents matches a query.
func (e *checker) hasSampled(ctx context.Context, name change.Namespace, query bson.M) (bool, error) {
	stages := []bson.M{{"$limit": sampled}, {"$match": query}, {"$limit": 1}, {"$project": bson.M{"_id": 1}}}
	cursor, err := e.mongo.Driver().Database(name.Database).Collection(name.Collection).Aggregate(ctx, stages)
	if mongodb.Rejected(err) { // no query can name a field that starts with $
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = cursor.Close(ctx) }()
	return cursor.Next(ctx), cursor.Err()
}
