package infer

import (
	"slices"
	"strings"

	"tailrace/internal/format/schema"
	"tailrace/internal/format/typed"
	"tailrace/internal/format/wire"
)

// Share says how some rows use a column. Its shares are of the documents that the column's record stands for.
type Share struct {
	Column string // with those of the records around it
	Type   string
	Field  string // its dotted path in MongoDB; that of the document, for an extra column
	Role   schema.Role

	Nulls     float64 // have no value in it
	Conflicts float64 // have the field's value in a sibling column
}

// Shares describes each column of a Table that fits some rows.
func (t *Table) Shares(rows []typed.Row) []Share {
	type counts struct{ records, values float64 }
	seen := map[*schema.Field]counts{}
	walker := typed.Walker{Seen: func(f *schema.Field, hasValue bool) {
		c := seen[f]
		c.records++
		if hasValue {
			c.values++
		}
		seen[f] = c
	}}
	root := t.Value()
	codec := typed.New(root, wire.Avro, nil)
	for _, row := range rows {
		_, _, _ = walker.Append(nil, codec, row)
	}
	var shares []Share
	var visit func(record *schema.Type, prefix string, path []string)
	visit = func(record *schema.Type, prefix string, path []string) {
		for i, f := range record.Fields {
			own := seen[&record.Fields[i]]
			records := max(own.records, 1)
			inner := slices.Concat(path, f.Path)
			share := Share{Column: prefix + f.Name, Type: f.Type.String(), Field: strings.Join(inner, "."), Role: f.Role, Nulls: 1 - own.values/records}
			for j, other := range record.Fields {
				if j != i && f.Role != schema.Extra && f.Role != schema.Metadata && other.Role != schema.Extra &&
					other.Role != schema.Key && other.Role != schema.Metadata && slices.Equal(other.Path, f.Path) {
					share.Conflicts += seen[&record.Fields[j]].values / records
				}
			}
			shares = append(shares, share)
			held := f.Type
			for held.Kind == schema.Array {
				held = held.Items
			}
			visit(held, share.Column+".", inner)
		}
	}
	visit(root, "", nil)
	return shares
}
