package extjson

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// decimal128 is ±(high·2^64 + low)·10^exponent, unless special is NaN or infinite.
type decimal128 struct {
	high, low uint64
	exponent  int
	negative  bool
	special   float64
}

const (
	exponentBias = 6176
	// 10^34. IEEE 754 reads a coefficient from here on as zero.
	limitHigh, limitLow = 0x1ed09bead87c0, 0x378d8e6400000000
)

func readDecimal(data []byte) decimal128 {
	low, high := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:])
	d := decimal128{negative: high>>63 == 1}
	switch {
	case high>>58&31 == 31:
		d.special = math.NaN()
	case high>>58&31 == 30:
		d.special = math.Inf(int(int64(high) >> 63))
	case high>>61&3 == 3:
		d.exponent = int(high>>47&0x3fff) - exponentBias
	default:
		d.exponent = int(high>>49&0x3fff) - exponentBias
		high &= 1<<49 - 1
		if high < limitHigh || high == limitHigh && low < limitLow {
			d.high = high
			d.low = low
		}
	}
	return d
}

func (d decimal128) appendCoefficient(dst []byte) []byte {
	if d.high == 0 && d.low <= math.MaxInt64 {
		return appendInteger(dst, int64(d.low))
	}
	upper, lower := bits.Div64(d.high, d.low, 1e18)
	dst = strconv.AppendUint(dst, upper, 10)
	// The added 1 keeps the lower half's leading zeros, and is then overwritten.
	last := len(dst) - 1
	digit := dst[last]
	dst = strconv.AppendUint(dst[:last], 1e18+lower, 10)
	dst[last] = digit
	return dst
}

func (w *walker) decimal(dst []byte, d decimal128) []byte {
	var space [40]byte
	digits := d.appendCoefficient(space[:0])
	if w.identity {
		significant := bytes.TrimRight(digits, "0")
		if d.special != 0 || len(significant) == 0 {
			return w.AppendDouble(dst, d.special)
		}
		d.exponent += len(digits) - len(significant)
		digits = significant
		if out, ok := w.appendEqualNumber(dst, string(d.appendText(nil, digits))); ok {
			return out
		}
	}
	f := &w.forms[decimal]
	return append(d.appendText(append(dst, f.before...), digits), f.after...)
}

// appendEqualNumber appends the integer or double that has exactly the value
// of a decimal's text, if there is one.
func (w *walker) appendEqualNumber(dst []byte, text string) ([]byte, bool) {
	value, _ := new(big.Rat).SetString(text)
	if value.IsInt() && value.Num().IsInt64() {
		return appendInteger(dst, value.Num().Int64()), true
	}
	if f, exact := value.Float64(); exact {
		return w.AppendDouble(dst, f), true
	}
	return dst, false
}

// appendText follows to-scientific-string of the General Decimal Arithmetic specification.
func (d decimal128) appendText(dst, digits []byte) []byte {
	if d.special != 0 {
		return append(dst, nonFiniteName(d.special)...)
	}
	if d.negative {
		dst = append(dst, '-')
	}
	point := len(digits) + d.exponent
	switch {
	case d.exponent == 0:
		return append(dst, digits...)
	case d.exponent < 0 && point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	case d.exponent < 0 && point > -6:
		return append(append(dst, "0.00000"[:2-point]...), digits...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	dst = append(dst, 'E')
	if point > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(point-1), 10)
}
