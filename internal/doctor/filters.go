package doctor

import (
	"context"
	"fmt"
	"slices"

	"tailrace/connector/plan"
)

// checkFilters looks for the paths that filters test and that include lists name, since one that is mistyped keeps data out.
func (e *checker) checkFilters(ctx context.Context, s inventory) (all findings) {
	if !slices.ContainsFunc(e.settings.Profiles, func(profile plan.Profile) bool { return len(filterPaths(&profile)) > 0 }) {
		return nil
	}
	absent, err := e.absentFields(ctx, s, filterPaths)
	if err != nil {
		return unchecked(err)
	}
	all.about(absent, Warning, fmt.Sprintf("no collection has %%s in its first %d documents", sampled),
		always("check the spelling and the letter case in TAILRACE_FILTER, TAILRACE_SNAPSHOT_FILTER and TAILRACE_FIELDS_INCLUDE"))
	return all.or("each field that they name is in some document")
}

func filterPaths(profile *plan.Profile) []string {
	return slices.Concat(profile.Filter.Paths(), profile.SnapshotFilter.Paths(), profile.Format.Fields.Include)
}
