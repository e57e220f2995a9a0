package apply

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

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

// relate compares two inspected clusters. Host names would not do: one cluster
// has many, and two can have the same.
func relate(ctx context.Context, a, b *mongodb.Client) (origin, error) {
	if a.Server.Sharded != b.Server.Sharded {
		return otherCluster, nil
	}
	var ids [2]bson.RawValue
	for i, client := range []*mongodb.Client{a, b} {
		reply, err := client.Driver().Database("admin").RunCommand(ctx, bson.M{"hello": 1}).Raw()
		if err != nil {
			return unknownCluster, err
		}
		ids[i] = reply.Lookup("topologyVersion", "processId")
	}
	switch {
	case ids[0].Equal(ids[1]):
		return sameCluster, nil
	case !a.Server.Sharded: // those were the primaries
		return otherCluster, nil
	}
	for i, client := range []*mongodb.Client{a, b} {
		version, err := client.Driver().Database("config").Collection("version").FindOne(ctx, bson.D{}).Raw()
		if err != nil {
			return unknownCluster, err
		}
		ids[i] = version.Lookup("clusterId")
	}
	if ids[0].Equal(ids[1]) {
		return sameCluster, nil
	}
	return otherCluster, nil
}

// vet refuses a target collection that is, or may be, a source.
func (o origin) vet(c *collection, info source.Info, existing Existing, isSource func(change.Namespace) bool) error {
	switch {
	case o == otherCluster || c.Open:
	case o == sameCluster && isSource(c.Target):
		return refusal("%s on the target is a source of the topics, and apply never writes to its own source: "+
			"set TAILRACE_APPLY_URI to another cluster, or choose another name with TAILRACE_APPLY_RENAME", c.Target)
	case o == sameCluster || info.Kind == "":
	case info.UUID == c.UUID:
		return refusal("%s on the target has the UUID of its own source, to which apply never writes: set TAILRACE_APPLY_URI to another cluster "+
			"or, if this is one that was restored from the source's files, prove that by setting TAILRACE_MONGO_URI", c.Target)
	case c.UUID == "" && c.Target == c.Source && existing != Refuse:
		return refusal("nothing proves that %s on the target is not its own source, so it is not taken over: set TAILRACE_MONGO_URI to the source", c.Target)
	}
	return nil
}
