package wire

import (
	"slices"
	"strings"

	"tailrace/internal/format/schema"
)

// Two properties of our own steer the encoding of an Avro schema. Other readers ignore them.
const (
	// ModeProperty is a type's schema.Mode, or a field's schema.Role.
	ModeProperty = "tailrace"
	// PathProperty is a field's name in MongoDB where that is another, or its path as a list of names.
	PathProperty = "tailrace.field"
)

// printAvro gives no default but null.
func printAvro(record *schema.Type, _ int) string { return avroPrinter{}.typeOf(record) }

// avroPrinter has the names that are defined so far.
type avroPrinter map[string]bool

func (p avroPrinter) typeOf(t *schema.Type) string {
	o := ofType(t.Kind.String())
	if t.Name != "" {
		if p[t.Name] {
			return quote(t.Name)
		}
		p[t.Name] = true
		if namespace, name, found := strings.CutLast(t.Name, "."); found {
			o = o.withText("name", name).withText("namespace", namespace)
		} else {
			o = o.withText("name", t.Name)
		}
	}
	o = o.withText("logicalType", string(t.Logical)).withText(ModeProperty, string(t.Mode))
	if t.Logical == schema.Decimal {
		o = o.withNumber("precision", t.Precision).withNumber("scale", t.Scale)
	}
	switch t.Kind {
	case schema.Union:
		return list(t.Branches, p.typeOf)
	case schema.Record:
		o = o.with("fields", list(t.Fields, p.field))
	case schema.Array:
		o = o.with("items", p.optional(t.Items, t.OptionalItems))
	case schema.Map:
		o = o.with("values", p.optional(t.Items, t.OptionalItems))
	case schema.Enum:
		o = o.with("symbols", list(t.Symbols, quote))
	case schema.Fixed:
		o = o.withNumber("size", t.Size)
	default:
		if len(o) == 1 {
			return quote(t.Kind.String())
		}
	}
	return o.String()
}

func (p avroPrinter) optional(t *schema.Type, optional bool) string {
	if optional {
		return `["null",` + p.typeOf(t) + "]"
	}
	return p.typeOf(t)
}

func (p avroPrinter) field(f schema.Field) string {
	o := object{}.withText("name", f.Name).with("type", p.optional(f.Type, f.Optional))
	if f.Optional {
		o = o.with("default", "null")
	}
	o = o.withText(ModeProperty, string(f.Role))
	switch {
	case slices.Equal(f.Path, []string{f.Name}):
	case len(f.Path) == 1 && f.Path[0] != "":
		o = o.withText(PathProperty, f.Path[0])
	default:
		o = o.with(PathProperty, list(f.Path, quote))
	}
	return o.String()
}
