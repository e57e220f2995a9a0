// Package canonical turns the JSON that Tailrace writes back into BSON. It reads
// that spelling alone, which is compact and has each wrapper's fields in one
// order, and so needs a single pass and no allocation. Other text is an error.
package canonical

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/format/rawbson"
)

// ErrLostTypes is the answer to a number or a date as only relaxed or plain JSON has it.
var ErrLostTypes = errors.New("it is JSON that has lost its BSON types")

// maxDepth bounds the stack. MongoDB stores no more than 200 levels.
const maxDepth = 1000

// AppendDocument appends the document that canonical Extended JSON spells.
func AppendDocument(dst, text []byte) ([]byte, error) {
	p := parser{rest: text}
	return p.whole(dst, len(text))
}

// AppendKey appends a document that MongoDB holds equal to the one that a record's key spells.
func AppendKey(dst, text []byte) ([]byte, error) {
	p := parser{rest: text, relaxed: true}
	return p.whole(dst, len(text))
}

// After its first error a parser has no text left, so every loop ends.
type parser struct {
	rest    []byte
	relaxed bool
	depth   int
	err     error
	left    int // bytes of text that were unread at the error
}

var errSyntax = errors.New("it is not Tailrace's canonical JSON")

func (p *parser) whole(dst []byte, size int) ([]byte, error) {
	out := p.document(dst)
	if len(p.rest) > 0 {
		p.fail(errSyntax)
	}
	if p.err != nil {
		return dst, fmt.Errorf("%w (at byte %d)", p.err, size-p.left)
	}
	return out, nil
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
		p.left = len(p.rest)
		p.rest = nil
	}
}

func (p *parser) check(err error) {
	if err != nil {
		p.fail(errSyntax)
	}
}

func (p *parser) accept(text string) bool {
	if len(p.rest) < len(text) || string(p.rest[:len(text)]) != text {
		return false
	}
	p.rest = p.rest[len(text):]
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail(errSyntax)
	}
}

func (p *parser) document(dst []byte) []byte { return p.container(dst, "{", "}") }

func (p *parser) container(dst []byte, opening, closing string) []byte {
	if p.depth++; p.depth > maxDepth {
		p.fail(errSyntax)
	}
	p.expect(opening)
	start, dst := bsoncore.AppendDocumentStart(dst)
	for i := int64(0); p.err == nil && !p.accept(closing); i++ {
		if i > 0 {
			p.expect(",")
		}
		header := len(dst)
		dst = append(dst, 0)
		if opening == "[" {
			dst = append(strconv.AppendInt(dst, i, 10), 0)
		} else {
			dst = p.name(dst)
			p.expect(":")
		}
		var kind bsoncore.Type
		dst, kind = p.value(dst)
		dst[header] = byte(kind)
	}
	p.depth--
	return rawbson.End(dst, start)
}

func (p *parser) value(dst []byte) ([]byte, bsoncore.Type) {
	if len(p.rest) == 0 {
		p.fail(errSyntax)
		return dst, 0
	}
	switch first := p.rest[0]; {
	case first == '"':
		return p.text(dst), bsoncore.TypeString
	case first == '{':
		if bytes.HasPrefix(p.rest, []byte(`{"$`)) {
			if dst, kind := p.wrapper(dst); kind != 0 {
				p.expect("}")
				return dst, kind
			}
		}
		return p.document(dst), bsoncore.TypeEmbeddedDocument
	case first == '[':
		return p.container(dst, "[", "]"), bsoncore.TypeArray
	case first == '-' || first >= '0' && first <= '9':
		return p.number(dst)
	case p.accept("true"):
		return append(dst, 1), bsoncore.TypeBoolean
	case p.accept("false"):
		return append(dst, 0), bsoncore.TypeBoolean
	}
	p.expect("null")
	return dst, bsoncore.TypeNull
}

func (p *parser) number(dst []byte) ([]byte, bsoncore.Type) {
	if !p.relaxed {
		p.fail(ErrLostTypes)
	}
	digits := string(p.bare())
	if whole, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return bsoncore.AppendInt64(dst, whole), bsoncore.TypeInt64
	}
	double, err := strconv.ParseFloat(digits, 64)
	p.check(err)
	return bsoncore.AppendDouble(dst, double), bsoncore.TypeDouble
}

// bare returns the text of a number that has no quotes.
func (p *parser) bare() (digits []byte) {
	end := max(0, bytes.IndexAny(p.rest, ",]}"))
	digits, p.rest = p.rest[:end], p.rest[end:]
	return digits
}
