package fields

import (
	"bytes"
	"slices"
)

// progress says that the first parts of a rule's path have matched.
type progress struct{ rule, parts int }

// Scope is the rules that can still match inside a value.
type Scope []progress

// Verdict is what the rules make of one field.
type Verdict struct {
	Action Action
	Name   []byte // after a rename
	Inside Scope
	rule   int // the one behind Action
}

// Top returns the scope of a whole document.
func (f *Filter) Top() Scope { return f.top }

// Judge applies a scope to a field's name. Inside is valid until the next Apply.
//
// A delta's path does not always say whether "a.b" is one name or two, nor
// whether "0" is an index or a name. So a dot in a name counts as a step down,
// and a number may be stepped over, in documents and deltas alike.
func (f *Filter) Judge(scope Scope, name []byte) Verdict {
	verdict := Verdict{Name: name, Inside: scope}
	for rest, more := name, true; more && len(verdict.Inside) > 0; {
		var part []byte
		after := len(rest)
		part, rest, more = bytes.Cut(rest, dot)
		f.step(&verdict, part, after)
	}
	return verdict
}

var dot = []byte{'.'}

// step consumes one part of a name, which starts that many bytes before its end.
func (f *Filter) step(verdict *Verdict, part []byte, fromEnd int) {
	start := len(f.stack)
	if isNumber(part) {
		f.stack = append(f.stack, verdict.Inside...)
	}
	renamed := false
	for _, p := range verdict.Inside {
		r := &f.rules[p.rule]
		if r.path[p.parts] != string(part) {
			continue
		}
		p.parts++
		if p.parts < len(r.path) {
			if !slices.Contains(f.stack[start:], p) {
				f.stack = append(f.stack, p)
			}
			continue
		}
		f.matched = r
		if r.action == Rename && !renamed {
			at := len(verdict.Name) - fromEnd
			verdict.Name = f.splice(verdict.Name[:at], r.newName, verdict.Name[at+len(part):])
			renamed = true
		}
		if r.action > verdict.Action {
			verdict.Action = r.action
			verdict.rule = p.rule
		}
	}
	verdict.Inside = f.stack[start:]
}

func (f *Filter) splice(before []byte, middle string, after []byte) []byte {
	start := len(f.names)
	f.names = append(append(append(f.names, before...), middle...), after...)
	return f.names[start:]
}

func isNumber(part []byte) bool {
	for _, b := range part {
		if b < '0' || b > '9' {
			return false
		}
	}
	return len(part) > 0
}
