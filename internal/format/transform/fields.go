package transform

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"tailrace/internal/format/connectdata"
)

func newHoistField(o *options) partFunc {
	name := o.required("field")
	hoisted := &connectdata.Memo[*schema, *schema]{Make: func(in *schema) (*schema, error) {
		return &schema{Type: connectdata.Struct, Schemaless: in.Schemaless, Fields: []connectdata.Field{{Name: name, Schema: in}}}, nil
	}}
	return func(s *scratch, _ *record, in value) (value, error) {
		if in.Schema == nil { // a tombstone becomes a map
			in.Schema = schemalessNull
		}
		out, err := hoisted.Of(s, in.Schema)
		return s.Struct(out, in), err
	}
}

var schemalessNull = &schema{Type: connectdata.String, Optional: true, Schemaless: true}

func newInsertField(o *options) partFunc {
	var added []column
	add := func(option string, of *schema, fill func(*scratch, *record, *schema) value) {
		if o.text(option, "") == "" {
			return
		}
		name, required := strings.CutSuffix(o.text(option, ""), "!")
		if !required {
			name = strings.TrimSuffix(name, "?")
		}
		of.Optional = !required
		added = append(added, newColumn(name, of, func(s *scratch, r *record, _ value) (value, error) { return fill(s, r, of), nil }))
	}
	add("topic.field", &schema{Type: connectdata.String}, func(s *scratch, r *record, of *schema) value { return s.String(of, r.Topic) })
	afterTopic := len(added)
	add("partition.field", &schema{Type: connectdata.Int32}, func(s *scratch, r *record, of *schema) value {
		if !r.Pinned {
			return value{}
		}
		return s.Int(of, 0)
	})
	add("timestamp.field", connectdata.Temporal(connectdata.TimestampName, true), func(s *scratch, r *record, of *schema) value {
		if r.Time.IsZero() {
			return value{}
		}
		return s.Int(of, r.Time.UnixMilli())
	})
	beforeStatic, static := len(added), o.text("static.value", "")
	add("static.field", &schema{Type: connectdata.String}, func(s *scratch, _ *record, of *schema) value { return s.String(of, static) })
	switch {
	case o.text("offset.field", "") != "":
		o.refuse("offset.field", "only the records of a sink connector have offsets")
	case len(added) == 0:
		o.refuse("static.field", "name this or another field to insert")
	case len(added) > beforeStatic && !o.has("static.value"):
		o.required("static.value")
	}
	return o.reshape(func(in *schema) (*schema, []column, error) {
		if in.Schemaless { // it comes of a tombstone, and a map gets no entry for a missing partition or timestamp
			return in.Basics(), slices.Concat(columnsOf(in), added[:afterTopic], added[beforeStatic:]), nil
		}
		return in.Basics(), append(columnsOf(in), added...), nil
	}).unlessNull
}

func newReplaceField(o *options) partFunc {
	exclude, include, renames := o.list("exclude"), o.list("include"), map[string]string{}
	o.hides = len(exclude)+len(include) > 0
	for _, pair := range o.list("renames") {
		from, to, _ := strings.Cut(pair, ":")
		if to == "" || strings.Contains(to, ":") {
			o.refuse("renames", "%q is not old:new", pair)
		}
		renames[from] = to
	}
	return o.reshape(func(in *schema) (*schema, []column, error) {
		columns := slices.DeleteFunc(columnsOf(in), func(c column) bool {
			return slices.Contains(exclude, c.Name) || len(include) > 0 && !slices.Contains(include, c.Name)
		})
		for i, c := range columns {
			if to, found := renames[c.Name]; found {
				columns[i].Name = to
			}
		}
		return in.Basics(), columns, nil
	}).unlessNull
}

func newValueToKey(o *options) func(*scratch, *record) error {
	names := o.requiredList("fields")
	keys := o.reshape(func(in *schema) (_ *schema, chosen []column, _ error) {
		columns := columnsOf(in, names...)
		for _, name := range names {
			at := indexOf(columns, name)
			if at < 0 {
				return nil, nil, noField(name)
			}
			chosen = append(chosen, columns[at])
		}
		return &schema{Type: connectdata.Struct, Schemaless: in.Schemaless}, chosen, nil
	})
	return func(s *scratch, r *record) (err error) {
		r.Key, err = keys.apply(s, r, r.Value)
		return err
	}
}

func newSetSchemaMetadata(o *options) partFunc {
	name := o.text("schema.name", "")
	version, err := strconv.ParseUint(o.text("schema.version", "0"), 10, 31)
	switch {
	case err != nil || version == 0 && o.has("schema.version"):
		o.refuse("schema.version", "it is not a whole number from 1")
	case name == "" && version == 0:
		o.refuse("schema.name", "give this, schema.version or both")
	}
	renamed := o.reshape(func(in *schema) (*schema, []column, error) {
		if in.Schemaless {
			return nil, nil, errors.New("it needs a schema, and this has none")
		}
		out := *in
		out.Fields = nil
		if name != "" {
			out.Name = name
		}
		if version != 0 {
			out.Version = int(version)
		}
		return &out, columnsOf(in), nil
	})
	return renamed.evenNull
}
