package apply

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/mongodb"
)

// MongoDB cannot make a change of an index or an option depend on our epoch. So
// the owner notes each such command under its epoch first, and removes the note
// once it has the answer. A note that outlives its session names a command that
// may still arrive, and whoever owns the topic watches for its effect and undoes it.

// pendingFor is how long a command that has had no answer may still take effect.
const pendingFor = 24 * time.Hour

// A pendingCommand is such a note.
type pendingCommand struct {
	ID     bson.ObjectID `bson:"id"`
	Time   time.Time     `bson:"time"`
	Target string        `bson:"target"`
	Index  []byte        `bson:"index,omitempty"` // the one that it creates, if it does
}

type pendingCommands []pendingCommand

func (all pendingCommands) on(c *collection) pendingCommands {
	return slices.DeleteFunc(slices.Clone(all), func(p pendingCommand) bool {
		return p.Target != c.Target.String() || time.Since(p.Time) > pendingFor
	})
}

// strays names the target's indexes that one of the commands has made, and that are not wanted so.
func (all pendingCommands) strays(present, wanted []bsoncore.Document) (names []string) {
	for _, index := range present {
		made := slices.ContainsFunc(all, func(p pendingCommand) bool { return sameIndex(index, p.Index) })
		if made && !slices.ContainsFunc(wanted, func(want bsoncore.Document) bool { return sameIndex(index, want) }) {
			names = append(names, nameOf(index))
		}
	}
	return names
}

// track is a commandGuard that sends nothing once there is a successor.
func (c claim) track(ctx context.Context, on *collection, index bsoncore.Document, send func() error) error {
	pending := pendingCommand{ID: bson.NewObjectID(), Time: time.Now(), Target: on.Target.String(), Index: index}
	if err := c.updateTopic(ctx, bson.M{"$push": bson.M{"pending": pending}}); err != nil {
		return err
	}
	result := send()
	if result != nil && mongodb.Code(result) == 0 {
		return result
	}
	if err := c.updateTopic(ctx, bson.M{"$pull": bson.M{"pending": bson.M{"id": pending.ID}}}); err != nil {
		return err
	}
	return result
}
