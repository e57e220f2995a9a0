package canonical

import (
	"encoding/base64"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
)

// wrapper reads a value such as {"$oid":"…"} up to its last brace. It reads
// nothing, and returns the type 0, for a document that only looks like one.
func (p *parser) wrapper(dst []byte) ([]byte, bsoncore.Type) {
	switch {
	case p.accept(`{"$numberInt":`):
		return bsoncore.AppendInt32(dst, int32(p.integer(32))), bsoncore.TypeInt32
	case p.accept(`{"$numberDouble":`):
		return p.double(dst), bsoncore.TypeDouble
	case p.accept(`{"$numberLong":`):
		return bsoncore.AppendInt64(dst, p.integer(64)), bsoncore.TypeInt64
	case p.accept(`{"$oid":`):
		return p.hex(dst, 12), bsoncore.TypeObjectID
	case p.accept(`{"$date":`):
		return bsoncore.AppendDateTime(dst, p.date()), bsoncore.TypeDateTime
	case p.accept(`{"$timestamp":{"t":`):
		return p.timestamp(dst), bsoncore.TypeTimestamp
	case p.accept(`{"$binary":{"base64":`):
		return p.binary(dst), bsoncore.TypeBinary
	case p.accept(`{"$numberDecimal":`):
		decimal, err := bson.ParseDecimal128(string(p.token()))
		p.check(err)
		high, low := decimal.GetBytes()
		return bsoncore.AppendDecimal128(dst, high, low), bsoncore.TypeDecimal128
	}
	return p.rareWrapper(dst)
}

func (p *parser) rareWrapper(dst []byte) ([]byte, bsoncore.Type) {
	switch {
	case p.accept(`{"$regularExpression":{"pattern":`):
		dst = p.name(dst)
		p.expect(`,"options":`)
		dst = p.name(dst)
		p.expect("}")
		return dst, bsoncore.TypeRegex
	case p.accept(`{"$symbol":`):
		return p.text(dst), bsoncore.TypeSymbol
	case p.accept(`{"$code":`):
		code := p.text(nil)
		if !p.accept(`,"$scope":`) {
			return append(dst, code...), bsoncore.TypeJavaScript
		}
		start, dst := bsoncore.ReserveLength(dst)
		dst = p.document(append(dst, code...))
		return bsoncore.UpdateLength(dst, start, int32(len(dst))-start), bsoncore.TypeCodeWithScope
	case p.accept(`{"$dbPointer":{"$ref":`):
		dst = p.text(dst)
		p.expect(`,"$id":{"$oid":`)
		dst = p.hex(dst, 12)
		p.expect("}}")
		return dst, bsoncore.TypeDBPointer
	case p.accept(`{"$undefined":true`):
		return dst, bsoncore.TypeUndefined
	case p.accept(`{"$minKey":1`):
		return dst, bsoncore.TypeMinKey
	case p.accept(`{"$maxKey":1`):
		return dst, bsoncore.TypeMaxKey
	}
	return dst, 0
}

func (p *parser) integer(bits int) int64 {
	number, err := strconv.ParseInt(string(p.token()), 10, bits)
	p.check(err)
	return number
}

func (p *parser) double(dst []byte) []byte {
	number, err := strconv.ParseFloat(string(p.token()), 64)
	if p.check(err); math.IsNaN(number) {
		number = math.Float64frombits(extjson.UsualNaN)
	}
	return bsoncore.AppendDouble(dst, number)
}

func (p *parser) hex(dst []byte, size int) []byte {
	out, err := hex.AppendDecode(dst, p.token())
	if err != nil || len(out) != len(dst)+size {
		p.fail(errSyntax)
	}
	return out
}

func (p *parser) date() int64 {
	if p.accept(`{"$numberLong":`) {
		milliseconds := p.integer(64)
		p.expect("}")
		return milliseconds
	}
	if !p.relaxed {
		p.fail(ErrLostTypes)
	}
	moment, err := time.Parse(time.RFC3339, string(p.token()))
	p.check(err)
	return moment.UnixMilli()
}

func (p *parser) timestamp(dst []byte) []byte {
	var parts [2]uint64
	for i, after := range [...]string{`,"i":`, "}"} {
		var err error
		parts[i], err = strconv.ParseUint(string(p.bare()), 10, 32)
		p.check(err)
		p.expect(after)
	}
	return bsoncore.AppendTimestamp(dst, uint32(parts[0]), uint32(parts[1]))
}

func (p *parser) binary(dst []byte) []byte {
	encoded := p.token()
	p.expect(`,"subType":`)
	start, dst := bsoncore.ReserveLength(dst)
	dst = p.hex(dst, 1)
	p.expect("}")
	old := dst[len(dst)-1] == bson.TypeBinaryBinaryOld // it repeats its length
	if old {
		_, dst = bsoncore.ReserveLength(dst)
	}
	dst, err := base64.StdEncoding.AppendDecode(dst, encoded)
	if p.check(err); p.err != nil {
		return dst
	}
	size := int32(len(dst)) - start - 5
	if old {
		dst = bsoncore.UpdateLength(dst, start+5, size-4)
	}
	return bsoncore.UpdateLength(dst, start, size)
}
