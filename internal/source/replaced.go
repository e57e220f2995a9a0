package source

import (
	"context"
	"encoding/hex"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/rawbson"
	"tailrace/internal/mongodb"
)

// The server looks a document up by its collection's name, and so must we where
// a query cannot give a UUID. If another collection has taken the name since the
// event, the document is that collection's, and other masks may apply to it.

// nameHistory is what has been found out about the collections of events, by their UUIDs.
type nameHistory struct{ byUUID sync.Map }

// sighting says what became of a collection's name.
type sighting struct {
	lost    bool           // it was dropped or renamed
	through bson.Timestamp // otherwise it had the name up to this time,
	uuid    string         // and then had this UUID, if that could be seen
}

// keptName reports whether the collection of an event has had its name from then until now.
func (r Reader) keptName(ctx context.Context, namespace change.Namespace, uuid string, since bson.Timestamp) (bool, error) {
	key := namespace.String() + "/" + uuid
	stored, _ := r.history.byUUID.Load(key)
	last, _ := stored.(sighting)
	if last.lost && !since.After(last.through) {
		return false, nil
	}
	current, err := r.currentUUID(ctx, namespace, uuid)
	if err != nil || current != "" && (current == uuid || current == last.uuid) {
		return err == nil, err
	}
	// Resharding also changes a UUID, so only the stream can tell.
	now, err := r.Now(ctx)
	if err != nil {
		return false, err
	}
	if last.through.After(since) {
		since = last.through
	}
	lostAt, err := r.firstDropOrRename(ctx, namespace, since, now)
	if err != nil {
		return false, err
	}
	last = sighting{through: now, uuid: current}
	if !lostAt.IsZero() {
		last = sighting{lost: true, through: lostAt}
	}
	r.history.byUUID.Store(key, last)
	return !last.lost, nil
}

// currentUUID returns that of the collection with a name, or "" if there is none
// or it cannot be seen. A user who may not list collections can still try a guess.
func (r Reader) currentUUID(ctx context.Context, namespace change.Namespace, guess string) (string, error) {
	if r.Server.Major >= 6 {
		uuid, _ := hex.DecodeString(guess)
		_, err := mongodb.Ask[bson.Raw](ctx, r.Client, namespace.Database, bson.D{{Key: "find", Value: namespace.Collection},
			{Key: "limit", Value: 1}, {Key: "projection", Value: bson.M{"_id": 1}}, {Key: "comment", Value: r.comment},
			{Key: "collectionUUID", Value: bson.Binary{Subtype: bson.TypeBinaryUUID, Data: uuid}}})
		if mongodb.Code(err) != mongodb.CodeOtherUUID {
			return guess, err
		}
	}
	info, err := r.Describe(ctx, namespace)
	return info.UUID, err
}

// firstDropOrRename returns the time of the first drop, or rename from or to a
// name, after one time and up to at least another. It is zero if there is none.
func (r Reader) firstDropOrRename(ctx context.Context, namespace change.Namespace, after, through bson.Timestamp) (bson.Timestamp, error) {
	spec := Spec{Scope: namespace, Eager: true, tokensOnly: true}
	if err := spec.Pipeline.UnmarshalText([]byte(`{"$match":{"operationType":"drop"}}`)); err != nil { // all other DDL passes too
		return bson.Timestamp{}, err
	}
	cursor, err := r.open(ctx, spec, opening{from: change.At(after), size: mostEvents})
	if err != nil {
		return bson.Timestamp{}, err
	}
	defer cursor.close()
	for {
		events, token, err := cursor.next(ctx, firstTimeout)
		if err != nil {
			return bson.Timestamp{}, err
		}
		for _, event := range events {
			if op, _ := event.Lookup("operationType").StringValueOK(); op == string(change.Drop) || op == string(change.Rename) {
				return tokenOf(event).Time(), nil
			}
		}
		if len(events) == 0 && !token.Time().Before(through) {
			return bson.Timestamp{}, nil
		}
	}
}

// checkLookups takes out of updates what the server found in another collection than theirs.
func (s *stream) checkLookups(ctx context.Context, events []bsoncore.Document) error {
	if !s.spec.Lookup || !s.spec.CheckLookups {
		return nil
	}
	kept := map[change.Namespace]bool{}
	var event change.Event
	for i, raw := range events {
		if err := event.Parse(unwrapped(raw)); err != nil {
			return err
		}
		if !event.Op.OnDocument() { // what follows may be of another collection with the same name
			clear(kept)
		}
		if event.Op != change.Update {
			continue
		}
		namespace := event.Namespace()
		if _, asked := kept[namespace]; !asked {
			answer, err := s.keptName(ctx, namespace, string(change.UUID(event.Position)), event.Time())
			if err != nil {
				return err
			}
			kept[namespace] = answer
		}
		if !kept[namespace] {
			events[i] = rewrapped(raw, withoutLookup(event.Raw))
		}
	}
	return nil
}

// updateFields are those of an update that do not come from a lookup.
var updateFields = []string{"_id", "operationType", "clusterTime", "wallTime", "collectionUUID", "ns", "documentKey",
	"updateDescription", "fullDocumentBeforeChange", "lsid", "txnNumber"}

// withoutLookup returns an update as if its document were gone. A field that the
// pipeline added may have been made from that document, and so goes too.
func withoutLookup(update bsoncore.Document) bsoncore.Document {
	start, dst := bsoncore.AppendDocumentStart(nil)
	for name, value := range rawbson.Fields(update) {
		switch {
		case string(name) == "fullDocument":
			dst = bsoncore.AppendNullElement(dst, "fullDocument")
		case slices.Contains(updateFields, string(name)):
			dst = rawbson.AppendField(dst, name, value)
		}
	}
	return rawbson.End(dst, start)
}
