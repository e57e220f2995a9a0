package infer

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"tailrace/internal/format/schema"
	"tailrace/internal/format/wire"
)

const extraName = "_extra"

// nameColumns names those of a record's columns that are new. A field whose
// name is allowed keeps it before any other column can take it.
func nameColumns(columns []*column, separator string, outermost bool) {
	names := schema.Names{}
	names.Add(extraName)
	names.Add(wire.EmptyName)
	for name := range metadataLeaves {
		if outermost {
			names.Add("_" + name)
		}
	}
	for _, c := range columns {
		names.Add(c.Name)
	}
	// first returns the column from which the others with a path take their names.
	first := func(path []string) *column {
		at := slices.IndexFunc(columns, func(c *column) bool { return (c.Role == "" || c.Role == schema.Key) && slices.Equal(c.path(), path) })
		if at < 0 {
			return nil
		}
		return columns[at]
	}
	for _, onlyOwn := range []bool{true, false} {
		for _, c := range columns {
			if c.Name != "" || first(c.Path) != c {
				continue
			}
			if name := schema.Legal(strings.Join(c.Path, separator)); !onlyOwn || name == c.Path[0] && !names.Has(name) {
				c.setName(names.Take(name, ""))
			}
		}
	}
	for _, c := range columns {
		base := schema.Legal(strings.Join(c.Path, separator))
		switch {
		case c.Name != "":
		case c.Role == schema.Extra && len(c.Path) == 0:
			c.Name = extraName
		case c.Role == schema.Extra:
			c.Name = names.Take(base, "_"+extraName)
		default:
			if sibling := first(c.Path); sibling != nil {
				base = sibling.Name
			}
			c.Name = names.Take(base, "__"+leaves[c.Type][c.Arrays].Label())
		}
	}
}

func (c *column) setName(name string) {
	c.Name = name
	if slices.Equal(c.Path, []string{name}) {
		c.Path = nil
	}
}

// nameRecord returns a name such as ShippingAddress. It has no underscore, unlike those that Protobuf's encoding adds.
func nameRecord(field string, names schema.Names) string {
	var base string
	for word := range strings.SplitSeq(schema.Legal(field), "_") {
		if word != "" {
			base += string(unicode.ToUpper(rune(word[0]))) + word[1:]
		}
	}
	if base == "" || base[0] <= '9' {
		base = "Record" + base
	}
	const longest = 30 // which leaves room for what Protobuf's encoding adds
	base = base[:min(len(base), longest)]
	name := base
	for number := 2; names.Has(name); number++ {
		name = base + strconv.Itoa(number)
	}
	return name
}
