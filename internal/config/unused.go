package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/avro"
	"tailrace/internal/setting"
)

// prerequisite is what a collection needs for some settings to have an effect on it.
type prerequisite struct {
	settings []string // names, with * for any ending
	needs    string
	met      func(plan.Profile) bool
	// forConnector marks settings that are read from one profile, for the connector as a whole.
	forConnector bool
}

func hasFormat(formats ...format.Format) func(plan.Profile) bool {
	return func(p plan.Profile) bool { return slices.Contains(formats, p.Format.Format) }
}

func lacksFormat(f format.Format) func(plan.Profile) bool {
	return func(p plan.Profile) bool { return p.Format.Format != f }
}

// Masks and exclusions have no prerequisite. They are welcome in any format,
// since a collection can be renamed into one that shows its fields.
var prerequisites = []prerequisite{
	{settings: []string{"KEY_CONVERTER*", "VALUE_CONVERTER*", "CONNECTOR_JAVA"}, needs: "the debezium or mongo-kafka format",
		met: hasFormat(format.Debezium, format.MongoKafka)},
	{settings: []string{"HEARTBEAT_*"}, needs: "the debezium or mongo-kafka format, both set for the whole connector",
		met: hasFormat(format.Debezium, format.MongoKafka), forConnector: true},
	{settings: []string{"DEBEZIUM_*"}, needs: "the debezium format", met: hasFormat(format.Debezium)},
	{settings: []string{"DEBEZIUM_DELETES*"}, needs: "the debezium format with TAILRACE_DEBEZIUM_TRANSFORM=unwrap",
		met: func(p plan.Profile) bool {
			return p.Format.Format == format.Debezium && p.Format.Debezium.Transform == format.Unwrap
		}},
	{settings: []string{"MONGO_KAFKA_*"}, needs: "the mongo-kafka format", met: hasFormat(format.MongoKafka)},
	{settings: []string{"OUTBOX_*"}, needs: "the outbox format, or the debezium format with TAILRACE_DEBEZIUM_TRANSFORM=outbox",
		met: func(p plan.Profile) bool { return p.Format.Traits().Outbox }},
	{settings: []string{"TOPIC_LIMIT"}, needs: "a TAILRACE_TOPIC with {doc.FIELD}",
		met: func(p plan.Profile) bool { return p.Format.Route != "" }},
	{settings: []string{"TOPIC"}, needs: "a format other than outbox, which takes TAILRACE_OUTBOX_TOPIC", met: lacksFormat(format.Outbox)},
	{settings: []string{"AVRO_SCHEMA"}, needs: "TAILRACE_ENCODING=avro, protobuf, json-schema or connect",
		met: func(p plan.Profile) bool { return p.Format.Encoding.IsTyped() || p.Format.Avro.Schema == avro.Envelope }},
	{settings: []string{"FLATTEN"}, needs: "TAILRACE_ENCODING=avro, protobuf, json-schema or connect, in the event or document format",
		met: func(p plan.Profile) bool { return p.Format.Encoding.IsTyped() && p.Format.Format != format.KeyOnly }},
	{settings: []string{"METADATA_FIELDS"}, needs: "TAILRACE_ENCODING=avro, protobuf, json-schema or connect, in the document format",
		met: func(p plan.Profile) bool { return p.Format.Encoding.IsTyped() && p.Format.Format == format.Document }},
	{settings: []string{"SCHEMA_REGISTRY_*"}, needs: "TAILRACE_ENCODING=avro, protobuf or json-schema, or such a TAILRACE_KEY_ENCODING or converter",
		met: func(p plan.Profile) bool { return p.Format.Registers() }},
	{settings: []string{"MASK_*"}, needs: "TAILRACE_FIELDS_MASK",
		met: func(p plan.Profile) bool { return len(p.Format.Fields.Mask) > 0 }},
	{settings: []string{"SNAPSHOT_FILTER"}, needs: "TAILRACE_SNAPSHOT=initial or only",
		met: func(p plan.Profile) bool { return p.Snapshot != plan.SnapshotNever }},
	{settings: []string{"FIELDS_RENAME"}, needs: "a format other than key",
		met: func(p plan.Profile) bool { return !p.Format.Traits().KeyOnly }},
	{settings: []string{"FULL_DOCUMENT"}, needs: "a format that publishes the documents of updates, TAILRACE_FILTER, or a pipeline that reads them",
		met: func(p plan.Profile) bool { return publishesUpdates(p) || readsDocuments(p) }},
	{settings: []string{"BEFORE"}, needs: "a format that publishes change events, TAILRACE_FILTER, or a pipeline that reads fullDocumentBeforeChange",
		met: func(p plan.Profile) bool {
			return publishesUpdates(p) && p.Format.Format != format.Document || readsDocuments(p)
		}},
}

func readsDocuments(p plan.Profile) bool { return p.Filter != "" || p.Pipeline.ReadsDocument() }

func publishesUpdates(p plan.Profile) bool {
	return p.Format.Format != format.KeyOnly && !p.Format.Traits().Outbox
}

// findUnused returns an error for the first setting that no watched collection can use.
func findUnused(whole plan.Settings, all variables, rules []rule) error {
	everywhere := rule{settings: all}
	for _, r := range append([]rule{everywhere}, rules...) {
		for _, name := range slices.Sorted(maps.Keys(r.settings)) {
			for _, p := range prerequisites {
				if p.concerns(name) && !p.metUnder(r, whole) && !isDefault(name, r.settings[name]) {
					return setting.Invalid(r.variable(name), fmt.Errorf("it has no effect, because it needs %s: remove it, or change the other settings", p.needs))
				}
			}
		}
	}
	return nil
}

// variable returns the name of one of the rule's settings. A rule without patterns is the settings outside any rule.
func (r rule) variable(name string) string {
	if r.Match == nil {
		return name
	}
	return r.prefix() + name
}

func (p prerequisite) concerns(name string) bool {
	return slices.ContainsFunc(p.settings, func(pattern string) bool { return change.Glob(pattern, name) })
}

// metUnder reports whether some collection to which a rule applies can meet the prerequisite.
func (p prerequisite) metUnder(r rule, whole plan.Settings) bool {
	profiles := whole.Profiles
	if p.forConnector {
		profiles = []plan.Profile{*whole.Heartbeats()}
	}
	return slices.ContainsFunc(profiles, func(profile plan.Profile) bool {
		applies := r.Match == nil || slices.ContainsFunc(profile.Rules, func(other plan.Rule) bool { return other.Name == r.Name })
		return applies && p.met(profile)
	})
}

// isDefault reports whether a value says what leaving the setting out would, as a generated file may well do.
func isDefault(name, value string) bool {
	read := func(alone variables) plan.CollectionSettings {
		// Load has accepted the value, and an error of Complete is about settings that are left out here.
		settings, _ := parse[plan.CollectionSettings](alone, "")
		_ = settings.Complete(plan.Settings{})
		return settings
	}
	return reflect.DeepEqual(read(variables{name: value}), read(variables{}))
}
