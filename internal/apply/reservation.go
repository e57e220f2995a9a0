package apply

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/internal/change"
)

// A reservation names the source of a target collection.
type reservation struct {
	Source  string          `bson:"source"`
	Applied *change.Applied `bson:"applied,omitempty"` // for bridges to read, while the sync is at work
	Ended   bool            `bson:"ended,omitempty"`   // it has finished, or was refused
}

// since returns when the sync began, or zero if it is not at work.
func (r reservation) since() time.Time {
	if r.Applied == nil || len(r.Applied.From) == 0 {
		return time.Time{}
	}
	return r.Applied.From[0].Since
}

// announces reports whether the sync is at work, and on the collection that now has the source's name.
func (r reservation) announces(c *collection) bool {
	return !r.since().IsZero() && r.Applied.From[0].UUID == c.UUID
}

// reserve gives a target collection to a source collection, unless another has it.
func (s store) reserve(ctx context.Context, c *collection) (reserved reservation, err error) {
	err = s.collection(targetsCollection).FindOneAndUpdate(ctx, bson.M{"_id": s.id(c.Target.String())},
		bson.M{"$setOnInsert": reservation{Source: c.Source.String()}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&reserved)
	return reserved, storeError(err)
}

// announce stores where the changes of a reserved collection come from and, with unknown, that there may be more.
func (s store) announce(ctx context.Context, c *collection, since time.Time, unknown bool) error {
	own := change.Sync{UUID: c.UUID, Since: since}
	upstream := c.Upstream
	// Until the newest sync of a cycle has withdrawn, we hear of ourselves.
	if at := slices.IndexFunc(upstream, func(s change.Sync) bool { return s.UUID == own.UUID }); at >= 0 {
		upstream = upstream[:at]
	}
	if unknown {
		upstream = []change.Sync{{Since: since}}
	}
	applied := change.Applied{Namespace: c.Target.String(), From: append([]change.Sync{own}, upstream...)}
	return s.updateReservation(ctx, c, bson.M{"$set": bson.M{change.AppliedField: applied, "ended": false}})
}

// withdraw ends what announce began.
func (s store) withdraw(ctx context.Context, c *collection) error {
	return s.updateReservation(ctx, c, bson.M{"$unset": bson.M{change.AppliedField: true}, "$set": bson.M{"ended": true}})
}

func (s store) updateReservation(ctx context.Context, c *collection, update bson.M) error {
	_, err := s.collection(targetsCollection).UpdateOne(ctx, bson.M{"_id": s.id(c.Target.String()), "source": c.Source.String()}, update)
	return storeError(err)
}
