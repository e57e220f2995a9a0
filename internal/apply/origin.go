package apply

import (
	"context"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// origin is how the target is related to the cluster that MONGO_URI names.
type origin int

const (
	unknownCluster origin = iota
	sameCluster
	otherCluster
)

// findOrigin compares the source with a target that has been inspected.
func findOrigin(ctx context.Context, from, to *mongodb.Client) (origin, error) {
	if err := from.Inspect(ctx); err != nil {
		return unknownCluster, err
	}
	switch same, err := mongodb.SameCluster(ctx, from, to); {
	case err != nil:
		return unknownCluster, err
	case same:
		return sameCluster, nil
	}
	return otherCluster, nil
}

// check refuses a target collection that is, or may be, a source.
func (o origin) check(c *collection, info source.Info, existing Existing, isSource func(change.Namespace) bool) error {
	switch {
	case o == otherCluster || c.Owned:
	case o == sameCluster && isSource(c.Target):
		return refusal("%s on the target is a source of the topics, and apply never writes to its own source: "+
			"set TAILRACE_APPLY_URI to another cluster, or choose another name with TAILRACE_APPLY_RENAME", c.Target)
	case o == sameCluster || info.Kind == "":
	case info.UUID == c.UUID && c.UUID != "":
		return refusal("%s on the target has the UUID of its own source, to which apply never writes: set TAILRACE_APPLY_URI to another cluster "+
			"or, if this is one that was restored from the source's files, prove that by setting TAILRACE_MONGO_URI", c.Target)
	case c.UUID == "" && c.Target == c.Source && existing != Refuse:
		return refusal("nothing proves that %s on the target is not its own source, so it is not taken over: set TAILRACE_MONGO_URI to the source", c.Target)
	}
	return nil
}
