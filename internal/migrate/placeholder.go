package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tailrace/internal/setting"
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

// providers are the config providers that Tailrace resolves, by their classes.
var providers = map[string]string{
	"org.apache.kafka.common.config.provider.FileConfigProvider":      "file",
	"org.apache.kafka.common.config.provider.DirectoryConfigProvider": "directory",
	"org.apache.kafka.common.config.provider.EnvVarConfigProvider":    "env",
	"io.strimzi.kafka.EnvVarConfigProvider":                           "env",
}

// templateVariable is what a script fills in before Connect gets the file. Transforms have variables of their own.
var templateVariable = regexp.MustCompile(`\$\{([A-Z][A-Z0-9_]*)\}`)

// withOurProviders returns the options with each provider under the name that Tailrace knows it by.
// A worker gives its providers any names.
func withOurProviders(options, worker Options) Options {
	renamed := Options{}
	for option, value := range options {
		if !strings.HasPrefix(option, "transforms.") {
			value = templateVariable.ReplaceAllString(value, "$${env:$1}")
		}
		renamed[option] = placeholder.ReplaceAllStringFunc(value, func(found string) string {
			name, rest, _ := strings.Cut(found[len("${"):], ":")
			class := "config.providers." + name + ".class"
			return "${" + cmp.Or(providers[options[class]], providers[worker[class]], strimziProviders[name], name) + ":" + rest
		})
	}
	return renamed
}

var strimziProviders = map[string]string{"strimzifile": "file", "strimzidir": "directory", "strimzienv": "env"}

// foreignPlaceholder returns the first placeholder in a text that Tailrace does not resolve.
func foreignPlaceholder(text string) string {
	for _, found := range placeholder.FindAllString(text, -1) {
		if name, _, _ := strings.Cut(found[len("${"):], ":"); !slices.Contains(slices.Collect(maps.Values(providers)), name) {
			return found
		}
	}
	return ""
}

// checkPlaceholders says what each printed placeholder needs.
func (t *translation) checkPlaceholders() {
	for _, v := range t.Variables {
		if found := foreignPlaceholder(v.Value); found != "" {
			t.check(v.option, "Tailrace resolves only ${file:…}, ${directory:…} and ${env:…}: replace %s in %s%s", found, setting.Prefix, v.Name)
		} else if found := placeholder.FindString(v.Value); found != "" {
			t.check(v.option, "%s is resolved when Tailrace starts, so give it the worker's file or variable", found)
		}
	}
}
