package migrate

import (
	"regexp"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
)

// nameTest is a test of ns against names and expressions. It is read once, and
// asked about each watched collection.
type nameTest struct {
	of          part
	names       change.Index
	expressions []*regexp.Regexp
}

// newNameTest returns nil unless the path is that of a name and every value is one, or an expression.
func newNameTest(path string, values []bson.RawValue) *nameTest {
	of, onName := map[string]part{"ns": wholeName, "ns.db": databaseName, "ns.coll": collectionName}[path]
	if !onName {
		return nil
	}
	test := &nameTest{of: of}
	var names change.Patterns
	for _, value := range values {
		if expression, ok := expressionOf(value); ok && of != wholeName {
			compiled, err := regexp.Compile(expression)
			if err != nil {
				return nil
			}
			test.expressions = append(test.expressions, compiled)
			continue
		}
		name, isName := of.nameIn(value)
		pattern, err := of.named(name)
		if !isName || err != nil {
			return nil
		}
		names = append(names, pattern...)
	}
	test.names = change.NewIndex(names)
	return test
}

// nameIn returns the name that a query compares this part with.
func (p part) nameIn(value bson.RawValue) (string, bool) {
	if p != wholeName {
		return value.StringValueOK()
	}
	pair, _ := value.DocumentOK()
	database, _ := pair.Lookup("db").StringValueOK()
	collection, _ := pair.Lookup("coll").StringValueOK()
	return database + "." + collection, len(fieldsOf(pair)) == 2 && pair.Index(0).Key() == "db"
}

// passing returns exactly those in scope that pass the test, if it can. A nil test cannot.
func (n *nameTest) passing(scope change.Patterns) (all change.Patterns, exact bool) {
	if n == nil {
		return nil, false
	}
	for _, within := range scope {
		var names change.Patterns
		for _, name := range n.names.Overlapping(within) {
			names = append(names, name)
		}
		found, err := intersect(names, change.Patterns{within})
		if err != nil {
			return nil, false
		}
		all = append(all, found...)
	}
	for _, expression := range n.expressions {
		found, err := n.of.matchingCompiled(expression, scope)
		if err != nil {
			return nil, false
		}
		all = append(all, found...)
	}
	return simplify(all), true
}
