package source

import (
	"context"
	"encoding/hex"
	"fmt"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Lookup asks for documents as they are at some time not before After.
type Lookup struct {
	Namespace change.Namespace
	UUID      []byte // in hex; a later collection of the same name finds nothing
	IDs       []bsoncore.Value
	After     bson.Timestamp
	OnlyIDs   bool // whether they exist is all that matters
	// Check makes sure of the UUID, at the cost of another query, also where this one cannot name it.
	Check bool
}

// Find reads one reply. Complete is false if the documents did not fit in it.
func (r Reader) Find(ctx context.Context, lookup Lookup) (documents []bsoncore.Document, complete bool, err error) {
	command := bson.D{{Key: "find", Value: lookup.Namespace.Collection}, {Key: "filter", Value: idIn(lookup.IDs)}, {Key: "batchSize", Value: math.MaxInt32}}
	if lookup.OnlyIDs {
		command = append(command, bson.E{Key: "projection", Value: bson.M{"_id": 1}})
	}
	level, byName := "majority", true
	if uuid, _ := hex.DecodeString(string(lookup.UUID)); r.Server.Sharded {
		// Shards answer a majority read at different times, and so can show a moving
		// document twice or not at all. Resharding changes the UUID, so that is no guide.
		level = "snapshot"
	} else if r.Server.Major >= 6 && len(uuid) > 0 {
		command = append(command, bson.E{Key: "collectionUUID", Value: bson.Binary{Subtype: bson.TypeBinaryUUID, Data: uuid}})
		byName = false
	}
	concern := bson.M{"level": level, "afterClusterTime": lookup.After}

	more := oneReply
	if len(lookup.IDs) == 1 {
		more = allReplies
	}
	documents, complete, err = r.queryAt(ctx, lookup.Namespace.Database, command, concern, lookup.After, more)
	if mongodb.Code(err) == mongodb.CodeOtherUUID {
		return nil, true, nil
	}
	if err != nil {
		return nil, false, fmt.Errorf("look up documents in %s: %w", lookup.Namespace, explain(err, "find", lookup.Namespace))
	}
	if lookup.Check && byName && !lookup.OnlyIDs && len(documents) > 0 {
		if kept, err := r.keptName(ctx, lookup.Namespace, string(lookup.UUID), lookup.After); !kept {
			return nil, true, err
		}
	}
	return documents, complete, nil
}
