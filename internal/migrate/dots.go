package migrate

import (
	"strings"

	"tailrace/internal/change"
)

// matchingAsMeant returns the watched collections that an expression matches once it is anchored.
// Where no patterns say exactly that, a lone dot is taken for a dot, as most who write shop.log_.* mean it.
func (t *translation) matchingAsMeant(option, expression string, of part, anchored func(string) string) change.Patterns {
	found, err := of.matching(anchored(expression), t.watch)
	if err == nil {
		return found
	}
	dotted := withLiteralDots(expression)
	found, _ = of.matching(anchored(dotted), t.watch)
	if len(found) == 0 {
		t.refuse(option, "%s %v", expression, err)
	}
	t.check(option, "%s is read as %s", expression, dotted)
	return found
}

// withLiteralDots escapes each dot that is not repeated.
func withLiteralDots(expression string) string {
	var out []byte
	for i := 0; i < len(expression); i++ {
		switch rest := expression[i+1:]; {
		case expression[i] == '\\' && rest != "":
			out = append(out, '\\')
			i++
		case expression[i] == '.' && strings.IndexAny(rest, "*+?{") != 0:
			out = append(out, '\\')
		}
		out = append(out, expression[i])
	}
	return string(out)
}
