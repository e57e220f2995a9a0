package migrate

import (
	"fmt"
	"regexp"
	"strconv"
)

// placeholder is a config provider's ${provider:path:key}. The outbox router's
// ${routedByValue} has no colon.
var placeholder = regexp.MustCompile(`\$\{[^}:]*:[^}]*\}`)

// placeholders stands a plain word in for each placeholder, which then passes
// through names, URIs and validation as its value would.
type placeholders []string

func standIn(index int) string { return fmt.Sprintf("zplaceholder%dz", index) }

func (p *placeholders) hide(text string) string {
	return placeholder.ReplaceAllStringFunc(text, func(found string) string {
		*p = append(*p, found)
		return standIn(len(*p) - 1)
	})
}

var anyStandIn = regexp.MustCompile(`zplaceholder\d+z`)

func (p placeholders) reveal(text string) string {
	return anyStandIn.ReplaceAllStringFunc(text, func(found string) string {
		if index, err := strconv.Atoi(found[len("zplaceholder") : len(found)-1]); err == nil && index < len(p) {
			return p[index]
		}
		return found
	})
}

func (p placeholders) hides(text string) bool { return p.reveal(text) != text }
