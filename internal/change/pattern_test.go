package change

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"
)

var (
	globs = rapid.StringMatching(`[ab.*]{1,5}`)
	names = rapid.StringMatching(`[ab.]{1,6}`)
)

func TestGlobAgreesWithTheRegexThatTheServerGets(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, name := globs.Draw(t, "pattern"), names.Draw(t, "name")
		if got, want := Glob(pattern, name), regexp.MustCompile(Regex(pattern)).MatchString(name); got != want {
			t.Fatalf("glob says %v", got)
		}
	})
}

func TestOverlapAndCoverNeverMissAName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := globs.Draw(t, "a"), globs.Draw(t, "b")
		name := rapid.StringMatching(Regex(a)).Filter(func(s string) bool { return Glob(a, s) }).Draw(t, "name")
		if Glob(b, name) && !(Pattern{"db", a}).Overlaps(Pattern{"db", b}) {
			t.Fatal("both match the name, yet they do not overlap")
		}
		if Glob(b, a) && !Glob(b, name) {
			t.Fatal("b covers a, yet misses one of its names")
		}
	})
}

func TestInternalNamespacesAreNeverSelected(t *testing.T) {
	everything := Selector{Include: Patterns{{"*", "*"}}}
	for text, want := range map[string]bool{
		"shop.orders": true, "shop.tmp": true, "shop.tmp.uploads": true, "shop.systems": true,
		"admin.x": false, "config.x": false, "local.x": false, "_tailrace.x": false, "shop.system.views": false,
		"shop.tmp.agg_out.5f1e": false, "shop.tmpAb3xZ.renameCollection": false, "shop.tmpAb3xZ.convertToCapped.orders": false,
	} {
		if name, _ := ParseNamespace(text); everything.Match(name) != want {
			t.Errorf("%s: selected is %v", text, !want)
		}
	}
}

func FuzzPatterns(f *testing.F) {
	f.Add(" shop.orders , logs.*,\n")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second Patterns
		if first.UnmarshalText([]byte(text)) != nil {
			return
		}
		if err := second.UnmarshalText([]byte(first.String())); err != nil {
			t.Fatalf("%q does not read back: %v", first, err)
		}
		for _, pattern := range first {
			if !second.Covers(pattern) {
				t.Fatalf("%q reads back as %q", first, second)
			}
		}
	})
}
