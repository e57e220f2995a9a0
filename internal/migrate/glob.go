package migrate

import (
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// A glob is one way for a regular expression to match: literal characters, *
// for any run of them, and these marks.
const (
	anyOne     = "\x01"
	undotted   = "\x02" // a run without dots
	unknowable = "\x03" // some runs and not others
	atStart    = "\x04"
	atEnd      = "\x05"

	marks     = anyOne + undotted + unknowable + atStart + atEnd
	mostGlobs = 1024
)

var errTooMany = errors.New("has more than 1,024 alternatives")

// globsOf returns the globs of the whole texts in which an expression finds a match.
func globsOf(expression string) ([]string, error) {
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, err
	}
	globs, err := expand(parsed)
	for i, glob := range globs {
		if !strings.HasPrefix(glob, atStart) {
			glob = "*" + glob
		}
		if !strings.HasSuffix(glob, atEnd) {
			glob += "*"
		}
		glob = strings.TrimRight(strings.TrimLeft(glob, atStart), atEnd)
		globs[i] = strings.NewReplacer(atStart, unknowable, atEnd, unknowable).Replace(glob)
	}
	return globs, err
}

func expand(r *syntax.Regexp) (globs []string, err error) {
	switch r.Op {
	case syntax.OpEmptyMatch:
		return []string{""}, nil
	case syntax.OpBeginText, syntax.OpBeginLine:
		return []string{atStart}, nil
	case syntax.OpEndText, syntax.OpEndLine:
		return []string{atEnd}, nil
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []string{anyOne}, nil
	case syntax.OpLiteral:
		return expandLiteral(r)
	case syntax.OpCharClass:
		return expandClass(r.Rune), nil
	case syntax.OpCapture:
		return expand(r.Sub[0])
	case syntax.OpQuest:
		globs, err = expand(r.Sub[0])
		return append(globs, ""), err
	case syntax.OpStar, syntax.OpPlus:
		return []string{expandRun(r)}, nil
	case syntax.OpConcat, syntax.OpAlternate:
		if r.Op == syntax.OpConcat {
			globs = []string{""}
		}
		for _, sub := range r.Sub {
			next, err := expand(sub)
			if err != nil {
				return nil, err
			}
			if r.Op == syntax.OpConcat {
				globs = product(globs, next)
			} else {
				globs = append(globs, next...)
			}
			if len(globs) > mostGlobs {
				return nil, errTooMany
			}
		}
		return globs, nil
	}
	return []string{unknowable}, nil
}

// product stops just past mostGlobs.
func product(heads, tails []string) (all []string) {
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, head+tail)
			if len(all) > mostGlobs {
				return all
			}
		}
	}
	return all
}

func expandLiteral(r *syntax.Regexp) ([]string, error) {
	globs := []string{""}
	for _, character := range r.Rune {
		spellings := []string{literal(character)}
		for other := unicode.SimpleFold(character); r.Flags&syntax.FoldCase != 0 && other != character; other = unicode.SimpleFold(other) {
			spellings = append(spellings, literal(other))
		}
		globs = product(globs, spellings)
		if len(globs) > mostGlobs {
			return nil, errTooMany
		}
	}
	return globs, nil
}

func literal(character rune) string {
	if character == '*' || character < ' ' {
		return unknowable
	}
	return string(character)
}

func expandClass(ranges []rune) (globs []string) {
	const mostCharacters = 26
	for bounds := range slices.Chunk(ranges, 2) {
		for character := bounds[0]; character <= bounds[1]; character++ {
			globs = append(globs, literal(character))
			if len(globs) > mostCharacters {
				return []string{unknowable}
			}
		}
	}
	return globs
}

func expandRun(r *syntax.Regexp) string {
	switch sub := r.Sub[0]; {
	case sub.Op == syntax.OpCharClass && slices.Equal(sub.Rune, []rune{0, '.' - 1, '.' + 1, unicode.MaxRune}):
		return undotted
	case sub.Op != syntax.OpAnyChar && sub.Op != syntax.OpAnyCharNotNL:
		return unknowable
	case r.Op == syntax.OpPlus:
		return anyOne + "*"
	}
	return "*"
}
