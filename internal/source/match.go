package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/mongodb"
)

// Query is a user's conditions on a document, as find takes them: the bytes of a
// BSON document, or "" for every document. Only the server ever evaluates one.
type Query string

// UnmarshalText reads Extended JSON.
func (q *Query) UnmarshalText(text []byte) error {
	*q = ""
	text = bytes.Trim(text, ", \t\r\n")
	if len(text) == 0 {
		return nil
	}
	var parsed bson.Raw
	err := json.Unmarshal(text, new(map[string]json.RawMessage)) // the driver would ignore what follows the first object
	if err == nil {
		err = bson.UnmarshalExtJSON(text, false, &parsed)
	}
	if err != nil {
		return fmt.Errorf(`not a query in JSON such as {"state":"listed"}: %w`, err)
	}
	for _, path := range Query(parsed).Paths() {
		if inner, found := strings.CutPrefix(path, "fullDocument."); found {
			return fmt.Errorf("%s starts at the event; start at the document: %s", path, inner)
		}
	}
	if len(parsed) > bsoncore.EmptyDocumentLength {
		*q = Query(parsed)
	}
	return nil
}

// And returns the query for the documents that match both.
func (q Query) And(other Query) Query {
	if q == "" || other == "" {
		return q + other
	}
	both := bsoncore.NewArrayBuilder().AppendDocument([]byte(q)).AppendDocument([]byte(other)).Build()
	return Query(bsoncore.NewDocumentBuilder().AppendArray("$and", both).Build())
}

var (
	unsteadyTerm = regexp.MustCompile(`\$(\$NOW|\$CLUSTER_TIME|\$USER_ROLES|rand|sampleRate)\b`)
	readsAnyPath = regexp.MustCompile(`\$(\$ROOT|\$CURRENT|jsonSchema|getField|ref|id|db)\b`)
)

// Unsteady returns a term by which the query can change its mind about a document that nobody has written to, or "".
func (q Query) Unsteady() string { return unsteadyTerm.FindString(string(q)) }

// Fields returns the top-level fields that the query reads, or nil if it may read any.
func (q Query) Fields() (names []string) {
	if readsAnyPath.MatchString(string(q)) {
		return nil
	}
	for _, path := range q.Paths() {
		top, _, _ := strings.Cut(path, ".")
		names = append(names, top)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Paths returns the dotted paths that the query names.
func (q Query) Paths() (paths []string) {
	conditions, _ := bson.Raw(q).Elements()
	for _, condition := range conditions {
		switch name := condition.Key(); {
		case name == "$and" || name == "$or" || name == "$nor":
			for _, branch := range elementsOf(condition.Value()) {
				inner, _ := branch.Value().DocumentOK()
				paths = append(paths, Query(inner).Paths()...)
			}
		case name == "$expr":
			paths = append(paths, expressionPaths(condition.Value())...)
		case !strings.HasPrefix(name, "$"):
			paths = append(paths, name)
		}
	}
	return paths
}

func expressionPaths(expression bson.RawValue) (paths []string) {
	text, _ := expression.StringValueOK()
	if path, isPath := strings.CutPrefix(text, "$"); isPath && !strings.HasPrefix(path, "$") {
		return []string{path}
	}
	for _, operand := range elementsOf(expression) {
		if operand.Key() != "$literal" {
			paths = append(paths, expressionPaths(operand.Value())...)
		}
	}
	return paths
}

// elementsOf returns the fields of a document or the items of an array, and nothing for any other value.
func elementsOf(value bson.RawValue) []bson.RawElement {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray {
		return nil
	}
	elements, _ := bson.Raw(value.Value).Elements()
	return elements
}

// ErrQueryFailed says that the server cannot evaluate a Query, and never will.
var ErrQueryFailed = errors.New("MongoDB cannot evaluate the filter")

// queryError keeps back the text of a rejection, which can quote a document.
func queryError(err error) error {
	if mongodb.Rejected(err) {
		return fmt.Errorf("%w (error %d, whose text is in the server's log)", ErrQueryFailed, mongodb.Code(err))
	}
	return err
}

// CheckQuery returns an error for which mongodb.Rejected holds if the server does not accept a query.
func (r Reader) CheckQuery(ctx context.Context, namespace change.Namespace, query Query) error {
	_, err := r.matching(ctx, namespace, query, []bson.Raw{})
	return err
}

// Match reports which of some documents match a query. They travel in the command,
// which runs under the collection's collation, as a find with that query does.
func (r Reader) Match(ctx context.Context, namespace change.Namespace, query Query, documents []bsoncore.Document) (matches []bool, err error) {
	for chunk := range commandChunks(documents) {
		passed, err := r.matching(ctx, namespace, query, chunk)
		if err != nil {
			return nil, queryError(err)
		}
		// They come back in order, and unchanged. A number added to each could change a verdict.
		for _, document := range chunk {
			matched := len(passed) > 0 && bytes.Equal(passed[0], document)
			matches = append(matches, matched)
			if matched {
				passed = passed[1:]
			}
		}
		if len(passed) > 0 {
			return nil, fmt.Errorf("%w: it has changed a document that it was sent", ErrQueryFailed)
		}
	}
	return matches, nil
}

func (r Reader) matching(ctx context.Context, namespace change.Namespace, query Query, documents []bson.Raw) ([]bsoncore.Document, error) {
	return r.evaluate(ctx, namespace, documents, mongo.Pipeline{stage("$match", bson.Raw(query))})
}
