// Package jdk reads and writes text as Java's own library does, since the
// options and the results of Kafka Connect's transforms are defined by it. What
// cannot be matched exactly is refused.
package jdk

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// Pattern is a java.util.regex.Pattern, for ASCII text such as the names of topics.
type Pattern struct{ anywhere, whole *regexp.Regexp }

// Compile refuses an expression that Go lacks the syntax for, or would read in another way.
func Compile(expression string) (*Pattern, error) {
	closed, err := checkSyntax(expression)
	if err != nil {
		return nil, fmt.Errorf("%q is not reproduced, because it has %w", expression, err)
	}
	tree, err := syntax.Parse(closed, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%q is malformed, or has a lookaround, a backreference or a possessive quantifier, which are not reproduced (%w)", expression, err)
	}
	if repeatsEmptyGroup(tree) {
		return nil, fmt.Errorf("%q is not reproduced, because it repeats a group that can be empty", expression)
	}
	p := &Pattern{}
	if p.anywhere, err = regexp.Compile(closed); err != nil {
		return nil, err
	}
	p.whole, err = regexp.Compile(`\A(?:` + closed + `)\z`)
	return p, err
}

var (
	counted      = regexp.MustCompile(`^\{(0|[1-9]\d*)(,(0|[1-9]\d*)?)?\}`)
	foreignGroup = regexp.MustCompile(`^\(\?(P|[a-zA-Z-]*U|<\w*_|<\d)`)
)

// checkSyntax finds what both libraries accept with different meanings, or Go alone.
// It returns the expression with any last \Q ended.
func checkSyntax(expression string) (string, error) {
	class := -1 // where the items of the open character class start
	for i := 0; i < len(expression); i++ {
		switch rest := expression[i:]; {
		case strings.HasPrefix(rest, `\Q`):
			length := strings.Index(rest, `\E`)
			if length < 0 {
				return expression + `\E`, nil
			}
			i += length + 1
		case rest[0] == '\\':
			if len(rest) > 1 && strings.ContainsRune("0123456789pPvC", rune(rest[1])) {
				return "", errors.New("the escape " + rest[:2])
			}
			i++
		case class >= 0 && (rest[0] == '[' || strings.HasPrefix(rest, "&&")):
			return "", errors.New("a character class inside another")
		case class >= 0:
			if rest[0] == ']' && i > class {
				class = -1
			}
		case strings.HasPrefix(rest, "[^"):
			class = i + 2
		case rest[0] == '[':
			class = i + 1
		case rest[0] == '{' && !counted.MatchString(rest):
			return "", errors.New("a brace that starts no count")
		case foreignGroup.MatchString(rest):
			return "", errors.New("a flag or a group's name that Java reads in another way")
		}
	}
	return expression, nil
}

// repeatsEmptyGroup finds the loops that Java, unlike Go, enters once more to match nothing.
func repeatsEmptyGroup(tree *syntax.Regexp) bool {
	loops := tree.Op == syntax.OpStar || tree.Op == syntax.OpPlus || tree.Op == syntax.OpRepeat && tree.Max != 1
	return loops && canBeEmpty(tree.Sub[0]) || slices.ContainsFunc(tree.Sub, repeatsEmptyGroup)
}

func canBeEmpty(tree *syntax.Regexp) bool {
	switch tree.Op {
	case syntax.OpLiteral, syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL, syntax.OpNoMatch:
		return false
	case syntax.OpAlternate, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(tree.Sub, canBeEmpty)
	case syntax.OpRepeat:
		return tree.Min == 0 || canBeEmpty(tree.Sub[0])
	case syntax.OpConcat:
		return !slices.ContainsFunc(tree.Sub, func(part *syntax.Regexp) bool { return !canBeEmpty(part) })
	default:
		return true
	}
}

// Matches reports whether the pattern matches all of text.
func (p *Pattern) Matches(text string) bool { return p.whole.MatchString(text) }

// Replacer returns Matcher.replaceFirst for a replacement, in which $1 and
// ${name} are groups and a backslash takes the next character as it is.
func (p *Pattern) Replacer(replacement string) (func(string) string, error) {
	var template []byte
	for rest := replacement; rest != ""; {
		if rest[0] == '$' {
			group, after := p.group(rest[1:])
			if group < 0 {
				return nil, fmt.Errorf("%q has a $ that names no group of the expression", replacement)
			}
			template = fmt.Appendf(template, "${%d}", group)
			rest = after
			continue
		}
		rest = strings.TrimPrefix(rest, `\`)
		if rest == "" {
			return nil, fmt.Errorf("%q ends in a backslash", replacement)
		}
		template = append(template, strings.ReplaceAll(rest[:1], "$", "$$")...)
		rest = rest[1:]
	}
	return func(text string) string {
		at := p.anywhere.FindStringSubmatchIndex(text)
		if at == nil {
			return text
		}
		return text[:at[0]] + string(p.anywhere.ExpandString(nil, string(template), text, at)) + text[at[1]:]
	}, nil
}

// group reads what follows a $: a name in braces, or as many digits as still give a group. It returns -1 for none.
func (p *Pattern) group(text string) (group int, rest string) {
	if name, rest, closed := strings.Cut(text, "}"); closed && strings.HasPrefix(name, "{") {
		return p.anywhere.SubexpIndex(name[1:]), rest
	}
	group = -1
	for ; text != "" && isDigit(text[0]); text = text[1:] {
		longer := max(group, 0)*10 + int(text[0]-'0')
		if longer > p.anywhere.NumSubexp() {
			break
		}
		group = longer
	}
	return group, text
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }
