package typed

import (
	"bytes"
	"math/big"
	"math/bits"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/extjson"
	"tailrace/internal/format/schema"
)

// mostDigits is the precision that fits in 128 bits with a sign.
const mostDigits = 38

// unscaled is a decimal's digits as an integer.
type unscaled struct {
	high, low uint64
	negative  bool
}

var powersOfTen = func() (powers [mostDigits + 1]unscaled) {
	powers[0].low = 1
	for i := range mostDigits {
		powers[i+1] = powers[i].times(10)
	}
	return powers
}()

// times must not overflow.
func (u unscaled) times(factor uint64) unscaled {
	carry, low := bits.Mul64(u.low, factor)
	return unscaled{u.high*factor + carry, low, u.negative}
}

// hasAtMost reports whether the number has no more than some digits.
func (u unscaled) hasAtMost(digits int) bool {
	if digits < 0 {
		return false
	}
	limit := powersOfTen[min(digits, mostDigits)]
	return u.high < limit.high || u.high == limit.high && u.low < limit.low
}

// scaled returns an integer or a Decimal128 times 10^scale, if that is whole and within the precision.
func scaled(t *schema.Type, value bsoncore.Value) (u unscaled, ok bool) {
	var exponent int
	switch value.Type {
	case bsoncore.TypeDecimal128:
		u.high, u.low, exponent, u.negative, ok = extjson.SplitDecimal(value.Data)
	case bsoncore.TypeInt32, bsoncore.TypeInt64:
		n := value.AsInt64()
		u, ok = unscaled{low: uint64(n), negative: n < 0}, true
		if u.negative {
			u.low = -u.low
		}
	default:
	}
	if !ok || u.high|u.low == 0 {
		return unscaled{}, ok
	}
	shift := exponent + t.Scale
	for ; shift < 0; shift++ {
		var rest uint64
		u.low, rest = bits.Div64(u.high%10, u.low, 10)
		u.high /= 10
		if rest != 0 {
			return u, false
		}
	}
	if !u.hasAtMost(min(t.Precision, mostDigits) - shift) {
		return u, false
	}
	const inWord = 19
	for ; shift > 0; shift -= inWord {
		u = u.times(powersOfTen[min(shift, inWord)].low)
	}
	return u, true
}

// appendTwosComplement writes at least size bytes, most significant first.
func (u unscaled) appendTwosComplement(dst []byte, size int) []byte {
	length := bits.Len64(u.low)
	if u.high != 0 {
		length = 64 + bits.Len64(u.high)
	}
	if u.negative {
		var borrow uint64
		u.low, borrow = bits.Sub64(0, u.low, 0)
		u.high, _ = bits.Sub64(0, u.high, borrow)
	}
	for i := max(size, length/8+1) - 1; i >= 0; i-- {
		if i < 8 {
			dst = append(dst, byte(u.low>>(8*i)))
		} else { // the signed shift repeats the sign
			dst = append(dst, byte(int64(u.high)>>(8*(i-8))))
		}
	}
	return dst
}

// bigUnscaled is the slow way, for any precision and for a double's shortest digits.
func bigUnscaled(t *schema.Type, value bsoncore.Value) ([]byte, bool) {
	if !value.IsNumber() {
		return nil, false
	}
	text, _, _ := extjson.Plain.AppendValue(nil, value)
	number, ok := new(big.Rat).SetString(string(bytes.Trim(text, `"`)))
	if !ok || !number.Mul(number, new(big.Rat).SetInt(bigPowerOfTen(t.Scale))).IsInt() {
		return nil, false
	}
	whole := number.Num()
	if whole.CmpAbs(bigPowerOfTen(t.Precision)) >= 0 {
		return nil, false
	}
	size := max(t.Size, whole.BitLen()/8+1)
	if whole.Sign() < 0 {
		whole.Add(whole, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return whole.FillBytes(make([]byte, size)), true
}

func bigPowerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}
