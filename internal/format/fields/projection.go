package fields

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Projection is what a pipeline takes out of fullDocument, as dotted paths. The
// server leaves the same fields in the delta and the pre-image.
type Projection struct {
	Removed []string
	Kept    [][]string // for each stage that lists the fields to keep
}

// Filters returns those that take the same paths out of deltas and pre-images.
func (p Projection) Filters() (filters []*Filter) {
	if len(p.Removed) > 0 {
		filters = append(filters, pathFilter(p.Removed, Exclude))
	}
	for _, kept := range p.Kept {
		filters = append(filters, keepingFilter(append(slices.Clip(kept), "_id")))
	}
	return filters
}

// keepingFilter returns a pathFilter that takes out all but some paths.
func keepingFilter(paths []string) *Filter {
	f := pathFilter(paths, Keep)
	f.keepsOnlyRules = true
	return f
}

// pathFilter returns a Filter that leaves keys and fullDocument alone.
func pathFilter(paths []string, action Action) *Filter {
	f := &Filter{sparesKey: true, sparesDocument: true}
	for i, path := range paths {
		f.rules = append(f.rules, rule{path: strings.Split(path, "."), action: action})
		f.top = append(f.top, progress{rule: i})
	}
	return f
}

// judge is Judge for any Filter. mayBeIndex is false for what is certainly a field's name.
func (f *Filter) judge(scope Scope, name []byte, mayBeIndex bool) Verdict {
	if !f.keepsOnlyRules || len(scope) == 0 {
		return f.Judge(scope, name)
	}
	start := len(f.stack)
	if mayBeIndex && isNumber(name) {
		f.stack = append(f.stack, scope...)
	}
	for _, p := range scope {
		path := f.rules[p.rule].path
		if path[p.parts] != string(name) {
			continue
		}
		if p.parts+1 == len(path) {
			return Verdict{Name: name}
		}
		f.stack = append(f.stack, progress{p.rule, p.parts + 1})
	}
	if len(f.stack) == start {
		f.unlisted = true
		return Verdict{Action: Exclude, Name: name}
	}
	return Verdict{Name: name, Inside: f.stack[start:]}
}

var null = bsoncore.Value{Type: bsoncore.TypeNull}
