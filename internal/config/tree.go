package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// lineError is a fault at a line of a file. None quotes a value, which could be a secret on the wrong line.
type lineError struct {
	line int
	text string
}

func (e *lineError) Error() string { return e.text }

func fault(at *yaml.Node, format string, arguments ...any) error {
	return &lineError{at.Line, fmt.Sprintf(format, arguments...)}
}

// parseYAML returns the one document of a text, or nil if it is empty. The tree has no alias and no merge key.
func parseYAML(text string) (root *yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, text)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, fault(document.Content[0], "a second document begins here: a file holds the settings of one connector")
		default:
			if root, err = new(expansion).expand(document.Content[0], 0); err != nil {
				return nil, err
			}
		}
	}
}

// needsQuotes matches a line on which a value starts like one of YAML's own constructs, as {name}.audit and *.users do.
var needsQuotes = regexp.MustCompile("(^\\s*-|:)\\s+(\\{\\w[\\w.]*\\}|[*@%`!&])|[\\[,]\\s*\\*")

func syntaxError(err error, text string) error {
	refusal, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return errors.New("not valid YAML")
	}
	// The library quotes the text that it cannot read.
	message := refusal.Message[:strings.IndexAny(refusal.Message+"`", "`")]
	if strings.HasPrefix(message, "unknown anchor") {
		message = "unknown anchor"
	}
	lines := strings.Split(text, "\n")
	line := min(len(lines), cmp.Or(refusal.Mark.Line, 1+strings.Count(text[:min(len(text), refusal.Mark.Index)], "\n")))
	switch begun := refusal.ContextMark.Line; {
	case needsQuotes.MatchString(lines[line-1]):
		message += `; put quotes around a value that starts with a sign, as in "{name}.audit" or "*.users"`
	case strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t"):
		message += "; indent with spaces, not tabs"
	case strings.Contains(strings.Join(lines[max(0, line-2):line], ""), ":\u00a0"):
		message += "; a colon here or on the line before has a non-breaking space after it"
	case begun > 0 && begun != line:
		message += fmt.Sprintf(" (%s that starts on line %d)", refusal.ContextMsg, begun)
	}
	return &lineError{line, "not valid YAML: " + message}
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// pairs yields the keys and values of a map.
func pairs(node *yaml.Node) func(yield func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i < len(node.Content) && yield(node.Content[i], node.Content[i+1]); i += 2 {
		}
	}
}

// expansion replaces aliases by what they stand for, which can be without end.
type expansion struct{ bytes int }

func (e *expansion) expand(node *yaml.Node, depth int) (*yaml.Node, error) {
	const deepest = 150 // MongoDB takes 100 levels in a document
	e.bytes += 1 + len(node.Value)
	switch {
	case depth > deepest || e.bytes > 4*LargestFile:
		return nil, fault(node, "this is nested too deeply, or its aliases repeat too much")
	case node.Kind == yaml.AliasNode:
		return e.expand(node.Alias, depth+1)
	case !slices.Contains([]string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}, node.ShortTag()):
		return nil, fault(node, "put quotes around a value that starts with !")
	case node.Anchor != "" && isNull(node):
		return nil, fault(node, "put quotes around a value that starts with &")
	}
	expanded := *node
	expanded.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		var err error
		if expanded.Content[i], err = e.expand(child, depth+1); err != nil {
			return nil, err
		}
	}
	if expanded.Kind == yaml.MappingNode {
		return &expanded, merge(&expanded)
	}
	return &expanded, nil
}

// merge replaces the << of a map by those entries of the other maps that it lacks, and refuses a repeated key.
func merge(node *yaml.Node) error {
	var own, others []*yaml.Node
	lines := map[string]int{}
	for key, value := range pairs(node) {
		switch {
		case key.Kind != yaml.ScalarNode:
			return fault(key, "a key must be a name")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			others = append(others, value.Content...)
		case key.ShortTag() == "!!merge":
			others = append(others, value)
		case lines[key.Value] > 0:
			return fault(key, "this key is already on line %d", lines[key.Value])
		default:
			lines[key.Value] = key.Line
			own = append(own, key, value)
		}
	}
	for _, other := range others {
		if other.Kind != yaml.MappingNode {
			return fault(other, "<< takes a map")
		}
		for key, value := range pairs(other) {
			if lines[key.Value] == 0 {
				lines[key.Value] = key.Line
				own = append(own, key, value)
			}
		}
	}
	node.Content = own
	return nil
}
