package jdk

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"

	"tailrace/internal/extjson"
)

// AppendDouble appends what Double.toString gives.
func AppendDouble(dst []byte, f float64) []byte {
	start := len(dst)
	dst = extjson.Connect.AppendDouble(dst, f)
	return append(dst[:start], bytes.Trim(dst[start:], `"`)...)
}

// Widened returns the double that has the digits which Float.toString gives a float.
func Widened(f float32) float64 {
	var space [24]byte
	digits := strconv.AppendFloat(space[:0], float64(f), 'e', -1, 32)
	if !bytes.ContainsRune(digits, '.') { // Java writes at least two digits, and the closest two
		digits = strconv.AppendFloat(space[:0], float64(f), 'e', 1, 32)
	}
	wide, _ := strconv.ParseFloat(string(digits), 64) // it reads all that AppendFloat writes
	return wide
}

// Truncate casts a double to an integer of 8, 16, 32 or 64 bits.
func Truncate(f float64, bits int) int64 {
	limit := int64(math.MaxInt32)
	if bits == 64 {
		limit = math.MaxInt64
	}
	switch {
	case math.IsNaN(f):
		return 0
	case f >= float64(limit):
		return Narrow(limit, bits)
	case f <= float64(-limit-1):
		return Narrow(-limit-1, bits)
	}
	return Narrow(int64(f), bits)
}

// Narrow casts a long to an integer of fewer bits.
func Narrow(n int64, bits int) int64 { return n << (64 - bits) >> (64 - bits) }

var floating = regexp.MustCompile(`^[+-]?(NaN|Infinity|((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|0[xX]([[:xdigit:]]+\.?[[:xdigit:]]*|\.[[:xdigit:]]+)[pP][+-]?\d+)[fFdD]?)$`)

// ParseFloat is Float.parseFloat for 32 bits, and Double.parseDouble for 64.
func ParseFloat(text string, bits int) (f float64, ok bool) {
	text = Trim(text)
	if !floating.MatchString(text) {
		return 0, false
	}
	if strings.HasSuffix(text, "NaN") {
		return math.NaN(), true
	}
	f, _ = strconv.ParseFloat(strings.TrimRight(text, "fFdD"), bits) // out of range it gives an infinity, as Java does
	return f, true
}

// Trim is String.trim.
func Trim(text string) string { return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' }) }
