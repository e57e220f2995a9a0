package wire

import (
	"encoding/base64"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"tailrace/internal/extjson"
	"tailrace/internal/format/schema"
)

// jsonWriter leaves out a field that is null. It puts a comma before every
// field and item, and End turns the first of them into the opening bracket.
type jsonWriter struct {
	base64Decimals bool // and not numbers
}

func (*jsonWriter) Field(f *schema.Field) Frame {
	return Frame{Present: []byte("," + quote(f.Name) + ":")}
}

func (*jsonWriter) Items(*schema.Field, *schema.Type) Frame {
	return Frame{Separator: []byte(","), Null: []byte("null")}
}

func (*jsonWriter) Begin(dst []byte, _ Container) []byte { return dst }

func (*jsonWriter) End(dst []byte, c Container, start, _ int) []byte {
	brackets := "{}"
	switch c {
	case Entry:
		return dst
	case Array:
		brackets = "[]"
	default:
	}
	if len(dst) == start {
		return append(dst, brackets...)
	}
	dst[start] = brackets[0]
	return append(dst, brackets[1])
}

func (w *jsonWriter) Key(dst, key []byte) ([]byte, bool) {
	dst, valid := w.String(dst, key)
	return append(dst, ':'), valid
}

func (*jsonWriter) Boolean(dst []byte, b bool) []byte { return strconv.AppendBool(dst, b) }

func (*jsonWriter) Long(dst []byte, _ *schema.Type, n int64) []byte {
	return strconv.AppendInt(dst, n, 10)
}

func (*jsonWriter) Double(dst []byte, _ *schema.Type, f float64) ([]byte, bool) {
	return extjson.Plain.AppendDouble(dst, f), !math.IsNaN(f) && !math.IsInf(f, 0)
}

func (*jsonWriter) String(dst, text []byte) ([]byte, bool) {
	dst, valid := extjson.Minimal.Append(append(dst, '"'), text)
	return append(dst, '"'), valid
}

func (*jsonWriter) Text(dst, text []byte) []byte { return extjson.Minimal.AppendQuoted(dst, text) }

func (w *jsonWriter) Bytes(dst []byte, t *schema.Type, data []byte) []byte {
	if t.Logical == schema.Decimal && !w.base64Decimals {
		return appendDecimal(dst, data, t.Scale)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func (w *jsonWriter) Enum(dst, symbol []byte, _ int) []byte { return w.Text(dst, symbol) }

// appendDecimal writes a number in two's complement with scale digits after the point.
func appendDecimal(dst, unscaled []byte, scale int) []byte {
	negative := unscaled[0] >= 0x80
	var space [3]uint64
	words := space[:0] // of the magnitude, least significant first
	var flip byte
	if negative {
		flip = 0xff
	}
	for i := range unscaled {
		if i%8 == 0 {
			words = append(words, 0)
		}
		words[i/8] |= uint64(unscaled[len(unscaled)-1-i]^flip) << (i % 8 * 8)
	}
	if negative {
		dst = append(dst, '-')
		for i, carry := 0, uint64(1); i < len(words); i++ {
			words[i], carry = bits.Add64(words[i], 0, carry)
		}
	}
	start := len(dst)
	for digits := 0; len(words) > 0 || digits <= scale; digits++ {
		if digits == scale && scale > 0 {
			dst = append(dst, '.')
		}
		var digit uint64
		for i := len(words) - 1; i >= 0; i-- {
			words[i], digit = bits.Div64(digit, words[i], 10)
		}
		for len(words) > 0 && words[len(words)-1] == 0 {
			words = words[:len(words)-1]
		}
		dst = append(dst, '0'+byte(digit))
	}
	slices.Reverse(dst[start:])
	return dst
}
