package extjson

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPositionalDoublesDifferFromTheLibrarys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Rounding gives short fractions and whole numbers too.
		scale := math.Pow10(rapid.IntRange(0, 16).Draw(t, "digits"))
		mantissa := math.Round(rapid.Float64Range(1, 9.4).Draw(t, "mantissa")*scale) / scale
		for exponent := -4; exponent < 15; exponent++ {
			f := mantissa * math.Pow10(exponent)
			want := strconv.FormatFloat(f, 'f', -1, 64)
			if !strings.Contains(want, ".") {
				want += ".0"
			}
			if got := string(appendPositional([]byte("["), f)); got != "["+want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	})
}
