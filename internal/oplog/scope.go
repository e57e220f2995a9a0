package oplog

import (
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/source"
)

// The collections of a database under which the oplog has its commands, and the definitions of its views.
const commands, views = "$cmd", "system.views"

// mostNames bounds what a scope remembers where collections come and go.
const mostNames = 1 << 14

// scope tells which of the oplog's namespaces a change stream looks at.
type scope struct {
	spec  source.Spec
	names map[string]*namespace
	last  *namespace
}

type namespace struct {
	name    string
	watched bool   // its writes are events
	ddl     bool   // its entries may be events of another kind
	field   []byte // ns, as an event has it
}

func (s *scope) find(name []byte) *namespace {
	if s.last != nil && s.last.name == string(name) {
		return s.last
	}
	if s.last = s.names[string(name)]; s.last == nil {
		if s.names == nil || len(s.names) >= mostNames {
			s.names = map[string]*namespace{}
		}
		s.last = s.classify(string(name))
		s.names[s.last.name] = s.last
	}
	return s.last
}

func (s *scope) classify(text string) *namespace {
	var name change.Namespace
	name.Database, name.Collection, _ = strings.Cut(text, ".")
	found := &namespace{name: text, field: bsoncore.AppendDocumentElement(nil, "ns",
		bsoncore.NewDocumentBuilder().AppendString("db", name.Database).AppendString("coll", name.Collection).Build())}
	whole, selector := s.spec.Scope, s.spec.Selector
	switch {
	case slices.Contains([]string{"", "admin", "config", "local"}, name.Database):
	case whole.Database != "" && whole.Database != name.Database:
	case whole.Collection != "":
		found.watched = name == whole
		found.ddl = name.Collection == commands
	case name.Collection == commands || name.Collection == views:
		found.ddl = true
	case strings.HasPrefix(name.Collection, "system.") || strings.HasPrefix(name.Collection, "$"):
	default:
		found.watched = (len(selector.Include) == 0 || selector.Include.Match(name)) && (len(selector.Within) == 0 || selector.Within.Match(name)) &&
			!selector.Exclude.Match(name) && !slices.Contains(s.spec.Without, name)
	}
	return found
}

// Conditions returns queries of which an entry meets one if it may give the stream an event.
// They spare the network the rest of the oplog.
func Conditions(spec source.Spec) bson.A {
	whole := change.Pattern(spec.Scope)
	if whole.Database == "" {
		whole.Database = "*"
	}
	watched := bson.M{"$in": names(whole)}
	ddl := names(change.Pattern{Database: whole.Database, Collection: commands})
	if whole.Collection == "" {
		whole.Collection = "*"
		watched["$in"] = names(whole)
		if include := spec.Selector.Include; len(include) > 0 && !include.Covers(whole) {
			watched["$in"] = names(include...)
		}
		unwanted := slices.Clone(spec.Selector.Exclude)
		for _, name := range spec.Without {
			if pattern := change.Pattern(name); pattern.Exact() {
				unwanted = append(unwanted, pattern)
			}
		}
		if len(unwanted) > 0 {
			watched["$nin"] = names(unwanted...)
		}
		ddl = append(ddl, names(change.Pattern{Database: whole.Database, Collection: views})...)
	}
	inScope := bson.A{bson.M{"ns": watched}, bson.M{"ns": bson.M{"$in": ddl}}}
	// A transaction's events come at the entry that commits it.
	unset := bson.M{"$ne": true}
	return append(inScope, bson.D{{Key: "op", Value: "c"}, {Key: "o.partialTxn", Value: unset}, {Key: "o.prepare", Value: unset}, {Key: "$or", Value: bson.A{
		bson.M{"o.applyOps": bson.M{"$elemMatch": bson.M{"$or": inScope}}},
		// These end a transaction whose operations are in earlier entries.
		bson.M{"o.commitTransaction": bson.M{"$exists": true}},
		bson.M{"prevOpTime.t": bson.M{"$gte": 0}, "multiOpType": bson.M{"$ne": separateWrites}},
	}}})
}

// names returns what $in takes to match the namespaces of some patterns.
func names(patterns ...change.Pattern) (items bson.A) {
	for _, pattern := range patterns {
		if pattern.Exact() {
			items = append(items, pattern.String())
			continue
		}
		database := strings.ReplaceAll(regexp.QuoteMeta(pattern.Database), `\*`, `[^.]*`)
		items = append(items, bson.Regex{Pattern: "^" + database + `\.` + change.Regex(pattern.Collection)[1:], Options: "s"})
	}
	return items
}
