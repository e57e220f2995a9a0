// Package registry is a client of Confluent Schema Registry's REST API, for
// Avro, Protobuf and JSON Schema. Each error says whether it may pass by itself,
// or else what to change, and none holds a password or a token.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// Type is a schema's language, as the registry spells it.
type Type string

// The types.
const (
	Avro       Type = "AVRO"
	Protobuf   Type = "PROTOBUF"
	JSONSchema Type = "JSON"
)

// Schema is one version of a subject.
type Schema struct {
	Type Type
	Name string // the full name of its record or message, for the strategies that use it
	Text string
}

var (
	// ErrUnavailable marks a fault that may pass by itself.
	ErrUnavailable = errors.New("the schema registry is unavailable")
	// ErrNotRegistered marks a schema that its subject does not have.
	ErrNotRegistered = errors.New("the schema is not registered")
)

// ID returns the id that records of a schema carry. It registers the schema,
// unless the settings say only to look it up.
func (s Settings) ID(ctx context.Context, subject string, schema Schema) (uint32, error) {
	if !s.AutoRegister {
		id, err := s.Lookup(ctx, subject, schema)
		if errors.Is(err, ErrNotRegistered) {
			err = fmt.Errorf("%w: register it, or set TAILRACE_SCHEMA_REGISTRY_AUTO_REGISTER=true", err)
		}
		return id, err
	}
	id, err := s.askID(ctx, "/subjects/"+url.PathEscape(subject)+"/versions", schema)
	if err != nil {
		return 0, fmt.Errorf("register a schema under the subject %s: %w", subject, err)
	}
	return id, nil
}

// Lookup returns the id of a schema that its subject has, or ErrNotRegistered. It changes nothing.
func (s Settings) Lookup(ctx context.Context, subject string, schema Schema) (uint32, error) {
	id, err := s.askID(ctx, "/subjects/"+url.PathEscape(subject), schema)
	if err != nil {
		return 0, fmt.Errorf("look a schema up under the subject %s: %w", subject, err)
	}
	return id, nil
}

func (s Settings) askID(ctx context.Context, path string, schema Schema) (uint32, error) {
	if s.Normalize {
		path += "?normalize=true"
	}
	answer, err := s.post(ctx, path, schema)
	if err == nil && answer.ID == nil {
		err = errors.New("the answer has no id: check TAILRACE_SCHEMA_REGISTRY_URL")
	}
	if err != nil {
		return 0, err
	}
	return *answer.ID, nil
}

// Verdict is what the registry says of a schema that is not yet registered.
type Verdict struct {
	Compatible bool
	First      bool   // the subject has no version yet
	Reasons    string // the registry's own, if it gives any
}

// Check asks whether a schema is compatible with the latest version of its
// subject. Any schema is with a subject that has none. It changes nothing.
func (s Settings) Check(ctx context.Context, subject string, schema Schema) (Verdict, error) {
	answer, err := s.post(ctx, "/compatibility/subjects/"+url.PathEscape(subject)+"/versions/latest?verbose=true", schema)
	switch {
	case errors.Is(err, ErrNotRegistered):
		return Verdict{Compatible: true, First: true}, nil
	case err != nil:
		return Verdict{}, fmt.Errorf("check a schema against the subject %s: %w", subject, err)
	}
	return Verdict{Compatible: answer.Compatible, Reasons: excerpt(strings.Join(answer.Reasons, "; "))}, nil
}
