package schema

import (
	"cmp"
	"slices"
)

// Portable returns a record without what only Avro can express. A field that is
// a union becomes sibling fields, one for each branch. Any other union, and a
// record inside itself, becomes JSON text.
func Portable(record *Type) *Type { return portable{}.of(record) }

// portable has the copy of each record, which is nil while its fields are copied.
type portable map[*Type]*Type

func (p portable) of(t *Type) *Type {
	switch t.Kind {
	case Null, Union:
		return JSONText
	case Array, Map:
		copied := *t
		branches, nullable := t.Items.withoutNull()
		copied.OptionalItems = t.OptionalItems || nullable
		copied.Items = JSONText
		if len(branches) == 1 {
			copied.Items = p.of(branches[0])
		}
		return &copied
	case Record:
		return p.record(t)
	default:
		return t
	}
}

func (p portable) record(t *Type) *Type {
	if copied, seen := p[t]; seen {
		return cmp.Or(copied, JSONText)
	}
	p[t] = nil
	copied := *t
	copied.Fields = nil
	names := NamesOf(t.Fields)
	for _, f := range t.Fields {
		branches, nullable := f.Type.withoutNull()
		if len(branches) == 0 || len(branches) > 1 && f.Default.Type != 0 { // siblings could not share a default
			branches = []*Type{JSONText}
		}
		f.Optional = f.Optional || nullable || len(branches) > 1
		for i, branch := range branches {
			sibling := f
			sibling.Type = p.of(branch)
			if i > 0 {
				sibling.Name = names.Take(f.Name, "__"+branch.Label())
				sibling.Number = NumberFor(sibling.Name, slices.Concat(t.Fields, copied.Fields))
			}
			copied.Fields = append(copied.Fields, sibling)
		}
	}
	p[t] = &copied
	return &copied
}

func (t *Type) withoutNull() (branches []*Type, nullable bool) {
	all := t.Branches
	if t.Kind != Union {
		all = []*Type{t}
	}
	branches = slices.DeleteFunc(slices.Clone(all), func(branch *Type) bool { return branch.Kind == Null })
	return branches, len(branches) < len(all)
}
