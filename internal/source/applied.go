package source

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Applied returns what each `tailrace apply` that writes to this cluster has stored
// of its collections' sources. It needs find on that one collection of Tailrace's database.
func (r Reader) Applied(ctx context.Context) ([]change.Applied, error) {
	reply, err := mongodb.Ask[struct{ Values []change.Applied }](ctx, r.Client, change.OwnDatabase,
		bson.D{{Key: "distinct", Value: change.AppliedCollection}, {Key: "key", Value: change.AppliedField}, {Key: "comment", Value: r.comment}})
	return reply.Values, err
}
