package transform

import (
	"errors"
	"fmt"

	"tailrace/internal/format/connectdata"
)

func newFlatten(o *options) partFunc { return flatten(o.text("delimiter", ".")) }

// mostFlatNames bounds the names of a flattened struct, each of which repeats its parents'.
const mostFlatNames = 64 << 20

func flatten(delimiter string) partFunc {
	plans := &connectdata.Memo[*schema, plan]{Make: func(in *schema) (plan, error) {
		if in.Type != connectdata.Struct {
			return plan{}, notAStruct(in)
		}
		f := flattening{delimiter: delimiter}
		if err := f.add("", in, in.Optional); err != nil {
			return plan{}, err
		}
		return newPlan(in.Basics(), f.columns)
	}}
	return func(s *scratch, r *record, in value) (value, error) {
		if in.IsNull() {
			return in, nil
		}
		plan, err := plans.Of(s, in.Schema)
		if err != nil {
			return in, err
		}
		return plan.build(s, r, appendLeaves(s.Values(len(plan.columns))[:0], in))
	}
}

// flattening collects a column for each field that is not a struct.
type flattening struct {
	delimiter string
	columns   []column
	names     int // their bytes
}

func (f *flattening) add(prefix string, parent *schema, optional bool) error {
	for _, field := range parent.Fields {
		name := field.Name
		if prefix != "" {
			name = prefix + f.delimiter + name
		}
		f.names += len(name)
		switch {
		case f.names > mostFlatNames:
			return errors.New("the flattened names exceed 64 MiB")
		case field.Schema.Type == connectdata.Map:
			return fmt.Errorf("the field %.200q is a map, which cannot be flattened", name)
		case field.Schema.Type == connectdata.Struct:
			if err := f.add(name, field.Schema, optional || field.Schema.Optional); err != nil {
				return err
			}
			continue
		}
		leaf := field.Schema.Basics()
		leaf.Optional = optional || field.Schema.Optional
		leaf.Default = field.Schema.Default
		f.columns = append(f.columns, column{Field: connectdata.Field{Name: name, Schema: leaf}, from: len(f.columns)})
	}
	return nil
}

// appendLeaves appends the values for flattening's columns. Those in a null struct are null.
func appendLeaves(leaves []value, in value) []value {
	if in.Schema.Type != connectdata.Struct {
		return append(leaves, in)
	}
	if in.IsNull() {
		for _, field := range in.Schema.Fields {
			leaves = appendLeaves(leaves, value{Schema: field.Schema})
		}
	}
	for _, field := range in.Parts() {
		leaves = appendLeaves(leaves, field.OrDefault())
	}
	return leaves
}
