package doctor

import (
	"context"
	"errors"
	"fmt"

	"tailrace/checkpoint"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/registry"
	"tailrace/internal/source"
)

// checkSchemas asks the registry about each schema that the bridge would use next. It registers none.
func (e *checker) checkSchemas(ctx context.Context, s inventory) (all findings) {
	names := s.where(func(name change.Namespace, info source.Info) bool {
		settings := e.settings.For(name).Format
		return info.Kind != "" && (settings.Registers() || settings.Infers()) && !settings.ConvertersRegister()
	})
	converters := e.checkConverters(ctx, s)
	if len(names) == 0 {
		return converters
	}
	state, err := e.stored()
	if err != nil {
		return unchecked(err)
	}
	faults, registered := map[string]error{}, 0
	var faulty []string
	for _, text := range names {
		name, _ := change.ParseNamespace(text)
		subjects, err := e.subjectsOf(ctx, name, s.catalog[name], state)
		for _, subject := range subjects {
			var known bool
			if known, err = askAbout(ctx, e.settings.For(name).Format.Registry, subject); err != nil {
				break
			} else if known {
				registered++
			}
		}
		if ctx.Err() != nil {
			all = unchecked(fmt.Errorf("the schema of %s: %w", name, context.Cause(ctx)))
			break
		}
		if err != nil {
			faulty, faults[text] = append(faulty, text), err
		}
	}
	all.about(faulty, Fault, "%s cannot have its schema", func(first string) string { return faults[first].Error() })
	return append(all.or(fmt.Sprintf("each can be used; the registry has %d of them", registered)), converters...)
}

// subjectsOf returns those of a collection's stored schema or, where it has none yet, of one from a sample.
func (e *checker) subjectsOf(ctx context.Context, name change.Namespace, info source.Info, state checkpoint.State) (subjects []format.Subject, err error) {
	profile, topic := e.settings.For(name), e.settings.TopicOf(name, state.Collections[name].Topic)
	_, stored := state.Schemas.Of(topic)
	encoder, err := format.New(profile.Format, format.Collection{Connector: e.settings.Name, Namespace: name, Options: info.Options, ShardKey: info.ShardKey,
		Schema: stored.Columns, DryRun: true})
	if err != nil {
		return nil, err
	}
	if encoder.Accepted() == nil && profile.Format.Registers() {
		sample, err := e.mongo.Sample(ctx, source.Shape{Namespace: name, ShardKey: info.ShardKey, Pipeline: profile.Pipeline}, profile.Filter, source.SampleSize)
		if err != nil {
			return nil, err
		}
		encoder.Learn(sample)
	}
	if encoder.Accepted() == nil { // the collection is empty
		return nil, nil
	}
	value, key := profile.Format.Subjects(name, topic, encoder.Accepted())
	for _, subject := range []*format.Subject{value, key} {
		if subject != nil {
			subjects = append(subjects, *subject)
		}
	}
	return subjects, nil
}

// askAbout reports whether a schema is registered, or returns why it could not be.
func askAbout(ctx context.Context, settings registry.Settings, subject format.Subject) (registered bool, err error) {
	if !settings.AutoRegister {
		_, err := settings.ID(ctx, subject.Name, subject.Schema)
		return err == nil, err
	}
	if _, err := settings.Lookup(ctx, subject.Name, subject.Schema); !errors.Is(err, registry.ErrNotRegistered) {
		return err == nil, err
	}
	verdict, err := settings.Check(ctx, subject.Name, subject.Schema)
	if err == nil && !verdict.Compatible {
		err = fmt.Errorf("it is not compatible with the latest version of the subject %s (%s): pin a compatible one in TAILRACE_AVRO_SCHEMA, "+
			"or publish to a new TAILRACE_TOPIC", subject.Name, verdict.Reasons)
	}
	return false, err
}
