package capture

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/confluent"
	"tailrace/internal/registry"
)

// schemaError says that a collection cannot have its schema, which is no fault of the event that needs it.
type schemaError struct{ error }

func (s schemaError) Unwrap() error { return s.error }

func isSchemaError(err error) bool { return errors.As(err, new(schemaError)) }

// schemas gives each collection an encoder for the latest schema of its topic.
//
// A version is stored, then registered, and then used. Whatever a crash leaves in
// the registry or in the topic is thus stored, and every later version extends it.
type schemas struct {
	inference *inference
	registrar *Registrar
	auditor   *auditor
	writer    *writer
	log       *slog.Logger
}

// newEncoder is for use between a collection's records.
func (s *schemas) newEncoder(ctx context.Context, c *collection) error {
	earlier := c.Record().SchemaIDs
	err := s.useLatest(ctx, c)
	if errors.Is(err, registry.ErrUnavailable) && s.useEarlier(c) {
		s.log.Warn("going on with the stored schema ids", "ns", c.Namespace.String(), "cause", errors.Unwrap(err).Error())
		return nil
	}
	if earlier.Key != 0 && earlier.Key != c.Record().SchemaIDs.Key { // the id is part of every key
		c.RecordsChange()
	}
	return err
}

// encode returns an event's records, under a new version if it needs one. A parkError stops the collection at it.
func (s *schemas) encode(ctx context.Context, c *collection, event *change.Event) ([]format.Record, error) {
	records, err := c.encoder.Encode(&s.writer.output, event)
	if err != nil && errors.Is(err, format.ErrSchemaPending) {
		if err := s.evolve(ctx, c, event); err != nil {
			return nil, err
		}
		records, err = c.encoder.Encode(&s.writer.output, event)
	}
	for err != nil {
		missing, lacks := errors.AsType[*confluent.MissingIDError](err)
		if !lacks {
			return nil, unencodable(c, event, err)
		}
		if err := s.registrar.resolve(ctx, missing); err != nil {
			return nil, registryFailed(ctx, c, err)
		}
		records, err = c.encoder.Encode(&s.writer.output, event)
	}
	return records, nil
}

func (s *schemas) evolve(ctx context.Context, c *collection, event *change.Event) error {
	if err := s.writer.flushOpen(); err != nil { // earlier records need not wait
		return err
	}
	if err := s.inference.extend(ctx, c, event); err != nil {
		return err
	}
	if err := s.useLatest(ctx, c); err != nil {
		return err
	}
	return s.writer.reserve(len(event.Raw))
}

func (s *schemas) useLatest(ctx context.Context, c *collection) error {
	home, stored := s.inference.schemaOf(c)
	encoder, err := s.inference.encoderOf(c, stored.Columns)
	if err != nil {
		return err
	}
	c.encoder = encoder
	version := encoder.Pending()
	if version == nil { // it has no schema, or gets one with its first record
		return nil
	}
	settings := c.Profile.Format.Registry
	value, key := c.Profile.Format.Subjects(c.Namespace, c.Record().Topic, version)
	keyID, err := s.registrar.id(ctx, settings, key)
	if err != nil {
		return registryFailed(ctx, c, err)
	}
	valueID, err := s.registrar.id(ctx, settings, value)
	if err != nil {
		return registryFailed(ctx, c, err)
	}
	used := c.Record().SchemaIDs.In(home)
	if err := s.audit(c, stored, used.Version, valueID); err != nil {
		return err
	}
	encoder.Accept(valueID, keyID)
	c.UseSchema(used.With(version.Number, digestOf(settings, value, key), valueID, keyID))
	return nil
}

// useEarlier goes back to the version that the collection has last used, if its ids still hold.
func (s *schemas) useEarlier(c *collection) bool {
	used, encoder := c.Record().SchemaIDs, c.encoder
	if used.Version != encoder.Pending().Number {
		var err error
		if encoder, err = encoder.At(used.Version); err != nil {
			return false
		}
	}
	value, key := c.Profile.Format.Subjects(c.Namespace, c.Record().Topic, encoder.Pending())
	if digestOf(c.Profile.Format.Registry, value, key) != used.Digest {
		return false
	}
	encoder.Accept(used.Values[used.Version], used.Key)
	c.encoder = encoder
	return true
}

func registryFailed(ctx context.Context, c *collection, cause error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(cause, registry.ErrUnavailable):
		return parkFor(checkpoint.NoRegistry, schemaError{fmt.Errorf("%s waits for the id of a schema, and goes on by itself once it has that: %w", c.Namespace, cause)})
	}
	return parkFor(checkpoint.Unencodable, schemaError{fmt.Errorf("%s cannot be encoded: %w", c.Namespace, cause)})
}

// audit reports the versions after the one that the collection has last used. They go
// with the checkpoint that has the new one, so a crash may repeat them and loses none.
func (s *schemas) audit(c *collection, schema checkpoint.Schema, used int, id uint32) error {
	for i, version := range schema.Versions {
		if version.Number <= used {
			continue
		}
		event := change.SchemaChange{Version: int32(version.Number), Added: version.Added}
		if i == len(schema.Versions)-1 {
			event.ID = int32(id)
		}
		s.log.Info("new schema version", "ns", c.Namespace.String(), "version", version.Number, "added", fmt.Sprintf("%.200s", strings.Join(version.Added, ", ")))
		if err := auditValue(s.auditor, c.Namespace, change.AuditSchema, event); err != nil {
			return err
		}
	}
	return nil
}

// digestOf differs wherever the ids of some subjects, any of which may be nil, can.
func digestOf(settings registry.Settings, subjects ...*format.Subject) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(settings.URLs)
	_ = json.NewEncoder(hash).Encode(subjects)
	if settings.Normalize {
		hash.Write([]byte("normalized"))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func waitsForRegistry(c *collection) bool {
	return c.Parked() && c.Record().Parked.Reason == checkpoint.NoRegistry
}
