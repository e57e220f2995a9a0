package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tailrace/internal/setting"
)

// LargestFile is in bytes. It is also the most that a ConfigMap holds.
const LargestFile = 1 << 20

// ReadFile returns the text of a settings file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, FileError(path, errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, LargestFile+1))
	if err != nil {
		return nil, FileError(path, errors.Unwrap(err))
	}
	if len(text) > LargestFile {
		return nil, FileError(path, errors.New("a settings file may have up to 1 MiB"))
	}
	return text, nil
}

// fileReader turns each entry of a YAML file into the text that its variable would hold.
type fileReader struct {
	path           string
	withoutSecrets bool

	references *references
	into       *Values
}

func (f fileReader) read(text []byte, environment []string, into *Values) error {
	f.references, f.into = newReferences(environment), into
	err := f.readText(text)
	if at, ok := errors.AsType[*lineError](err); ok {
		return faultAt(f.path, at.line, err)
	} else if err != nil {
		return FileError(f.path, err)
	}
	return nil
}

func (f fileReader) readText(text []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return err
	}
	root, err := parseYAML(f.references.mark(string(text)))
	if err != nil || root == nil {
		return err
	}
	return f.readSettings(root, "", f.into.general)
}

var (
	// word is the start of a key as far as it can be a name. The rest may be a value that lacks its space after the colon.
	word       = regexp.MustCompile(`^[\pL\pN_ .-]{0,100}`)
	separators = strings.NewReplacer("-", "_", ".", "_", " ", "_")
)

// nameOf returns a key as it is spelt in a variable.
func nameOf(key *yaml.Node) string {
	return separators.Replace(strings.ToUpper(strings.TrimSpace(key.Value)))
}

// readSettings reads the top of the file or, with its prefix, a rule.
func (f fileReader) readSettings(node *yaml.Node, prefix string, group variables) error {
	const form = `write each setting as "name: value" on a line of its own, with a space after the colon`
	if node.Kind != yaml.MappingNode {
		return fault(node, form)
	}
	lines := map[string]int{}
	for key, value := range pairs(node) {
		name := strings.TrimPrefix(nameOf(key), setting.Prefix)
		declared := lookUp(name)
		var err error
		switch {
		case lines[name] > 0:
			err = fault(key, "this key is already on line %d", lines[name])
		case name == "RULES" && prefix == "":
			err = f.readRules(value)
		case declared.Name == "" && (isNull(value) && node.Style&yaml.FlowStyle != 0 || word.FindString(key.Value) != key.Value):
			err = fault(key, form)
		case declared.Name == "":
			err = fault(key, "%s: %s", key.Value, noSuchSetting("", strings.ToLower(setting.Nearest(name, append(names(anywhere), "RULES", match)))))
		case prefix != "" && !declared.ByRule:
			err = fault(key, "%s: it cannot differ by collection, so it belongs outside the rules", declared.Key())
		case prefix == "" && name == match:
			err = fault(key, "match: it belongs in a rule, under rules")
		default:
			err = f.readSetting(declared, key, value, prefix, group)
		}
		if err != nil {
			return err
		}
		lines[name] = key.Line
	}
	return nil
}

func (f fileReader) readRules(node *yaml.Node) error {
	const form = "rules: write a map from each rule's name to its match and its settings"
	if isNull(node) {
		return nil
	} else if node.Kind != yaml.MappingNode {
		return fault(node, form)
	}
	for key, value := range pairs(node) {
		name := nameOf(key)
		switch {
		case value.Kind != yaml.MappingNode:
			return fault(key, form)
		case name == "" || word.FindString(key.Value) != key.Value:
			return fault(key, "a rule's name has up to 100 letters, digits, dots, dashes and underscores")
		case f.into.rules[name] != nil:
			return fault(key, "an earlier rule has this name, apart from letter case and punctuation")
		}
		f.into.rules[name] = variables{}
		if err := f.readSettings(value, rulePrefix(name), f.into.rules[name]); err != nil {
			return err
		}
		if f.into.rules[name][match] == "" {
			return fault(key, "%s: a rule needs a match, with the names or patterns of its collections", key.Value)
		}
	}
	return nil
}

func (f fileReader) readSetting(declared Setting, key, value *yaml.Node, prefix string, group variables) error {
	name := declared.Name
	text, err := f.text(declared, value)
	if plain := forms(name)[0]; f.withoutSecrets && lookUp(plain).Secret && value.Kind == yaml.ScalarNode && !isNull(value) {
		name, text, err = plain, standIn, nil
	}
	if err != nil {
		return fmt.Errorf("%s: %w", declared.Key(), err)
	}
	if text = strings.TrimSpace(text); text != "" {
		group[name] = text
		f.into.lines[prefix+name] = key.Line
	}
	return nil
}

// text returns what a setting's variable would hold.
func (f fileReader) text(declared Setting, value *yaml.Node) (string, error) {
	if err := checkIndentation(value); err != nil {
		return "", err
	}
	switch {
	case isNull(value):
		return "", nil
	case declared.Kind == Document && value.Kind == yaml.ScalarNode:
		return f.references.json(value)
	case declared.mayBeYAML() && value.Kind != yaml.ScalarNode:
		var document extendedJSON
		err := document.write(value, f.references)
		return document.String(), err
	case declared.Kind == List || declared.Kind == Map:
		return f.list(value)
	case value.Kind != yaml.ScalarNode:
		return "", fault(value, "it takes one value; put quotes around one that starts with { or [")
	}
	return f.references.text(value)
}

// checkIndentation refuses a secret that has slipped under another setting, whose errors and uses would show it.
func checkIndentation(node *yaml.Node) error {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle == 0 && i%2 == 0 && lookUp(nameOf(child)).Secret {
			return fault(child, "%s is a setting of its own: remove the spaces before it", child.Value)
		}
		if err := checkIndentation(child); err != nil {
			return err
		}
	}
	return nil
}

// list returns items with commas between them. An entry of a map is the item name=value.
func (f fileReader) list(node *yaml.Node) (string, error) {
	switch {
	case isNull(node):
		return "", nil
	case node.Kind == yaml.ScalarNode:
		return f.references.text(node)
	}
	var text strings.Builder
	for i, child := range node.Content {
		item, err := f.list(child)
		switch {
		case err != nil:
			return "", err
		case node.Kind == yaml.MappingNode && i%2 == 1 && item == "":
			return "", fault(node.Content[i-1], "this name has no value")
		case node.Kind == yaml.MappingNode && i%2 == 1:
			text.WriteString("=")
		case i > 0:
			text.WriteString(",")
		}
		text.WriteString(item)
	}
	return text.String(), nil
}
