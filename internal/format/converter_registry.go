package format

import (
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"tailrace/internal/change"
	"tailrace/internal/format/confluent"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/registry"
	"tailrace/internal/setting"
)

// schemaTypes has the language of each converter that needs a schema registry.
var schemaTypes = map[Converter]registry.Type{AvroConverter: registry.Avro, ProtobufConverter: registry.Protobuf, JSONSchemaConverter: registry.JSONSchema}

// Registers reports whether the converter needs a schema registry.
func (c Converter) Registers() bool { return schemaTypes[c] != "" }

// ConvertersRegister reports whether a converter needs a schema registry. Making a record can then fail with a confluent.MissingIDError.
func (s Settings) ConvertersRegister() bool {
	return s.Format.imitates() && (s.KeyConverter.Registers() || s.ValueConverter.Registers())
}

// confluent returns one of Confluent's converters. Its options go before the registry's settings, since keys and values may differ.
func (c Converter) confluent(s Settings, part registry.Part, options ConverterOptions) connectdata.Converter {
	r := s.Registry
	on := func(option string) bool { return options[option] == "true" }
	if strategy := options["subject.name.strategy"]; strategy != "" {
		r.Strategy = registry.Strategy(strategy)
	}
	if options["auto.register.schemas"] != "" {
		r.AutoRegister = setting.Bool(on("auto.register.schemas"))
	}
	r.Normalize = on("normalize.schemas")
	return confluent.NewConverter(confluent.Mapping{
		Type:            schemaTypes[c],
		KeepNulls:       on("ignore.default.for.nullables"),
		ScrubNames:      on("scrub.invalid.names"),
		NoMetadata:      options["connect.meta.data"] == "false",
		OptionalFields:  on("optional.for.nullables"),
		WrapperFields:   on("wrapper.for.nullables"),
		NumericDecimals: options["decimal.format"] == "numeric",
		ClosedObjects:   options["object.additional.properties"] == "false",
		SinceJava19:     s.Java == Java21 || s.Java == Java25,
	}, part, r)
}

// SampleSchemas returns the first few schemas that the converters would ask the registry about for some
// documents. It passes over a document that cannot be encoded, and fails only if none can.
func (e *Encoder) SampleSchemas(sample []bsoncore.Document) (all []*confluent.MissingIDError, failure error) {
	const most = 10
	var out Output
	encoded := false
	for i := 0; i < len(sample) && len(all) < most; i++ {
		var event change.Event
		if event.Parse(change.AppendRow(nil, change.Snapshot, e.collection.Namespace, change.AppendKey(nil, sample[i], e.collection.ShardKey), sample[i])) != nil {
			continue
		}
		failure = confluent.WithIDs(func() error {
			_, err := e.Encode(&out, &event)
			return err
		}, func(missing *confluent.MissingIDError) error {
			all = append(all, missing)
			missing.Resolve(0)
			return nil
		})
		encoded = encoded || failure == nil
	}
	if encoded {
		return all, nil
	}
	return nil, failure
}
