package transform

import (
	"slices"
	"strings"
)

// The types that others ask for by name.
const (
	Unwrap          = "ExtractNewDocumentState"
	OutboxRouter    = "MongoEventRouter"
	regexRouter     = "RegexRouter"
	timestampRouter = "TimestampRouter"
)

// kind is one of the Java classes. It has one of the three functions.
type kind struct {
	name, java string // the class, and its package
	options    string // separated by spaces

	whole     func(*options) func(*scratch, *record) error
	part      func(*options) partFunc // for a class with $Key and $Value
	predicate func(*options) predicate

	routes        bool // the topic that it gives depends on the topic alone
	readsEnvelope bool
}

// partFunc transforms a record's key or its value.
type partFunc func(s *scratch, r *record, in value) (value, error)

const (
	kafka      = "org.apache.kafka.connect.transforms."
	predicates = kafka + "predicates."
	debezium   = "io.debezium.transforms."
	mongoDB    = "io.debezium.connector.mongodb.transforms."

	nullOption = "replace.null.with.default"
	defaults   = " " + nullOption
)

var kinds = []kind{
	{name: "Cast", java: kafka, part: newCast, options: "spec" + defaults},
	{name: "DropHeaders", java: kafka, whole: newDropHeaders, options: "headers"},
	{name: "ExtractField", java: kafka, part: newExtractField, options: "field field.syntax.version" + defaults},
	{name: "Filter", java: kafka, whole: newFilter},
	{name: "Flatten", java: kafka, part: newFlatten, options: "delimiter"},
	{name: "HeaderFrom", java: kafka, part: newHeaderFrom, options: "fields headers operation" + defaults},
	{name: "HoistField", java: kafka, part: newHoistField, options: "field"},
	{name: "InsertField", java: kafka, part: newInsertField, options: "topic.field partition.field offset.field timestamp.field static.field static.value" + defaults},
	{name: "InsertHeader", java: kafka, whole: newInsertHeader, options: "header value.literal"},
	{name: "MaskField", java: kafka, part: newMaskField, options: "fields replacement" + defaults},
	{name: regexRouter, java: kafka, whole: newRegexRouter, options: "regex replacement", routes: true},
	{name: "ReplaceField", java: kafka, part: newReplaceField, options: "exclude include renames" + defaults},
	{name: "SetSchemaMetadata", java: kafka, part: newSetSchemaMetadata, options: "schema.name schema.version" + defaults},
	{name: "TimestampConverter", java: kafka, part: newTimestampConverter, options: "field target.type format unix.precision" + defaults},
	{name: timestampRouter, java: kafka, whole: newTimestampRouter, options: "topic.format timestamp.format"},
	{name: "ValueToKey", java: kafka, whole: newValueToKey, options: "fields" + defaults},

	{name: "ByLogicalTableRouter", java: debezium, whole: newLogicalTableRouter, routes: true,
		options: "topic.regex topic.replacement key.enforce.uniqueness key.field.name key.field.regex key.field.replacement schema.name.adjustment.mode"},
	{name: "HeaderToValue", java: debezium, whole: newHeaderToValue, options: "headers fields operation"},
	{name: Unwrap, java: mongoDB, whole: newUnwrap, readsEnvelope: true,
		options: "delete.tombstone.handling.mode delete.tombstone.handling.mode.rewrite-with-id " +
			"add.fields add.fields.prefix add.headers add.headers.prefix array.encoding flatten.struct flatten.struct.delimiter field.name.adjustment.mode"},
	{name: OutboxRouter, java: mongoDB + "outbox.", whole: newOutboxRouter, readsEnvelope: true,
		options: "collection.field.event.id collection.field.event.key collection.field.event.payload collection.field.event.timestamp " +
			"collection.field.event.schema.version collection.expand.json.payload collection.fields.additional.placement " +
			"collection.field.additional.missing collection.op.invalid.behavior route.by.field route.topic.regex route.topic.replacement route.tombstone.on.empty.payload"},

	{name: "HasHeaderKey", java: predicates, predicate: newHasHeaderKey, options: "name"},
	{name: "RecordIsTombstone", java: predicates, predicate: newRecordIsTombstone},
	{name: "TopicNameMatches", java: predicates, predicate: newTopicNameMatches, options: "pattern"},
}

// The endings of the classes that have two variants.
const (
	keyVariant   = "$Key"
	valueVariant = "$Value"
)

// findKind takes a class with or without its package, in any case. A dot may stand for
// its $, which a shell would expand. The variant is "" unless the class names one.
func findKind(class string) (_ *kind, variant string) {
	class = strings.ToLower(strings.TrimSpace(class))
	for _, ending := range []string{keyVariant, valueVariant} {
		if base, found := strings.CutSuffix(strings.ReplaceAll(class, "$", "."), "."+strings.ToLower(ending[1:])); found {
			class = base
			variant = ending
			break
		}
	}
	at := slices.IndexFunc(kinds, func(k kind) bool {
		return (strings.EqualFold(class, k.name) || strings.EqualFold(class, k.java+k.name)) && (variant == "" || k.part != nil)
	})
	if at < 0 {
		return nil, ""
	}
	return &kinds[at], variant
}

// Describe returns the short name of a transform's or a predicate's class, and its options. The name is "" for an unknown class.
func Describe(class string) (name string, options []string) {
	found, variant := findKind(class)
	if found == nil {
		return "", nil
	}
	return found.name + variant, strings.Fields(found.options)
}

// Types returns the names of all transforms and predicates.
func Types() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

// nearest has the settings that do the work of other classes, by a word in their names. The first row wins.
var nearest = []struct{ words, advice string }{
	{"partition", "TAILRACE_KEY_FIELD keys, and so partitions, Tailrace's own formats by a field"},
	{"rout topic", "TAILRACE_TOPIC with {doc.FIELD} routes Tailrace's own formats by a field, and RegexRouter renames topics"},
	{"filter", "TAILRACE_FILTER takes a MongoDB query on the document, and TAILRACE_PIPELINE a $match on the event"},
	{"mask encrypt hash redact", "TAILRACE_FIELDS_MASK masks fields, and with TAILRACE_MASK_KEY hashes them"},
	{"extractnewrecordstate", "it is for relational databases, and MongoDB's is " + Unwrap},
	{"json unwrap struct", Unwrap + " and TAILRACE_MONGO_KAFKA_VALUE_SCHEMA=infer make a struct of a document, and TAILRACE_FORMAT=document publishes it as it is"},
	{"drop tombstone", "Filter with RecordIsTombstone drops tombstones, and TAILRACE_FIELDS_EXCLUDE drops fields"},
	{"key", "ValueToKey and ExtractField$Key make a key of fields"},
}

// Advice says what comes closest to a class that is not reproduced.
func Advice(class string) string {
	simple := strings.ToLower(class[strings.LastIndex(class, ".")+1:])
	simple, _, _ = strings.Cut(simple, "$")
	if strings.Contains(class, ".outbox.") {
		return "MongoDB's outbox router is " + OutboxRouter
	}
	for _, row := range nearest {
		if slices.ContainsFunc(strings.Fields(row.words), func(word string) bool { return strings.Contains(simple, word) }) {
			return row.advice
		}
	}
	return "TAILRACE_PIPELINE reshapes events on the server, and the TAILRACE_FIELDS_ settings drop, rename and mask fields"
}
