package extjson

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

const (
	eightPlaces = 100_000_000
	zeros       = '0' * ones
)

// eightDigits spreads a number below 10^8 over a word, one digit a byte and the
// first in the lowest. Each step divides all the word's parts at once.
func eightDigits(n uint64) uint64 {
	fours := n/10_000 | n%10_000<<32
	hundreds := fours * 10486 >> 20 & 0x7f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8
}

func appendInteger(dst []byte, n int64) []byte {
	switch {
	case n < 0:
		return strconv.AppendInt(dst, n, 10)
	case n < 10:
		return append(dst, '0'+byte(n))
	case n >= eightPlaces:
		return binary.LittleEndian.AppendUint64(appendInteger(dst, n/eightPlaces), eightDigits(uint64(n%eightPlaces))|zeros)
	}
	digits := eightDigits(uint64(n))
	leading := bits.TrailingZeros64(digits) / 8
	return binary.LittleEndian.AppendUint64(dst, (digits|zeros)>>(8*leading))[:len(dst)+8-leading]
}

func appendPair(dst []byte, n uint) []byte { return append(dst, '0'+byte(n/10), '0'+byte(n%10)) }

// appendPositional writes zero, or a double from 1e-4 to below 1e15, as strconv's
// shortest 'f' format does, and with a point. It takes under half of strconv's time.
func appendPositional(dst []byte, f float64) []byte {
	// Most stored doubles are prices. A decimal of at most 15 digits that reads
	// back as f is its shortest spelling, so no search is needed.
	if cents := int64(f*100 + 0.5); cents < 1e15 && float64(cents)/100 == f {
		dst = appendPair(append(appendInteger(dst, cents/100), '.'), uint(cents%100))
		if cents%10 == 0 {
			dst = dst[:len(dst)-1]
		}
		return dst
	}
	number, places := shortestDecimal(f)
	middle, last := eightDigits(number/eightPlaces%eightPlaces), eightDigits(number%eightPlaces)
	var text [24]byte
	binary.LittleEndian.PutUint64(text[0:], number/eightPlaces/eightPlaces<<56|zeros)
	binary.LittleEndian.PutUint64(text[8:], middle|zeros)
	binary.LittleEndian.PutUint64(text[16:], last|zeros)
	trailing := bits.LeadingZeros64(last) / 8
	if last == 0 {
		trailing += bits.LeadingZeros64(middle) / 8
	}
	point := len(text) - places
	end := max(len(text)-trailing, point+1)
	return append(append(appendInteger(dst, int64(f)), '.'), text[point:end]...)
}

var powersOfFive = func() (powers [21]uint64) {
	for i, power := 0, uint64(1); i < len(powers); i, power = i+1, 5*power {
		powers[i] = power
	}
	return powers
}()

// shortestDecimal returns the number which, with so many of its digits after the
// point, is the shortest decimal that reads back as f, and of those the nearest.
//
// With these places, neighbouring doubles are between 1 and 10 apart. What reads
// back as f thus holds an integer, and at most one multiple of 10. In the range
// of appendPositional all products fit 128 bits, so nothing is approximated. The
// gap below a power of two is narrower, but there f itself is the answer.
func shortestDecimal(f float64) (number uint64, places int) {
	const log10Of2 = 78913 // over 2^18
	binaryPlaces := 1075 - int(math.Float64bits(f)>>52)
	halves := (math.Float64bits(f)&(1<<52-1) | 1<<52) << 1 // f in halves of its last bit
	places = binaryPlaces*log10Of2>>18 + 1
	shift := uint(binaryPlaces+1-places) & 63
	scaled := func(halves uint64) (whole, fraction uint64) {
		high, low := bits.Mul64(halves, powersOfFive[places])
		return high<<(-shift&63) | low>>shift, low << (-shift & 63)
	}
	below, _ := scaled(halves - 1)
	highest, _ := scaled(halves + 1)
	number, fraction := scaled(halves)
	if fraction|number&1 > 1<<63 { // a tie goes to the even digit
		number++
	}
	if round := highest / 10 * 10; round > below {
		number = round
	}
	return number, places
}
