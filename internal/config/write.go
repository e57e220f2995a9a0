package config

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"tailrace/internal/setting"
)

// YAML returns a settings file that means the same as entries of the form NAME=value.
func YAML(environment []string) ([]byte, error) {
	values, err := Read("", nil, environment)
	if err != nil {
		return nil, err
	}
	root, rules := settingsNode(values.general), &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(values.rules)) {
		rules.Content = append(rules.Content, textNode(strings.ToLower(name)), settingsNode(values.rules[name]))
	}
	if len(rules.Content) > 0 {
		root.Content = append(root.Content, textNode("rules"), rules)
	}
	return dump(root)
}

func dump(node *yaml.Node) ([]byte, error) {
	return yaml.Dump(node, yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

func settingsNode(group variables) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, declared := range append([]Setting{ruleMatch}, Settings()...) {
		if value, set := group[declared.Name]; set {
			node.Content = append(node.Content, textNode(declared.Key()), valueNode(declared, value))
		}
	}
	return node
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: escapeReferences(text)}
}

func escapeReferences(text string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		if isPlaceholder(found) {
			return found
		}
		return "$" + found
	})
}

// valueNode returns a variable's value as people write it in a file. Every setting also takes the variable's text as it is.
func valueNode(declared Setting, value string) *yaml.Node {
	switch {
	case declared.Kind == Document:
		if node, err := jsonNode(value); err == nil && node.Kind != yaml.ScalarNode {
			return node
		}
	case declared.Kind == List && !strings.Contains(value, "${"):
		var items setting.List
		_ = items.UnmarshalText([]byte(value)) // any text is a list
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range items {
			node.Content = append(node.Content, textNode(item))
		}
		return node
	case declared.Kind == Map && strings.Count(value, "=") == strings.Count(value, ",")+1:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for item := range strings.SplitSeq(value, ",") {
			name, value, _ := strings.Cut(item, "=")
			node.Content = append(node.Content, textNode(name), plainNode(value))
		}
		return node
	case declared.Kind == Switch || declared.Kind == Number:
		return plainNode(value)
	}
	return textNode(value)
}

// plainNode leaves a number or a boolean without quotes.
func plainNode(text string) *yaml.Node {
	if wholeNumber.MatchString(text) || text == "true" || text == "false" {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
	return textNode(text)
}

func jsonNode(text string) (*yaml.Node, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(&compact)
	decoder.UseNumber()
	return nextNode(decoder)
}

// nextNode reads one value from valid JSON.
func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case json.Delim:
		node := &yaml.Node{Kind: map[json.Delim]yaml.Kind{'{': yaml.MappingNode, '[': yaml.SequenceNode}[token]}
		for decoder.More() {
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
		return node, err
	case string:
		return textNode(token), nil
	}
	literal, _ := json.Marshal(token) // a number, a boolean or null
	return &yaml.Node{Kind: yaml.ScalarNode, Value: string(literal)}, err
}
