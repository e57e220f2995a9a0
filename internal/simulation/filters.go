package simulation

import (
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/source"
)

// EvenVersions is a query that about every second write starts or stops to match.
const EvenVersions = `{"v":{"$mod":[2,0]}}`

// filterSettings are those of a history. Any collection may publish what the include list leaves out of a renamed one.
var filterSettings = []string{"RULE_FILTERED_MATCH=db.*Filtered", "RULE_FILTERED_FILTER=" + EvenVersions,
	"RULE_FILTERED_FIELDS_INCLUDE=v,tenant,number,padding", "RULE_FILTERED_SKIP_UNCHANGED=true", "FIELDS_UNMASK=*"}

// Filtered reports whether a collection's topic is to hold only the documents that match EvenVersions.
func Filtered(collection string) bool { return strings.HasSuffix(collection, "Filtered") }

func (d document) isPublishedIn(collection string) bool {
	return !Filtered(collection) || d.version%2 == 0
}

// matches evaluates a query that is made of $and and $mod.
func matches(query source.Query, document bsoncore.Document) bool {
	conditions, _ := bsoncore.Document(query).Elements()
	return !slices.ContainsFunc(conditions, func(condition bsoncore.Element) bool {
		if condition.Key() == "$and" {
			parts, _ := condition.Value().Array().Values()
			return slices.ContainsFunc(parts, func(part bsoncore.Value) bool { return !matches(source.Query(part.Data), document) })
		}
		operands := condition.Value().Document().Lookup("$mod").Array()
		return document.Lookup(condition.Key()).Int32()%operands.Index(0).Int32() != operands.Index(1).Int32()
	})
}

func (mongoClient) CheckQuery(context.Context, change.Namespace, source.Query) error { return nil }

func (m mongoClient) Match(ctx context.Context, namespace change.Namespace, query source.Query, documents []bsoncore.Document) (verdicts []bool, err error) {
	for _, document := range documents {
		verdicts = append(verdicts, matches(query, document))
	}
	return verdicts, m.read(ctx, "match "+namespace.Collection, func() {})
}

// AskForSome stores a request for a snapshot of the documents that match a query.
func (s *Simulation) AskForSome(collection, text string) {
	var query source.Query
	if err := query.UnmarshalText([]byte(text)); err != nil {
		s.t.Fatal(err)
	}
	s.Ask(checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: Namespace(collection), Copy: &checkpoint.Copy{Filter: []byte(query)}})
}

func (h *history) snapshotSome() { h.AskForSome(pick(h, watched), `{"_id":{"$mod":[3,1]}}`) }
