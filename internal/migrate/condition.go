package migrate

import (
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
)

// condition is what can be known of a $match without an event at hand.
type condition struct {
	kind  conditionKind
	parts []condition // of allOf, oneOf and negation

	path   string          // of a test
	values []bson.RawValue // of isAmong: literals and expressions
	names  *nameTest       // of isAmong on ns
}

type conditionKind int

const (
	allOf conditionKind = iota
	oneOf
	negation
	isAmong
	isPresent // any test that a missing field fails
	opaque
)

// filterOf returns the conditions of a pipeline. Those behind another kind of
// stage see a changed event, though its ns and operationType are the same.
func filterOf(stages []bson.Raw) (all condition) {
	changed := false
	for _, stage := range stages {
		query, isMatch := stage.Lookup("$match").DocumentOK()
		switch name := stage.Index(0).Key(); {
		case isMatch:
			all.parts = append(all.parts, parseQuery(query, changed))
		case name == "$redact" || strings.HasPrefix(name, "$replace"):
			all.parts = append(all.parts, condition{kind: opaque})
			return all
		default:
			changed = true
		}
	}
	return all
}

func not(c condition) condition { return condition{kind: negation, parts: []condition{c}} }

func parseQuery(query bson.Raw, changed bool) (all condition) {
	for _, field := range fieldsOf(query) {
		next := condition{kind: opaque}
		switch path := field.Key(); {
		case path == "$and" || path == "$or" || path == "$nor":
			next.kind = oneOf
			if path == "$and" {
				next.kind = allOf
			}
			for _, item := range listOf(field.Value()) {
				inner, _ := item.DocumentOK()
				next.parts = append(next.parts, parseQuery(inner, changed))
			}
			if path == "$nor" {
				next = not(next)
			}
		case !changed || path == "operationType" || strings.HasPrefix(path, "ns"):
			next = parseTest(path, field.Value())
		}
		all.parts = append(all.parts, next)
	}
	return all
}

func parseTest(path string, test bson.RawValue) (all condition) {
	among := func(values ...bson.RawValue) condition {
		return condition{kind: isAmong, path: path, values: values, names: newNameTest(path, values)}
	}
	operators, _ := test.DocumentOK()
	fields := fieldsOf(operators)
	if len(fields) == 0 || !strings.HasPrefix(fields[0].Key(), "$") {
		return among(test)
	}
	for _, field := range fields {
		next, value := condition{kind: isPresent, path: path}, field.Value()
		switch text, isText := value.StringValueOK(); field.Key() {
		case "$eq":
			next = among(value)
		case "$ne":
			next = not(among(value))
		case "$in":
			next = among(listOf(value)...)
		case "$nin":
			next = not(among(listOf(value)...))
		case "$not":
			next = not(parseTest(path, value))
		case "$options":
			continue
		case "$regex":
			flags, _ := operators.Lookup("$options").StringValueOK()
			next = among(value)
			if isText {
				kind, data, _ := bson.MarshalValue(bson.Regex{Pattern: text, Options: flags})
				next = among(bson.RawValue{Type: kind, Value: data})
			} else if flags != "" {
				next.kind = opaque
			}
		case "$exists":
			if isFalse(value) {
				next = not(next)
			}
		default:
			if value.Type == bson.TypeNull {
				next.kind = opaque
			}
		}
		all.parts = append(all.parts, next)
	}
	return all
}

func expressionOf(value bson.RawValue) (string, bool) {
	expression, flags, ok := value.RegexOK()
	if flags != "" {
		expression = "(?" + flags + ")" + expression
	}
	return expression, ok
}

// namespaceTests counts the tests of ns, and the expressions in them.
func (c condition) namespaceTests() (tests, expressions int) {
	if c.names != nil {
		return 1, len(c.names.expressions)
	}
	for _, part := range c.parts {
		partTests, partExpressions := part.namespaceTests()
		tests += partTests
		expressions += partExpressions
	}
	return tests, expressions
}

// bound returns at least the collections in scope whose events can pass.
func (c condition) bound(scope change.Patterns) (within change.Patterns) {
	switch c.kind {
	case allOf:
		for _, part := range c.parts {
			scope = part.bound(scope)
		}
	case oneOf:
		for _, part := range c.parts {
			within = append(within, part.bound(scope)...)
		}
		return simplify(within)
	default:
		if found, exact := c.names.passing(scope); exact {
			return found
		}
	}
	return scope
}

// rejected returns collections in scope none of whose events pass.
func (c condition) rejected(scope change.Patterns) (all change.Patterns) {
	if c.kind == negation {
		return c.parts[0].admitted(scope)
	}
	for _, part := range c.parts {
		if c.kind == allOf {
			all = append(all, part.rejected(scope)...)
		}
	}
	return simplify(all)
}

// admitted returns collections in scope all of whose events pass.
func (c condition) admitted(scope change.Patterns) (all change.Patterns) {
	switch c.kind {
	case allOf:
		for _, part := range c.parts {
			scope = part.admitted(scope)
		}
		return scope
	case oneOf:
		for _, part := range c.parts {
			all = append(all, part.admitted(scope)...)
		}
		return all
	}
	all, _ = c.names.passing(scope)
	return all
}

// verdict is ordered so that min is "and" and max is "or".
type verdict int

const (
	fails verdict = iota
	perhaps
	passes
)

func verdictOf(passed bool) verdict {
	if passed {
		return passes
	}
	return fails
}

// ddl is a drop or a rename of any collection that matches a pattern and is not excluded.
type ddl struct {
	op       change.Op
	in       change.Pattern
	excluded change.Index
}

var documentField = regexp.MustCompile(`^(fullDocument|fullDocumentBeforeChange|updateDescription|documentKey)(\.|$)`)

func (c condition) judge(event ddl) verdict {
	switch c.kind {
	case allOf, oneOf:
		result := verdictOf(c.kind == allOf)
		for _, part := range c.parts {
			if c.kind == allOf {
				result = min(result, part.judge(event))
			} else {
				result = max(result, part.judge(event))
			}
		}
		return result
	case negation:
		return passes - c.parts[0].judge(event)
	case opaque:
		return perhaps
	}
	if documentField.MatchString(c.path) {
		return verdictOf(slices.ContainsFunc(c.values, func(value bson.RawValue) bool { return value.Type == bson.TypeNull }))
	}
	if c.path == "operationType" && c.kind == isAmong {
		return c.judgeOperation(string(event.op))
	}
	switch found, exact := c.names.passing(change.Patterns{event.in}); {
	case !exact:
	case found.Covers(event.in):
		return passes
	case len(slices.DeleteFunc(found, event.excluded.Covers)) == 0:
		return fails
	}
	return perhaps
}

func (c condition) judgeOperation(op string) (result verdict) {
	for _, value := range c.values {
		name, _ := value.StringValueOK()
		one := verdictOf(name == op)
		if expression, ok := expressionOf(value); ok {
			matched, err := regexp.MatchString(expression, op)
			one = verdictOf(matched)
			if err != nil {
				one = perhaps
			}
		}
		result = max(result, one)
	}
	return result
}
