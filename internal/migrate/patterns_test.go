package migrate

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tailrace/internal/change"
)

func TestExpressionBecomesItsPatternsOrIsRefused(t *testing.T) {
	for expression, want := range map[string]string{
		`shop.orders`: "shop.orders", `shop[.]a[12]`: "shop.a1,shop.a2", `^shop\.users?$`: "shop.users,shop.user", `shop\..+`: "shop.*", `shop.*`: "shop*.*",
		`shop..*`: "shop*.*", `.+\..+`: "*.*", `[^.]+\.users`: "*.users", `.*\.users`: "*.*.users,*.users", `\Qa.b\E`: "a.b", `orders`: "",
	} {
		if got, err := wholeName.matching(whole(expression), everything); err != nil || got.String() != want {
			t.Errorf("%s gives %s, %v, not %s", expression, got, err, want)
		}
	}
	if _, err := wholeName.matching(strings.Repeat("[a-z]", 50), everything); !errors.Is(err, errTooMany) {
		t.Error(err)
	}
}

// Every short name over a small alphabet is tried against both.
func TestPatternsAgreeWithTheirExpression(t *testing.T) {
	words := []string{""}
	for i := 0; len(words[i]) < 4; i++ {
		words = append(words, words[i]+"a", words[i]+"b", words[i]+".")
	}
	var names []change.Namespace
	for _, database := range []string{"a", "b", "aa", "ab", "ba", "aba"} {
		for _, collection := range words[1:] {
			names = append(names, change.Namespace{Database: database, Collection: collection})
		}
	}
	pieces := rapid.SampledFrom([]string{"a", "a", "b", `\.`, `\.`, ".", ".*", ".*", ".+", "[ab]", "(a|b.)", "a?", "a+", "[^.]+", "[^.]*", "|", "^", "$"})
	rapid.Check(t, func(t *rapid.T) {
		var scope change.Patterns
		_ = scope.UnmarshalText([]byte(rapid.SampledFrom([]string{"*.*", "a.*", "a*.*", "*.b", "ab.a*,b.b"}).Draw(t, "scope")))
		expression := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "pieces"), "")
		if rapid.Bool().Draw(t, "whole") {
			expression = whole(expression)
		}
		of := rapid.SampledFrom([]part{wholeName, wholeName, databaseName, collectionName}).Draw(t, "part")
		patterns, err := of.matching(expression, scope)
		if err != nil {
			t.Skip("refused")
		}
		compiled := regexp.MustCompile(expression)
		for _, name := range names {
			if want := scope.Match(name) && compiled.MatchString(of.of(name)); patterns.Match(name) != want {
				t.Fatalf("%s gives %s, which is wrong for %s", expression, patterns, name)
			}
		}
	})
}
