package change

import "strings"

// Glob reports whether a name matches a pattern in which * stands for any run
// of characters. Given a pattern for the name, it reports whether the first covers it.
func Glob(pattern, name string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		part, more, wild := strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
		rest = more
	}
	return false
}

// IntersectGlobs returns a pattern whose names match both a and b, if any name
// does. Where one covers the other, it is the narrower.
func IntersectGlobs(a, b string) (string, bool) {
	switch {
	case Glob(a, b):
		return b, true
	case Glob(b, a):
		return a, true
	case !strings.Contains(a, "*") || !strings.Contains(b, "*"):
		return "", false
	}
	// Each star can swallow the other's middle, so only the ends can disagree.
	aHead, aMiddle, aTail := cutAtStars(a)
	bHead, bMiddle, bTail := cutAtStars(b)
	head, tail := longer(aHead, bHead), longer(aTail, bTail)
	if !strings.HasPrefix(head, aHead) || !strings.HasPrefix(head, bHead) || !strings.HasSuffix(tail, aTail) || !strings.HasSuffix(tail, bTail) {
		return "", false
	}
	return head + aMiddle + bMiddle[1:] + tail, true
}

// cutAtStars cuts a pattern before its first star and after its last.
func cutAtStars(pattern string) (head, middle, tail string) {
	first, last := strings.Index(pattern, "*"), strings.LastIndex(pattern, "*")
	return pattern[:first], pattern[first : last+1], pattern[last+1:]
}

func longer(a, b string) string {
	if len(a) > len(b) {
		return a
	}
	return b
}
