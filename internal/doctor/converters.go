package doctor

import (
	"context"
	"errors"
	"fmt"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/confluent"
	"tailrace/internal/registry"
	"tailrace/internal/source"
)

// checkConverters asks the registry about the schemas that Confluent's converters make of a sample. It registers none.
func (e *checker) checkConverters(ctx context.Context, s inventory) (all findings) {
	names := s.where(func(name change.Namespace, info source.Info) bool {
		return info.Kind != "" && e.settings.For(name).Format.ConvertersRegister()
	})
	if len(names) == 0 {
		return nil
	}
	state, err := e.stored()
	if err != nil {
		return unchecked(err)
	}
	faults, standings := map[string]error{}, map[standing]int{}
	var faulty, rekeyed []string
	for _, text := range names {
		name, _ := change.ParseNamespace(text)
		schemas, err := e.sampleSchemas(ctx, name, s.catalog[name], e.settings.TopicOf(name, state.Collections[name].Topic))
		newKey := false
		for i := 0; i < len(schemas) && err == nil; i++ {
			var found standing
			found, err = standingOf(ctx, schemas[i])
			standings[found]++
			newKey = newKey || found == newVersion && schemas[i].Part == registry.Key
		}
		switch {
		case ctx.Err() != nil:
			return unchecked(fmt.Errorf("the schemas of %s: %w", name, context.Cause(ctx)))
		case err != nil:
			faulty, faults[text] = append(faulty, text), err
		case newKey:
			rekeyed = append(rekeyed, text)
		}
	}
	all.about(faulty, Fault, "%s cannot have its converters' schemas", func(first string) string { return faults[first].Error() })
	all.about(rekeyed, Warning, "the key's schema of %s is compatible with its subject, but is not registered there", func(string) string {
		return "its new id would change every key's bytes, and so its partition: compare the converter's options and TAILRACE_DEBEZIUM_SCHEMA_NAMES with the connector's"
	})
	return all.or(fmt.Sprintf("of the converters' schemas, %d are registered, %d would be a compatible new version, and %d would start a subject",
		standings[knownVersion], standings[newVersion], standings[newSubject]))
}

func (e *checker) sampleSchemas(ctx context.Context, name change.Namespace, info source.Info, topic string) ([]*confluent.MissingIDError, error) {
	const size = 100
	profile := e.settings.For(name)
	encoder, err := format.New(profile.Format, format.Collection{Connector: e.settings.Name, Namespace: name, Topic: topic, Options: info.Options, ShardKey: info.ShardKey})
	if err != nil {
		return nil, err
	}
	sample, err := e.mongo.Sample(ctx, source.Shape{Namespace: name, ShardKey: info.ShardKey, Pipeline: profile.Pipeline}, profile.Filter, size)
	if err != nil {
		return nil, err
	}
	return encoder.SampleSchemas(sample)
}

// standing is what a usable schema is to its subject.
type standing int

const (
	knownVersion standing = iota
	newVersion
	newSubject
)

func standingOf(ctx context.Context, s *confluent.MissingIDError) (standing, error) {
	if !s.Registry.AutoRegister {
		_, err := s.Registry.ID(ctx, s.Subject, s.Schema)
		return knownVersion, err
	}
	if _, err := s.Registry.Lookup(ctx, s.Subject, s.Schema); !errors.Is(err, registry.ErrNotRegistered) {
		return knownVersion, err
	}
	verdict, err := s.Registry.Check(ctx, s.Subject, s.Schema)
	switch {
	case err == nil && !verdict.Compatible:
		err = fmt.Errorf("a schema is not compatible with the latest version of the subject %s (%s): "+
			"relax the subject's compatibility, or publish to a new TAILRACE_TOPIC", s.Subject, verdict.Reasons)
	case verdict.First:
		return newSubject, nil
	}
	return newVersion, err
}
