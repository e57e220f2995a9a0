package transform

import (
	"errors"
	"fmt"
	"slices"

	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/jdk"
)

var (
	requiredString = &schema{Type: connectdata.String}
	optionalString = &schema{Type: connectdata.String, Optional: true}
)

// column is a field of a new struct, and where its value comes from.
type column struct {
	connectdata.Field
	from int      // the old struct's field, or -1
	fill partFunc // nil keeps the old value
}

func newColumn(name string, of *schema, fill partFunc) column {
	return column{connectdata.Field{Name: name, Schema: of}, -1, fill}
}

// columnsOf keeps all of a struct's fields. A map without a schema gains those of named that it lacks, as null.
func columnsOf(in *schema, named ...string) (columns []column) {
	for i, field := range in.Fields {
		columns = append(columns, column{Field: field, from: i})
	}
	for _, name := range named {
		if in.Schemaless && indexOf(columns, name) < 0 {
			columns = append(columns, newColumn(name, optionalString, nil))
		}
	}
	return columns
}

func indexOf(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return c.Name == name })
}

// planner returns, for a struct's schema, a new schema without its fields, and the columns that give those.
type planner func(in *schema) (*schema, []column, error)

// reshape makes a struct of another, which is what most transforms do. It plans once for each schema.
type reshape struct {
	plans    connectdata.Memo[*schema, plan]
	defaults bool // replace.null.with.default
}

type plan struct {
	schema  *schema
	columns []column
}

func newReshape(defaults bool, planFor planner) *reshape {
	return &reshape{defaults: defaults, plans: connectdata.Memo[*schema, plan]{Make: func(in *schema) (plan, error) {
		if in.Type != connectdata.Struct {
			return plan{}, notAStruct(in)
		}
		out, columns, err := planFor(in)
		if err != nil {
			return plan{}, err
		}
		return newPlan(out, columns)
	}}}
}

func (o *options) reshape(planFor planner) *reshape {
	return newReshape(o.flag(nullOption, true), planFor)
}

func newPlan(out *schema, columns []column) (plan, error) {
	places, unique := map[string]int{}, []column{}
	for _, c := range columns {
		at, repeated := places[c.Name]
		switch {
		case !repeated:
			places[c.Name] = len(unique)
			unique = append(unique, c)
		case out.Schemaless:
			unique[at] = c
		default:
			return plan{}, fmt.Errorf("two fields would be named %.200q", c.Name)
		}
	}
	if out.Schemaless {
		jdk.SortAsHashMap(unique, 1, func(c column) string { return c.Name })
	}
	for _, c := range unique {
		out.Fields = append(out.Fields, c.Field)
	}
	return plan{out, unique}, nil
}

var errNull = errors.New("it needs a struct, and this is null: to let tombstones pass, give it the predicate RecordIsTombstone and negate")

func notAStruct(in *schema) error {
	if in.Type == connectdata.String {
		return errors.New("it needs a struct, and this is a string: " + Unwrap + " or TAILRACE_MONGO_KAFKA_VALUE_SCHEMA makes a struct of a document's JSON")
	}
	return fmt.Errorf("it needs a struct, and this is of type %s", in.Describe())
}

func noField(name string) error { return fmt.Errorf("there is no field %q", name) }

// apply fails on null.
func (p *reshape) apply(s *scratch, r *record, in value) (value, error) {
	if in.IsNull() {
		return in, errNull
	}
	plan, err := p.plans.Of(s, in.Schema)
	if err != nil {
		return in, err
	}
	old := s.Values(len(in.Schema.Fields))[:0]
	for _, field := range in.Parts() {
		if p.defaults {
			field = field.OrDefault()
		}
		old = append(old, field)
	}
	return plan.build(s, r, old)
}

// unlessNull is apply, but leaves null as it is.
func (p *reshape) unlessNull(s *scratch, r *record, in value) (value, error) {
	if in.IsNull() {
		return in, nil
	}
	return p.apply(s, r, in)
}

func (p plan) build(s *scratch, r *record, old []value) (_ value, err error) {
	values := s.Values(len(p.columns))
	for i := range p.columns {
		c := &p.columns[i]
		if c.from >= 0 {
			values[i] = old[c.from]
		}
		if c.fill != nil {
			if values[i], err = c.fill(s, r, values[i]); err != nil {
				return value{}, fmt.Errorf("the field %.200q: %w", c.Name, err)
			}
		}
		if values[i].IsNull() && !c.Schema.Optional && c.Schema.Default.Type == 0 {
			return value{}, connectdata.Required(c.Name)
		}
	}
	return s.Struct(p.schema, values...), nil
}

// evenNull is apply, but gives a null that has a schema the new one.
func (p *reshape) evenNull(s *scratch, r *record, in value) (value, error) {
	if in.Schema == nil || !in.IsNull() {
		return p.unlessNull(s, r, in)
	}
	plan, err := p.plans.Of(s, in.Schema)
	return value{Schema: plan.schema}, err
}
