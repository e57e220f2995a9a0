package canonical

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// text appends a string with its length and terminator.
func (p *parser) text(dst []byte) []byte {
	start, dst := bsoncore.ReserveLength(dst)
	dst = append(p.unquote(dst), 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start-4)
}

// name appends a string that ends at its first NUL.
func (p *parser) name(dst []byte) []byte {
	start := len(dst)
	dst = p.unquote(dst)
	if bytes.IndexByte(dst[start:], 0) >= 0 {
		p.fail(errSyntax)
	}
	return append(dst, 0)
}

// token returns the inside of a string that has no escapes.
func (p *parser) token() []byte {
	p.expect(`"`)
	token, rest, closed := bytes.Cut(p.rest, []byte{'"'})
	if !closed {
		p.fail(errSyntax)
	}
	p.rest = rest
	return token
}

func (p *parser) unquote(dst []byte) []byte {
	p.expect(`"`)
	// The search for the quote is not repeated for each escape, which would take quadratic time.
	for end := -1; p.err == nil; {
		if end < 0 {
			end = bytes.IndexByte(p.rest, '"')
			if end < 0 {
				break
			}
		}
		slash := bytes.IndexByte(p.rest[:end], '\\')
		if slash < 0 {
			dst, p.rest = append(dst, p.rest[:end]...), p.rest[end+1:]
			return dst
		}
		before := len(p.rest)
		dst, p.rest = append(dst, p.rest[:slash]...), p.rest[slash:]
		dst = p.escape(dst)
		end -= before - len(p.rest)
	}
	p.fail(errSyntax)
	return dst
}

// escape relies on a quote somewhere after the backslash.
func (p *parser) escape(dst []byte) []byte {
	if i := strings.IndexByte(`"\/bfnrt`, p.rest[1]); i >= 0 {
		p.rest = p.rest[2:]
		return append(dst, "\"\\/\b\f\n\r\t"[i])
	}
	unit := p.codeUnit()
	switch {
	case unit>>8 == 0xdc && p.relaxed: // how a key spells a byte that is not UTF-8
		return append(dst, byte(unit))
	case utf16.IsSurrogate(unit):
		unit = utf16.DecodeRune(unit, p.codeUnit())
		if unit == utf8.RuneError {
			p.fail(errSyntax)
		}
	}
	return utf8.AppendRune(dst, unit)
}

func (p *parser) codeUnit() rune {
	if p.expect(`\u`); len(p.rest) < 4 {
		p.fail(errSyntax)
		return 0
	}
	unit, err := strconv.ParseUint(string(p.rest[:4]), 16, 16)
	p.rest = p.rest[4:]
	p.check(err)
	return rune(unit)
}
