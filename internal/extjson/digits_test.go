package extjson

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func checkPositional(t *testing.T, f float64) {
	if !(f >= 1e-4 && f < 1e15) {
		return
	}
	want := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(want, ".") {
		want += ".0"
	}
	if got := string(appendPositional(nil, f)); got != want {
		t.Fatalf("%b is written %s, want %s", f, got, want)
	}
}

func TestDoubleAgreesWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	withNeighbours := func(f float64) {
		for _, f := range []float64{math.Nextafter(f, 0), f, math.Nextafter(f, math.Inf(1))} {
			checkPositional(t, f)
		}
	}
	for exponent := -14; exponent <= 50; exponent++ {
		withNeighbours(math.Ldexp(1, exponent))
		for range 2000 { // few bits make ties
			withNeighbours(math.Ldexp(math.Float64frombits(1023<<52|random.Uint64()>>12&(math.MaxUint64<<random.IntN(52))), exponent))
		}
	}
	for places := range 20 {
		for digits := range 17 {
			for range 200 {
				withNeighbours(float64(1+random.Int64N(int64(math.Pow10(digits)))) / math.Pow10(places))
			}
		}
	}
}

func TestIntegerAgreesWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []int64{math.MinInt64, math.MaxInt64}
	for i := range int64(100_000) {
		numbers = append(numbers, i, i*10_001, int64(math.Pow10(int(i%19)))-i%2, int64(random.Uint64())>>random.IntN(64))
	}
	for _, n := range numbers {
		if got := string(appendInteger([]byte("x"), n)); got != "x"+strconv.FormatInt(n, 10) {
			t.Fatalf("%d is written %s", n, got[1:])
		}
	}
}

func FuzzDoubleAgainstStrconv(f *testing.F) {
	f.Add(uint64(1), uint8(0))
	f.Fuzz(func(t *testing.T, mantissa uint64, exponent uint8) {
		checkPositional(t, math.Ldexp(math.Float64frombits(1023<<52|mantissa>>12), int(exponent%65)-14))
	})
}

func BenchmarkDouble(b *testing.B) {
	random, numbers := rand.New(rand.NewPCG(1, 2)), make([]float64, 1<<16)
	for i := range numbers {
		numbers[i] = 0.001 + math.Abs(random.NormFloat64())
	}
	for name, write := range map[string]func([]byte, float64) []byte{
		"ours":    appendPositional,
		"strconv": func(dst []byte, f float64) []byte { return strconv.AppendFloat(dst, f, 'f', -1, 64) },
	} {
		b.Run(name, func(b *testing.B) {
			var text []byte
			for i := 0; b.Loop(); i++ {
				text = write(text[:0], numbers[i%len(numbers)])
			}
		})
	}
}
