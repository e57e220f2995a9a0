// Package avro reads the schemas that are given and not inferred: an .avsc
// file, a collection's validator, and Tailrace's own envelopes.
package avro

import (
	"fmt"
	"os"
	"strings"

	"tailrace/internal/format/schema"
	"tailrace/internal/setting"
)

// Settings choose the schema.
type Settings struct {
	Schema Source `env:"AVRO_SCHEMA" example:"infer" help:"The document's schema in a typed encoding: infer learns it from the documents, validator derives it from the collection's $jsonSchema, and envelope keeps the document as JSON in a string. Any other value is the path of an .avsc file. The default is envelope for Avro, and infer for the other typed encodings."`
}

// Source is where a document's schema comes from: one of these, or a file.
type Source string

// The sources other than a file.
const (
	Envelope  Source = "envelope"  // the document is JSON text
	Validator Source = "validator" // the collection's $jsonSchema
	Infer     Source = "infer"     // its documents; see package infer
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Source) UnmarshalText(text []byte) error {
	if setting.Choose(s, text, Envelope, Validator, Infer) != nil {
		*s = Source(strings.TrimSpace(string(text)))
	}
	return nil
}

// IsFile reports whether the source is the path of an .avsc file.
func (s Source) IsFile() bool { return s != "" && s != Envelope && s != Validator && s != Infer }

// Read returns the schema in a file.
func (s Source) Read() (text string, record *schema.Type, err error) {
	content, err := os.ReadFile(string(s))
	if err != nil {
		return "", nil, setting.Invalid("AVRO_SCHEMA", fmt.Errorf("it takes %s, %s, %s or the path of an Avro schema: %w", Infer, Validator, Envelope, err))
	}
	record, err = Parse(string(content))
	if err != nil {
		return "", nil, setting.Invalid("AVRO_SCHEMA", fmt.Errorf("%s: %w", s, err))
	}
	return string(content), record, nil
}
