package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// SameCluster reports whether two inspected clients have reached one cluster.
// Host names would not tell: one cluster has many, and two can have the same.
func SameCluster(ctx context.Context, a, b *Client) (bool, error) {
	if a.Server.Sharded != b.Server.Sharded {
		return false, nil
	}
	var ids [2]bson.RawValue
	for i, client := range []*Client{a, b} {
		reply, err := client.Driver().Database("admin").RunCommand(ctx, bson.M{"hello": 1}).Raw()
		if err != nil {
			return false, err
		}
		ids[i] = reply.Lookup("topologyVersion", "processId")
	}
	if same := ids[0].Equal(ids[1]); same || !a.Server.Sharded { // of replica sets, those were the primaries
		return same, nil
	}
	for i, client := range []*Client{a, b} {
		version, err := client.Driver().Database("config").Collection("version").FindOne(ctx, bson.D{}).Raw()
		if err != nil {
			return false, err
		}
		ids[i] = version.Lookup("clusterId")
	}
	return ids[0].Equal(ids[1]), nil
}
