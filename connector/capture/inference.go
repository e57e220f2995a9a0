package capture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"github.com/cenkalti/backoff/v4"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/mongodb"
	"tailrace/internal/source"
	"tailrace/internal/supervise"
	"tailrace/sink"
)

// inference samples collections, and stores the columns that their topics need.
type inference struct {
	connector   string
	source      Source
	checkpoints Checkpoints
	reading     *supervise.Activity
	log         *slog.Logger

	stored checkpoint.Schemas // as last read; another worker may have added to them
}

// schemaOf returns the stored schema that a collection's records follow, if any, and the topic under which it is stored.
func (i *inference) schemaOf(c *collection) (home string, _ checkpoint.Schema) {
	if !c.Profile.Format.Infers() {
		return "", checkpoint.Schema{}
	}
	return i.stored.Of(c.Record().Topic)
}

func (i *inference) encoderOf(c *collection, columns json.RawMessage) (*format.Encoder, error) {
	encoder, err := format.New(c.Profile.Format, format.Collection{Connector: i.connector, Namespace: c.Namespace, Topic: c.Record().Topic,
		Options: c.info.Options, ShardKey: c.info.ShardKey, IDType: c.Record().IDType, Withheld: c.Record().Withheld, Schema: columns})
	if err != nil {
		return nil, parkFor(checkpoint.Unencodable, schemaError{err})
	}
	return encoder, nil
}

// extend returns once the stored schema has the columns that an event needs. A topic's first has those of a sample too.
func (i *inference) extend(ctx context.Context, c *collection, event *change.Event) error {
	if !c.Profile.Format.Infers() {
		return nil
	}
	var sample []bsoncore.Document
	if c.encoder.Accepted() == nil {
		err := i.reading.Retry(ctx, func(ctx context.Context) (err error) {
			sample, err = i.sample(ctx, c)
			return err
		})
		if err != nil {
			return err
		}
		if event.Document != nil { // it may be gone by now
			sample = append(sample, event.Document)
		}
	}
	extended := func(schema checkpoint.Schema) (checkpoint.Schema, error) {
		return i.extended(c, schema, sample, event)
	}
	return i.reading.Retry(ctx, func(ctx context.Context) error { return i.store(ctx, c, extended) })
}

func (i *inference) store(ctx context.Context, c *collection, extended func(checkpoint.Schema) (checkpoint.Schema, error)) error {
	var latest checkpoint.Schemas
	err := i.checkpoints.UpdateSchemas(ctx, func(stored checkpoint.Schemas) (checkpoint.Schemas, error) {
		changed, err := stored.Extending(c.Record().Topic, extended)
		latest = stored
		maps.Copy(latest, changed)
		return changed, err
	})
	_, terminal := errors.AsType[*parkError](err)
	switch {
	case err == nil:
		i.stored = latest
	case errors.Is(err, sink.ErrTooLarge):
		return backoff.Permanent(parkFor(checkpoint.Unencodable, schemaError{fmt.Errorf("the schema of %s is too large for the checkpoint topic: "+
			"raise its max.message.bytes, or name fields in TAILRACE_FIELDS_EXCLUDE", c.Namespace)}))
	case terminal || errors.Is(err, checkpoint.ErrUnusable):
		return backoff.Permanent(err)
	}
	return err
}

// extended returns a schema with a further version, unless the event needs none.
func (i *inference) extended(c *collection, schema checkpoint.Schema, sample []bsoncore.Document, event *change.Event) (checkpoint.Schema, error) {
	encoder, err := i.encoderOf(c, schema.Columns)
	if err != nil {
		return schema, err
	}
	if encoder.Pending() == nil {
		encoder.Learn(sample)
	} else {
		encoder.Accept(0, 0) // the stored version
	}
	_, _ = encoder.Encode(new(format.Output), event) // any other fault is met again when the record is made
	version := encoder.Pending()
	if version == nil {
		return schema, nil
	}
	if value, _ := c.Profile.Format.Subjects(c.Namespace, c.Record().Topic, version); value != nil {
		schema.Subject = value.Name
	}
	return schema.With(version.Number, version.Stored, version.Added), nil
}

// sample returns no documents where it never could return any. The schema then grows from the events alone.
func (i *inference) sample(ctx context.Context, c *collection) ([]bsoncore.Document, error) {
	shape := source.Shape{Namespace: c.Namespace, ShardKey: c.info.ShardKey, Pipeline: c.Profile.Pipeline}
	sample, err := i.source.Sample(ctx, shape, c.Profile.Filter, source.SampleSize)
	if source.Unreadable(err) || mongodb.Unauthorized(err) {
		i.log.Warn("the schema is inferred without a sample", "ns", c.Namespace.String(), "cause", err.Error())
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// Another collection may have been renamed to this name, with fields that were hidden
	// for it. Those are withheld only once the stream has come to the rename.
	info, err := i.source.Describe(ctx, c.Namespace)
	if uuid := c.Record().UUID; uuid != "" && info.UUID != "" && uuid != info.UUID {
		return nil, err
	}
	return sample, err
}
