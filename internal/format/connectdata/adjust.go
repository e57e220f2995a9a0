package connectdata

import (
	"fmt"
	"unicode/utf16"
)

// Adjustment is a mode in which Debezium makes names legal in Avro. The zero value changes none.
type Adjustment string

// The modes.
const (
	NoAdjustment     Adjustment = "none"
	AvroNames        Adjustment = "avro"         // an illegal character becomes _
	AvroUnicodeNames Adjustment = "avro_unicode" // an illegal character, or _, becomes _u and its code
)

func (a Adjustment) changes() bool { return a == AvroNames || a == AvroUnicodeNames }

// SchemaName adjusts the name of a schema, which may have dots.
func (a Adjustment) SchemaName(name string) string { return a.adjust(name, true) }

// FieldName adjusts the name of a field.
func (a Adjustment) FieldName(name string) string { return a.adjust(name, false) }

func (a Adjustment) adjust(name string, dots bool) string {
	if !a.changes() {
		return name
	}
	var out []byte
	for i, unit := range utf16.Encode([]rune(name)) {
		digit := unit >= '0' && unit <= '9'
		switch {
		case unit >= 'a' && unit <= 'z', unit >= 'A' && unit <= 'Z', i > 0 && (digit || dots && unit == '.'):
			out = append(out, byte(unit))
		case a == AvroUnicodeNames && unit <= 0xff:
			out = fmt.Appendf(out, "_u00%x", unit)
		case a == AvroUnicodeNames:
			out = fmt.Appendf(out, "_u%x", unit)
		case digit:
			out = append(out, '_', byte(unit))
		default:
			out = append(out, '_')
		}
	}
	return string(out)
}
