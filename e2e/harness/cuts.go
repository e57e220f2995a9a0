package harness

import (
	"errors"
	"fmt"
	"maps"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Arrival is the operation by which a rename brings a document into a collection.
const Arrival = "arrival"

// Family returns writers whose ids and versions differ, so that their
// collections can be renamed onto each other. None may write in the background.
func (s *Scenario) Family(collections ...string) (writers []*Writer) {
	for i, name := range collections {
		w := s.Writer(name)
		w.lastID = int64(i) * 1e9
		w.version = int64(i) * 1e9
		writers = append(writers, w)
	}
	return writers
}

// Drop drops the collection, after an insert that makes sure that it exists.
func (w *Writer) Drop() {
	w.s.T.Helper()
	w.Insert(1)
	Must(w.s.T, w.Collection.Drop(w.s.T.Context()))
	w.live = nil
	w.drops++
}

// RenameOnto is Drop for a rename that replaces another collection of the family.
func (w *Writer) RenameOnto(target *Writer) {
	w.s.T.Helper()
	w.Insert(1)
	Must(w.s.T, w.s.Mongo.Database("admin").RunCommand(w.s.T.Context(), bson.D{
		{Key: "renameCollection", Value: w.s.NS(w.Collection.Name())},
		{Key: "to", Value: w.s.NS(target.Collection.Name())},
		{Key: "dropTarget", Value: true},
	}).Err())
	for id, version := range w.versions() {
		target.writes = append(target.writes, Write{ID: id, Op: Arrival, Version: version})
	}
	target.live = w.live
	target.drops++
	w.live = nil
	w.drops++
}

// versions returns that of each document in the collection.
func (w *Writer) versions() map[int64]int64 {
	latest, live := map[int64]int64{}, map[int64]int64{}
	for _, write := range w.writes {
		latest[write.ID] = write.Version
	}
	for _, id := range w.live {
		live[id] = latest[id]
	}
	return live
}

// CheckReplicated is Check for a collection that has been dropped or renamed.
// Each partition must also tell of each drop or rename once, and a consumer that
// empties its partition there must end with the collection.
func (s *Scenario) CheckReplicated(w *Writer, rules Rules) []Record {
	s.T.Helper()
	want := map[string]int64{}
	for id, version := range w.versions() {
		want[Write{ID: id}.Key()] = version
	}
	return s.await(w.Topic, rules, func(records []Record, rules Rules) error {
		if err := Validate(records, w.writes, rules); err != nil {
			return err
		}
		fresh, err := Deduplicate(records, rules)
		got, drops := replicate(fresh, rules.Partitions)
		switch {
		case drops > w.drops*rules.Partitions:
			return fmt.Errorf("%d records tell of %d drops and renames", drops, w.drops)
		case drops < w.drops*rules.Partitions:
			return fmt.Errorf("%w: %d records tell of %d drops and renames", ErrIncomplete, drops, w.drops)
		}
		return errors.Join(err, compareVersions(got, want))
	})
}

// replicate returns each key's version as a consumer of events ends with it.
func replicate(records []Record, partitions int) (versions map[string]int64, drops int) {
	held := make([]map[string]int64, partitions)
	for i := range held {
		held[i] = map[string]int64{}
	}
	for _, record := range records {
		documents, key := held[record.Partition], string(record.Key)
		_, known := documents[key]
		switch {
		case isBroadcast(record):
			clear(documents)
			drops++
		case record.Op() == "delete":
			delete(documents, key)
		case known || record.Op() != "update": // a delta makes no document
			documents[key] = versionOf(record)
		}
	}
	versions = map[string]int64{}
	for _, documents := range held {
		maps.Copy(versions, documents)
	}
	return versions, drops
}

func compareVersions(got, want map[string]int64) error {
	for _, side := range []map[string]int64{want, got} {
		for key := range side {
			if got[key] != want[key] {
				return fmt.Errorf("%w: a consumer has version %d of %s, and the collection %d (0 is none)", ErrIncomplete, got[key], key, want[key])
			}
		}
	}
	return nil
}
