package extjson

import (
	"encoding/binary"
	"math/bits"
	"sync"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// Escaping is a rule for the inside of a JSON string.
type Escaping uint8

const (
	// Minimal escapes what JSON demands, and replaces invalid UTF-8 with U+FFFD.
	Minimal Escaping = iota
	// Lossless writes a byte that is not UTF-8 as the lone surrogate \udcXX,
	// which no valid text can produce.
	Lossless
	// Jackson is Kafka Connect's JsonConverter, which writes upper-case hex and
	// escapes everything beyond the Basic Multilingual Plane.
	Jackson
	// These are MongoDB's Java driver. It escapes by Unicode category, and each
	// release of Java knows more characters.
	driverOnJava17
	driverOnJava21
	driverOnJava25
)

// AppendQuoted appends text as a JSON string.
func (e Escaping) AppendQuoted(dst, text []byte) []byte {
	dst, _ = e.Append(append(dst, '"'), text)
	return append(dst, '"')
}

// Append appends text without quotes, and reports whether it was valid UTF-8.
func (e Escaping) Append(dst, text []byte) (out []byte, valid bool) {
	valid = true
	for {
		var n int
		dst, n = copyASCII(dst, text)
		if n == len(text) {
			return dst, valid
		}
		text = text[n:]
		if b := text[0]; b < del {
			dst = e.appendEscape(dst, b)
			text = text[1:]
			continue
		}
		n = unescapedLength(text)
		runValid := utf8.Valid(text[:n])
		if runValid && e <= Lossless {
			dst = append(dst, text[:n]...)
		} else {
			dst = e.appendRunes(dst, text[:n])
		}
		text = text[n:]
		valid = valid && runValid
	}
}

const (
	del   = 0x7f
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

// mustEscape sets the high bit of the first byte of word that is a control
// character, a quote or a backslash. Bits above that one mean nothing.
func mustEscape(word uint64) uint64 {
	// Flipping bit 1 turns the quote into 0x20 and keeps the controls below it.
	return (((word ^ 2*ones) - 0x21*ones) | ((word ^ '\\'*ones) - ones)) &^ word & highs
}

func isEscaped(b byte) bool { return b < ' ' || b == '"' || b == '\\' }

// copyASCII appends the start of text that every escaping leaves as it is, a
// word at a time, and returns its length.
func copyASCII(dst, text []byte) ([]byte, int) {
	n := 0
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		dst = binary.LittleEndian.AppendUint64(dst, word)
		if stop := mustEscape(word) | (word|(word+ones))&highs; stop != 0 {
			clean := bits.TrailingZeros64(stop) / 8
			return dst[:len(dst)-8+clean], n + clean
		}
	}
	for ; n < len(text) && text[n] < del && !isEscaped(text[n]); n++ {
		dst = append(dst, text[n])
	}
	return dst, n
}

// unescapedLength is the distance to the next byte that JSON itself forbids.
func unescapedLength(text []byte) int {
	n := 0
	for ; n+8 <= len(text); n += 8 {
		if stop := mustEscape(binary.LittleEndian.Uint64(text[n:])); stop != 0 {
			return n + bits.TrailingZeros64(stop)/8
		}
	}
	for n < len(text) && !isEscaped(text[n]) {
		n++
	}
	return n
}

var shortEscapes = [del]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func (e Escaping) appendEscape(dst []byte, b byte) []byte {
	if short := shortEscapes[b]; short != 0 {
		return append(dst, '\\', short)
	}
	return e.appendUnit(dst, rune(b))
}

func (e Escaping) appendUnit(dst []byte, unit rune) []byte {
	digits := hexDigits(e == Jackson)
	return append(dst, '\\', 'u', digits[unit>>12&15], digits[unit>>8&15], digits[unit>>4&15], digits[unit&15])
}

func (e Escaping) appendRunes(dst, text []byte) []byte {
	var printable *runeSet
	if e >= driverOnJava17 {
		printable = javaPrintable[e-driverOnJava17]()
	}
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1 && e == Lossless:
			dst = e.appendUnit(dst, 0xdc00|rune(text[0]))
		case r > 0xffff && e >= Jackson:
			high, low := utf16.EncodeRune(r)
			dst = e.appendUnit(e.appendUnit(dst, high), low)
		case printable != nil && printable[r/64]>>(r%64)&1 == 0:
			dst = e.appendUnit(dst, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
		text = text[size:]
	}
	return dst
}

// runeSet has a bit for each rune of the Basic Multilingual Plane.
type runeSet [1 << 16 / 64]uint64

// javaPrintable is what Java 17, 21 and 25 leave unescaped. Each is held to its
// release's Unicode, so that a newer Go changes no key.
var javaPrintable = [...]func() *runeSet{printableIn("13.0.0"), printableIn("15.0.0"), printableIn("16.0.0")}

func printableIn(unicodeVersion string) func() *runeSet {
	return sync.OnceValue(func() *runeSet {
		var set runeSet
		known := rangetable.Assigned(unicodeVersion)
		for r := range rune(1 << 16) {
			if unicode.Is(known, r) && unicode.In(r, unicode.Lu, unicode.Ll, unicode.Lt, unicode.Lo, unicode.N, unicode.Zs, unicode.P, unicode.S) {
				set[r/64] |= 1 << (r % 64)
			}
		}
		return &set
	})
}
