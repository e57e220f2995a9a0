// Package avro writes BSON as Avro in Confluent's wire format. The schema is
// given, never guessed, and a value is written exactly or refused by name.
package avro

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"tailrace/internal/setting"
)

// Settings choose the schema.
type Settings struct {
	Schema Source `env:"AVRO_SCHEMA" envDefault:"envelope" help:"The Avro schema of the document: envelope keeps it as JSON in a string, and validator derives a schema from the collection's $jsonSchema. Any other value is the path of an .avsc file."`
}

// Source is where a document's schema comes from: one of these, or a file.
type Source string

// The sources other than a file.
const (
	Envelope  Source = "envelope"  // the document is JSON text
	Validator Source = "validator" // the collection's $jsonSchema
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Source) UnmarshalText(text []byte) error {
	if setting.Choose(s, text, Envelope, Validator) != nil {
		*s = Source(strings.TrimSpace(string(text)))
	}
	return nil
}

// Validate checks all that can be checked without a server.
func (s Settings) Validate() error {
	if s.Schema == Envelope || s.Schema == Validator {
		return nil
	}
	_, err := s.readSchema()
	return err
}

func (s Settings) readSchema() (string, error) {
	text, err := os.ReadFile(string(s.Schema))
	if err != nil {
		return "", setting.Invalid("AVRO_SCHEMA", fmt.Errorf("it takes %s, %s or the path of an Avro schema: %w", Envelope, Validator, err))
	}
	root, err := compile(string(text))
	if err == nil && root.fields == nil {
		err = errors.New("a document's schema must be a record")
	}
	if err != nil {
		return "", setting.Invalid("AVRO_SCHEMA", fmt.Errorf("%s: %w", s.Schema, err))
	}
	return string(text), nil
}
