package transform

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tailrace/internal/format/connectdata"
)

// Addition is a field of the envelope that unwrapping keeps, as a field or a header.
type Addition struct {
	Struct, Field string // Struct is "" for a field of the envelope itself
	Name          string
}

// additions reads a list of [struct.]field[:name].
func (o *options) additions(option string) (all []Addition) {
	prefix := o.text(option+".prefix", "__")
	for _, item := range o.list(option) {
		path, name, _ := strings.Cut(item, ":")
		a := Addition{Field: path, Name: prefix + cmp.Or(name, strings.ReplaceAll(path, ".", "_"))}
		switch parent, field, dotted := strings.Cut(path, "."); {
		case strings.Count(item, ":") > 1 || strings.Count(path, ".") > 1 || slices.Contains([]string{"source", "transaction", "updateDescription"}, path):
			o.refuse(option, "%q is not a field or struct.field, with or without :name", item)
		case dotted:
			a.Struct = parent
			a.Field = field
		case slices.Contains([]string{"id", "total_order", "data_collection_order"}, path):
			a.Struct = "transaction"
		case !slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, path):
			a.Struct = "source"
		}
		all = append(all, a)
	}
	return all
}

// find returns the addition from an envelope, in which a field that its struct lacks may also be.
func (a Addition) find(envelope value) value {
	if field := envelope.Field(a.Struct).Field(a.Field); field.Schema != nil {
		return field
	}
	return envelope.Field(a.Field)
}

// schemaIn returns nil if the envelope lacks the addition.
func (a Addition) schemaIn(envelope *schema) *schema {
	found := a.find(value{Schema: envelope}).Schema
	if found == nil || found.Type == connectdata.Struct {
		return nil
	}
	found = found.Basics()
	found.Optional = true
	return found
}

// added is the additions for one schema of envelopes.
type added struct {
	headers []*schema // nil for one that is left out
	fields  *reshape  // of the document; it reads the envelope from the record
}

func (u Unwrapping) resolve(envelope *schema) (*added, error) {
	var all added
	for _, a := range u.Headers {
		all.headers = append(all.headers, a.schemaIn(envelope))
	}
	all.fields = newReshape(false, func(in *schema) (*schema, []column, error) {
		columns := columnsOf(in)
		for _, a := range u.Fields {
			of := a.schemaIn(envelope)
			if of == nil {
				return nil, nil, fmt.Errorf("add.fields names %s, which the envelope lacks", a.Field)
			}
			columns = append(slices.DeleteFunc(columns, func(c column) bool { return c.Name == a.Name }),
				newColumn(a.Name, of, func(_ *scratch, r *record, _ value) (value, error) { return a.find(r.Value), nil }))
		}
		return in.Basics(), columns, nil
	})
	return &all, nil
}

// addHeaders adds a record's headers, and returns the additions for its value, unless that is null.
func (u *unwrap) addHeaders(s *scratch, r *record) (all *added, err error) {
	if r.Value.IsNull() {
		for _, a := range u.Headers {
			if a.Field == "op" {
				addHeader(r, a.Name, s.String(requiredString, "d"))
			}
		}
		return nil, nil
	}
	if len(u.Fields)+len(u.Headers) == 0 {
		return nil, nil
	}
	all, err = u.additions.Of(s, r.Value.Schema)
	for i, a := range u.Headers {
		if of := all.headers[i]; of != nil {
			header := value{Schema: of, BSON: a.find(r.Value).BSON}
			addHeader(r, a.Name, header)
			if r.Tombstone != nil {
				addHeader(r.Tombstone, a.Name, header)
			}
		}
	}
	return all, err
}
