package config

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

var (
	// reference is ${…}, or $${…} for that text itself.
	reference = regexp.MustCompile(`\$+\{[^{}\r\n'"#\\]*\}`)
	// variableReference is ${NAME} or ${NAME:-default}.
	variableReference = regexp.MustCompile(`^\$\{(\w+)(?::-(.*))?\}$`)
	// marker holds the number of a reference between two code points that Unicode keeps for a program's internal use.
	marker = regexp.MustCompile("\uFDD0(\\d+)\uFDD1")
)

// references fills in each ${NAME} of a file. A marker stands in while the YAML is parsed, so
// that a reference can be inside [ ] and { }, and that its value is never parsed as YAML.
type references struct {
	environment map[string]string
	found       []string
}

func newReferences(environment []string) *references {
	r := &references{environment: map[string]string{}}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		r.environment[name] = value
	}
	return r
}

// isPlaceholder reports whether a reference is Kafka Connect's ${provider:key}, which is resolved later, as in a variable.
func isPlaceholder(written string) bool {
	return strings.HasPrefix(written, "${") && strings.Contains(written, ":") && !variableReference.MatchString(written)
}

// mark returns a file's text with a marker for each reference.
func (r *references) mark(text string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		r.found = append(r.found, found)
		return "\uFDD0" + strconv.Itoa(len(r.found)-1) + "\uFDD1"
	})
}

// text returns a scalar with its references filled in.
func (r *references) text(scalar *yaml.Node) (string, error) {
	return r.fill(scalar, func(value string) string { return value })
}

// json is text for a scalar that holds JSON, in which a value cannot end a string. A reference by itself is the whole JSON.
func (r *references) json(scalar *yaml.Node) (string, error) {
	if marker.FindString(scalar.Value) == strings.TrimSpace(scalar.Value) {
		return r.text(scalar)
	}
	return r.fill(scalar, func(value string) string {
		quoted := quote(value)
		return quoted[1 : len(quoted)-1]
	})
}

func (r *references) fill(scalar *yaml.Node, escape func(string) string) (text string, err error) {
	text = marker.ReplaceAllStringFunc(scalar.Value, func(found string) string {
		number, notOurs := strconv.Atoi(marker.FindStringSubmatch(found)[1])
		if notOurs != nil || number >= len(r.found) {
			return found
		}
		written := r.found[number]
		parts := variableReference.FindStringSubmatch(written)
		switch {
		case strings.HasPrefix(written, "$$"):
			return written[1:]
		case isPlaceholder(written):
			return written
		case parts == nil:
			err = cmp.Or(err, fault(scalar, "${…} takes the name of a variable; write $${…} for that text itself"))
			return ""
		}
		value, set := r.environment[parts[1]]
		if !set && !strings.Contains(written, ":-") {
			err = cmp.Or(err, fault(scalar, "the variable %s is not set; write $%s for that text itself", parts[1], written))
		}
		return escape(cmp.Or(value, parts[2]))
	})
	return text, err
}
