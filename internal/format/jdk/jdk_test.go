package jdk

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestExpressionThatJavaReadsOtherwiseIsRefused(t *testing.T) {
	for _, expression := range []string{`(?!a).*`, `(?<=a)b`, `(a)\1`, `a*+`, `(?>a)`, `[a[b]]`, `[a-z&&[^b]]`, `[[:alpha:]]`, `\p{Punct}`, `(?U)a+`, `(?P<a>.)`, `(?<a_b>.)`, `a{,2}`, `(a*)*`, `(a|)+`, `(`, `a\`} {
		if _, err := Compile(expression); err == nil {
			t.Errorf("%s is accepted", expression)
		}
	}
}

func TestReplacementIsJavas(t *testing.T) {
	for _, c := range [][4]string{
		{`(\w+)\.(?<last>.*)`, "${last}_$1x", "a.b", "b_ax"}, {`(a)`, `$11\$1\\`, "a", `a1$1\`}, {`(x)?a|ab`, "[$1]", "ab", "[]b"},
		{`.*?`, "p-", "ab", "p-ab"}, {`[]{]+\Q[.`, "$0$0", "][.", "][.][."},
	} {
		pattern, err := Compile(c[0])
		if err != nil {
			t.Fatal(err)
		}
		if replace, err := pattern.Replacer(c[1]); err != nil || !pattern.Matches(c[2]) || replace(c[2]) != c[3] {
			t.Errorf("%q: %v", c, err)
		}
	}
	pattern, _ := Compile("(a)")
	for _, replacement := range []string{"$", "$2", "${b}", "$x", `a\`} {
		if _, err := pattern.Replacer(replacement); err == nil {
			t.Errorf("%s is accepted", replacement)
		}
	}
}

func TestCalendarIsJulianBefore1582(t *testing.T) {
	format := MustDateFormat("G yyyy-MM-dd")
	for millis, want := range map[int64]string{-12_219_292_800_000: "AD 1582-10-15", -12_219_292_800_001: "AD 1582-10-04", -62_135_596_800_000: "AD 0001-01-03", -62_135_769_600_001: "BC 0001-12-31"} {
		if got := string(format.Append(nil, millis)); got != want {
			t.Errorf("%d gives %s, want %s", millis, got, want)
		}
	}
}

func TestTimeIsReadAsItIsWritten(t *testing.T) {
	for _, pattern := range []string{"yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "yyyyMMddHHmmssSSS", "EEEE, d MMM yyyy h:m:s:S a z"} {
		format := MustDateFormat(pattern)
		rapid.Check(t, func(r *rapid.T) {
			millis := rapid.Int64Range(-62_135_596_800_000, 253_402_300_799_999).Draw(r, "millis")
			text := string(format.Append(nil, millis))
			if got, ok := format.Parse(text, time.Now()); got != millis || !ok {
				r.Fatalf("%s gives %d, %t", text, got, ok)
			}
		})
	}
}

func TestDoubleIsCastAsInJava(t *testing.T) {
	for _, c := range []struct {
		f    float64
		bits int
		want int64
	}{{math.NaN(), 32, 0}, {1e300, 64, math.MaxInt64}, {-3e9, 32, math.MinInt32}, {3e9, 8, -1}, {70000.7, 16, 4464}, {-0.9, 64, 0}} {
		if got := Truncate(c.f, c.bits); got != c.want {
			t.Errorf("%v gives %d", c, got)
		}
	}
}

func FuzzPatterns(f *testing.F) {
	f.Add(`(?<a>[^.]+)\.(.*)`, "${a}$2", "a.b")
	f.Add("yyMMdd'T'h a Z", "", "2311-4T1 pm GMT+1:30")
	f.Fuzz(func(t *testing.T, expression, replacement, text string) {
		if format, err := NewDateFormat(expression); err == nil && format.CanParse() == nil {
			millis, _ := format.Parse(text, time.Now())
			format.Append(nil, millis)
		}
		pattern, err := Compile(expression)
		if err != nil {
			return
		}
		if replace, err := pattern.Replacer(replacement); err == nil {
			replace(text)
		}
		if same, err := pattern.Replacer("$0"); err != nil || same(text) != text {
			t.Errorf("$0 changes %q: %v", text, err)
		}
	})
}
