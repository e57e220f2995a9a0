package config

import (
	"encoding/json"
	"io"
	"strings"
)

// schema is the part of JSON Schema that describes a settings file.
type schema struct {
	Dialect     string            `json:"$schema,omitempty"`
	Title       string            `json:"title,omitempty"`
	Description string            `json:"description,omitempty"`
	Reference   string            `json:"$ref,omitempty"`
	Types       []string          `json:"type,omitempty"`
	Enum        []json.RawMessage `json:"enum,omitempty"`
	Pattern     string            `json:"pattern,omitempty"`
	Default     json.RawMessage   `json:"default,omitempty"`
	AnyOf       []schema          `json:"anyOf,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Required    []string          `json:"required,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	// Others is false, or the schema of the properties that are not listed.
	Others json.RawMessage `json:"additionalProperties,omitempty"`

	Definitions map[string]schema `json:"definitions,omitempty"`
}

// WriteSchema writes a JSON Schema by which editors complete and check a settings file.
// It takes names and choices in their usual spelling only.
func WriteSchema(out io.Writer) error {
	object, none := []string{"object"}, json.RawMessage("false")
	file := schema{Dialect: "http://json-schema.org/draft-07/schema#", Title: "Tailrace settings", Types: object, Others: none, Properties: map[string]schema{}}
	rule := schema{Types: object, Others: none, Required: []string{ruleMatch.Key()}, Properties: map[string]schema{ruleMatch.Key(): ruleMatch.schema()}}
	for _, s := range Settings() {
		file.Properties[s.Key()] = s.schema()
		if s.ByRule {
			rule.Properties[s.Key()] = schema{Reference: "#/properties/" + s.Key()}
		}
	}
	file.Properties["rules"] = schema{Description: "Other values for some collections, by a name that you choose for each rule.",
		Types: []string{"object", "null"}, Others: json.RawMessage(`{"$ref":"#/definitions/rule"}`)}
	file.Definitions = map[string]schema{"rule": rule}
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(file)
}

func (s Setting) schema() schema {
	described := schema{Description: s.Help}
	if value := s.defaultText(); value != "" {
		described.Default = literal(value)
	}
	var choice schema
	for _, word := range s.Choices {
		choice.Enum = append(choice.Enum, literal(word))
	}
	fromVariable := schema{Types: []string{"string", "null"}, Pattern: `\$\{`}
	switch {
	case s.Kind == Switch:
		described.AnyOf = []schema{{Types: []string{"boolean"}}, {Types: []string{"string"}, Pattern: "^(true|false|yes|no|on|off)$"}, fromVariable}
	case s.Kind == Number:
		described.AnyOf = []schema{{Types: []string{"integer", "string"}, Pattern: "^[0-9]+$"}, fromVariable}
	case s.Kind == Text && len(s.Choices) > 0:
		described.AnyOf = []schema{choice, fromVariable}
	case s.Kind == List || s.Kind == Map || s.mayBeYAML():
		described.Types = strings.Fields("array object string null")
		if len(s.Choices) > 0 {
			described.Items = &schema{AnyOf: []schema{choice, fromVariable}}
		}
	default:
		described.Types = strings.Fields("string number boolean null")
	}
	return described
}

// literal returns the JSON for what YAML makes of a word without quotes.
func literal(word string) json.RawMessage {
	if json.Valid([]byte(word)) {
		return json.RawMessage(word)
	}
	return json.RawMessage(quote(word))
}
