package source

import (
	"cmp"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Spec says what a change stream delivers.
type Spec struct {
	// Scope is a collection, a database or, when zero, the cluster.
	Scope change.Namespace
	// Selector and Without spare the server work. The stream may still deliver more.
	Selector change.Selector
	Without  []change.Namespace

	Pipeline Pipeline
	Images   bool // ask for post-images where there are some
	Lookup   bool // have the server look documents up
	Before   bool // ask for pre-images where there are some
	KeyOnly  bool // leave documents and deltas on the server
	Eager    bool // report an idle position within milliseconds
	// Sessions keeps lsid and txnNumber, and reports an idle position soon, since that ends a transaction.
	Sessions bool

	// CheckLookups leaves out a document that the server has found in a later collection of the same name.
	CheckLookups bool

	// Deletes, if set, picks the collections in which a document that stops passing
	// the pipeline, or is deleted, gets a delete event. See Filter.
	Deletes  func(change.Namespace) bool
	NoDeltas bool // no record holds a delta

	tokensOnly bool
	// first and last, if set, leave out the events before the one and after the other.
	first, last change.Position
}

// pastPrefix sorts above every hex digit.
const pastPrefix = "G"

func (s Spec) stages(start opening) mongo.Pipeline {
	stages := mongo.Pipeline{}
	if s.first != "" {
		// The test of the time is one that the server can make on the oplog entry.
		stages = append(stages, stage("$match", bson.M{"clusterTime": bson.M{"$lte": s.last.Time()},
			"_id._data": bson.M{"$gte": s.first, "$lte": s.last}}))
	}
	if start.exact {
		stages = append(stages, stage("$match", bson.M{"$or": []bson.M{{"_id._data": bson.M{"$gt": cmp.Or(start.past, start.from)}}, {"operationType": change.Invalidate}}}))
	}
	if from := s.conditions(); len(from) > 0 && s.Scope.Collection == "" {
		stages = append(stages, stage("$match", bson.M{"$or": []bson.M{
			{"$and": from},
			{"operationType": change.Rename},
			{"operationType": change.DropDatabase},
			{"operationType": change.Invalidate},
		}}))
	}
	stages = append(stages, s.wrappingStages()...)
	stages = append(stages, s.Pipeline.stages()...)
	switch {
	case s.tokensOnly:
		stages = append(stages, stage("$project", bson.M{"ns": 1, "operationType": 1}))
	case s.KeyOnly:
		kept := bson.D{{Key: "documentKey", Value: 1}}
		if s.Sessions {
			kept = append(kept, bson.E{Key: "lsid", Value: 1}, bson.E{Key: "txnNumber", Value: 1})
		}
		key, _ := bson.Marshal(kept)
		stages = append(stages, stage("$project", withBookkeeping(key)))
	}
	if start.split {
		stages = append(stages, stage("$changeStreamSplitLargeEvent", bson.M{}))
	}
	return stages
}

func (s Spec) conditions() (all []bson.M) {
	whole := change.Pattern{Database: s.Scope.Database, Collection: "*"}
	if whole.Database == "" {
		whole.Database = "*"
	}
	for _, wanted := range []change.Patterns{s.Selector.Include, s.Selector.Within} {
		if len(wanted) > 0 && !wanted.Covers(whole) {
			all = append(all, bson.M{"$or": alternatives(wanted, nil)})
		}
	}
	if unwanted := alternatives(s.Selector.Exclude, s.Without); len(unwanted) > 0 {
		all = append(all, bson.M{"$nor": unwanted})
	}
	return all
}

// alternatives returns conditions of which an event meets one if it is in any of
// the collections.
//
// Names are matched with $expr, whose cost does not grow with their number. The
// server turns a plain $in into one test for each name on every oplog entry, and
// Atlas Flex refuses it on ns.
func alternatives(patterns change.Patterns, names []change.Namespace) (either []bson.M) {
	exact := map[string][]string{} // collections by database
	add := func(name change.Namespace) { exact[name.Database] = append(exact[name.Database], name.Collection) }
	for _, name := range names {
		add(name)
	}
	for _, pattern := range patterns {
		if pattern.Exact() {
			add(change.Namespace(pattern))
			continue
		}
		parts := bson.M{"ns.db": pattern.Database}
		if !pattern.OneDatabase() {
			parts["ns.db"] = bson.Regex{Pattern: change.Regex(pattern.Database), Options: "s"}
		}
		if pattern.Collection != "*" {
			parts["ns.coll"] = bson.Regex{Pattern: change.Regex(pattern.Collection), Options: "s"}
		}
		either = append(either, parts)
	}
	for _, database := range slices.Sorted(maps.Keys(exact)) {
		either = append(either, bson.M{"ns.db": database, "$expr": bson.M{"$in": bson.A{"$ns.coll", bson.M{"$literal": exact[database]}}}})
	}
	return either
}

func (s Spec) options(server mongodb.Server) *options.ChangeStreamOptionsBuilder {
	chosen := options.ChangeStream().SetMaxAwaitTime(idleAwait)
	if s.Sessions {
		chosen.SetMaxAwaitTime(sessionAwait)
	}
	if s.Eager {
		chosen.SetMaxAwaitTime(eagerAwait)
	}
	if server.Major >= 6 {
		chosen.SetShowExpandedEvents(true)
	}
	switch {
	case s.Lookup:
		chosen.SetFullDocument(options.UpdateLookup)
	case s.Images:
		chosen.SetFullDocument(options.WhenAvailable)
	}
	if s.Before && server.Major >= 6 { // on 5.0 a shard key can stand in for them
		chosen.SetFullDocumentBeforeChange(options.WhenAvailable)
	}
	return chosen
}
