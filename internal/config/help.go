package config

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"tailrace/internal/setting"
)

// takes says which values a setting takes. code marks one.
func (s Setting) takes(code func(string) string) string {
	choices := make([]string, len(s.Choices))
	for i, choice := range s.Choices {
		choices[i] = code(choice)
	}
	switch {
	case s.Secret:
		return "a secret"
	case len(choices) == 0:
		return string(s.Kind)
	case s.Kind == List:
		return "a list out of " + strings.Join(choices, ", ")
	}
	return strings.Join(choices, ", ")
}

// meaning returns the help, and what the setting needs in order to have an effect.
func (s Setting) meaning() string {
	for _, p := range slices.Backward(prerequisites) { // the later of two is the narrower
		if p.concerns(s.Name) {
			return s.Help + " It needs " + strings.ReplaceAll(p.needs, setting.Prefix, "") + "."
		}
	}
	return s.Help
}

// defaultText is "" where the help says what happens without the setting.
func (s Setting) defaultText() string {
	if s.Kind == Switch && s.Default == "" {
		return "false"
	}
	return s.Default
}

// exampleLine returns the example as a line of a file, or "".
func (s Setting) exampleLine() string {
	if s.Example == "" {
		return ""
	}
	value := valueNode(s, s.Example)
	if value.Kind != yaml.ScalarNode {
		value.Style = yaml.FlowStyle
	}
	line, _ := dump(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(s.Key()), value}})
	return strings.TrimSpace(string(line))
}

// WriteHelp describes some settings for a terminal.
func WriteHelp(out io.Writer, settings []Setting) error {
	var text strings.Builder
	for i, s := range settings {
		if i == 0 || s.Section != settings[i-1].Section {
			fmt.Fprintf(&text, "\n%s\n", s.Section)
		}
		facts := "Takes: " + s.takes(func(choice string) string { return choice }) + "."
		if value := s.defaultText(); value != "" {
			facts += " Default: " + value + "."
		}
		if s.ByRule {
			facts += " A rule can set it."
		}
		if s.NeedsRestart {
			facts += " A change needs a restart."
		}
		fmt.Fprintf(&text, "\n  %s\n%s%s", s.Name, wrap(s.meaning()), wrap(facts))
		if s.Example != "" {
			fmt.Fprintf(&text, "%sExample: %s\n", indent, s.exampleLine())
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

const indent = "      "

var upToALine = regexp.MustCompile(`(\S.{0,73}|\S+)(?: |$)`)

func wrap(text string) string { return upToALine.ReplaceAllString(text, indent+"$1\n") }

// markedInHelp matches what the manual shows as code: a setting's name, a flag, or a word with a sign that Markdown could act on.
var markedInHelp = regexp.MustCompile(`[^\s(]*[{*$<_=][^\s,)]*[^\s,.):;]|\b[A-Z][A-Z_]+\b|--[a-z-]+|\*`)

// WriteMarkdown writes the manual's page of all settings.
func WriteMarkdown(out io.Writer) error {
	code := func(text string) string { return strings.TrimPrefix("`"+text+"`", "``") }
	var page strings.Builder
	page.WriteString(`<!-- Generated from the tags of the settings structs by "go generate ./cmd/tailrace". Do not edit. -->

# All settings

A name such as ` + "`MONGO_URI` is the variable `TAILRACE_MONGO_URI`, and the key `mongo_uri` in a file. [Settings](settings.md) explains files, " +
		"variables and rules. `tailrace help settings` prints this list.\n\n" +
		"The last column says \"by rule\" if a [rule](settings.md#rules) can give some collections another value, " +
		"and \"restart\" if a [reload](settings.md#changing-settings) cannot change the setting.\n")
	for i, s := range Settings() {
		if i == 0 || s.Section != Settings()[i-1].Section {
			fmt.Fprintf(&page, "\n## %s\n\n| Name | Takes | Default | Meaning | Changes |\n|---|---|---|---|---|\n", s.Section)
		}
		meaning := markedInHelp.ReplaceAllStringFunc(s.meaning(), func(found string) string {
			if !strings.ContainsAny(found, "-{*$<_=") && lookUp(found).Name == "" { // an abbreviation, such as TLS
				return found
			}
			return code(found)
		})
		if s.Example != "" {
			meaning += " Example: " + code(s.exampleLine())
		}
		var changes string
		if s.ByRule {
			changes = "by rule"
		} else if s.NeedsRestart {
			changes = "restart"
		}
		fmt.Fprintf(&page, "| %s | %s | %s | %s | %s |\n", code(s.Name), s.takes(code), code(s.defaultText()), strings.ReplaceAll(meaning, "|", `\|`), changes)
	}
	_, err := io.WriteString(out, page.String())
	return err
}
