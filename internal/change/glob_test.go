package change

import (
	"testing"

	"pgregory.net/rapid"
)

func TestIntersectionExistsWhenANameMatchesBothAndLiesInsideBoth(t *testing.T) {
	patterns := rapid.StringMatching(`[ab*]{1,5}`)
	rapid.Check(t, func(t *rapid.T) {
		a, b, name := patterns.Draw(t, "a"), patterns.Draw(t, "b"), rapid.StringMatching(`[ab]{1,6}`).Draw(t, "name")
		both, found := IntersectGlobs(a, b)
		if found && (!Glob(a, both) || !Glob(b, both)) || !found && Glob(a, name) && Glob(b, name) {
			t.Fatalf("the intersection is %q, %t", both, found)
		}
	})
}
