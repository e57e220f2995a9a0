package extjson

import (
	"bytes"
	"math"
	"strconv"
)

func (f *form) integer(dst []byte, n int64) []byte {
	if f.before == "" {
		return appendInteger(dst, n)
	}
	return append(appendInteger(append(dst, f.before...), n), f.after...)
}

// notation is a way to write a finite double. Each gives the fewest digits that
// read back as the same double, and a point or an exponent.
type notation uint8

const (
	usual      notation = iota // 10000000000.0, 1E+21
	java                       // 1.0E10, as Double.toString since Java 19
	javaSigned                 // 1.0E+10
)

// AppendDouble appends f as the dialect writes a BSON double.
func (d *Dialect) AppendDouble(dst []byte, f float64) []byte {
	if name := nonFiniteName(f); name != "" {
		wrap := &d.forms[nonFinite]
		return append(append(append(dst, wrap.before...), name...), wrap.after...)
	}
	if d.identity && f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64 {
		return appendInteger(dst, int64(f))
	}
	wrap := &d.forms[double]
	if wrap.before == "" {
		return d.doubles.append(dst, f)
	}
	return append(d.doubles.append(append(dst, wrap.before...), f), wrap.after...)
}

func nonFiniteName(f float64) string {
	switch {
	case f-f == 0:
		return ""
	case f > 0:
		return "Infinity"
	case f < 0:
		return "-Infinity"
	default:
		return "NaN"
	}
}

func (n notation) append(dst []byte, f float64) []byte {
	if math.Signbit(f) {
		dst = append(dst, '-')
		f = -f
	}
	low, high := 1e-4, 1e15
	if n != usual {
		low = 1e-3
		high = 1e7
	}
	switch {
	case f == 0 || f >= low && f < high:
		return appendPositional(dst, f)
	case n == usual:
		return strconv.AppendFloat(dst, f, 'E', -1, 64)
	default:
		return n.appendJavaScientific(dst, f)
	}
}

func (n notation) appendJavaScientific(dst []byte, f float64) []byte {
	var space [32]byte
	text := strconv.AppendFloat(space[:0], f, 'E', -1, 64)
	if text[1] != '.' { // Java writes at least two digits, and the closest two
		text = strconv.AppendFloat(space[:0], f, 'E', 1, 64)
	}
	sign := bytes.IndexByte(text, 'E') + 1
	dst = append(dst, text[:sign]...)
	if text[sign] == '-' || n == javaSigned {
		dst = append(dst, text[sign])
	}
	return append(dst, bytes.TrimLeft(text[sign+1:], "0")...)
}
