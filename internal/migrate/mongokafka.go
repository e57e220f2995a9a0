package migrate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/format"
)

const mongoKafkaURI = "mongodb://localhost:27017,localhost:27018,localhost:27019"

// Each test of ns, and each expression in one, is asked about every collection that the others name.
const (
	mostNameTests       = 1024
	mostNameExpressions = 128
)

func (t *translation) mongoKafka() {
	t.set("connection.uri", "MONGO_URI", forOurDriver(cmp.Or(t.take("connection.uri"), mongoKafkaURI)))
	t.set("connector.class", "FORMAT", string(format.MongoKafka))
	t.mongoKafkaCollections(t.mongoKafkaOutput())
	t.mongoKafkaTopics()
	t.mongoKafkaStartup()
	t.apply("", table{same: mongoKafkaTable.same})
	t.tolerance("mongo.errors.tolerance", "errors.tolerance")
	t.transforms()
}

func (t *translation) mongoKafkaCollections(publish format.Publish) {
	switch database, collection := t.take("database"), t.take("collection"); {
	case database == "":
		t.watch = everything
		if collection != "" {
			t.obsolete("collection", "without a database the whole cluster is watched")
		}
	case collection == "":
		t.watch = t.named("database", database, databaseName)
	default:
		t.watch = t.named("collection", database+"."+collection, wholeName)
	}
	needed := []string{"ns"} // without which the connector publishes nothing
	if publish == format.PublishEvent {
		needed = []string{"documentKey", "ns", "operationType", "clusterTime", "wallTime"} // Tailrace keeps these whatever is listed
	}
	stages := t.pipeline("pipeline", needed...)
	if slices.ContainsFunc(stages, func(stage bson.Raw) bool { return len(leftOut(stage.Index(0), "documentKey")) > 0 }) &&
		t.variable("MONGO_KAFKA_KEY_SCHEMA").Value == "" { // the connector then falls back on the event's _id
		t.set("pipeline", "MONGO_KAFKA_TOKEN_KEY", "true")
	}
	if len(stages) > 0 && t.take("collation") != "" {
		t.refuse("collation", "the pipeline always runs under the simple collation")
	}
	// The pipeline stays, and narrowing WATCH only spares topics, snapshots and cursors.
	filter := filterOf(stages)
	if tests, expressions := filter.namespaceTests(); tests > mostNameTests || expressions > mostNameExpressions {
		t.refuse("pipeline", "it has more than 1,024 tests of ns, or more than 128 expressions in them: list the names in one $in")
		return
	}
	if len(stages) > 0 && t.hides(t.watch.String()+t.variable("PIPELINE").Value) {
		filter = condition{kind: opaque}
	}
	t.exclude = filter.rejected(t.watch)
	t.watch = filter.bound(t.watch)
	t.setWatch("database")
	if publish != format.PublishDocument {
		t.hideDDL(filter)
	}
}

// hideDDL skips the drops and renames that the connector's pipeline hid, since ours lets them pass.
func (t *translation) hideDDL(filter condition) {
	hidden, unsure := map[string]change.Patterns{}, false
	excluded := change.NewIndex(t.exclude)
	for _, pattern := range t.watch {
		var names []string
		for _, op := range []change.Op{change.Drop, change.Rename} {
			verdict := filter.judge(ddl{op, pattern, excluded})
			unsure = unsure || verdict == perhaps
			if verdict == fails {
				names = append(names, string(op))
			}
		}
		list := strings.Join(names, ",")
		hidden[list] = append(hidden[list], pattern)
	}
	for _, list := range []string{"drop,rename", "drop", "rename"} {
		t.setWhere("pipeline", "DDL", hidden[list], "SKIP_OPERATIONS", list)
	}
	if unsure {
		t.check("pipeline", "drops and renames pass it in Tailrace; if it hid them, set TAILRACE_SKIP_OPERATIONS=drop,rename")
	}
}

const formatters = "com.mongodb.kafka.connect.source.json.formatter."

func (t *translation) mongoKafkaOutput() format.Publish {
	for _, part := range []string{"key", "value"} {
		option, likely := "output.format."+part, format.SchemaConverter
		output := t.choose(option, "json", "bson", "schema")
		if output == "schema" {
			t.outputSchema(part)
		}
		raw := output == "bson"
		if raw {
			likely = format.BytesConverter
		}
		if raw != (t.converter(part, likely) == format.BytesConverter) {
			t.refuse(option, "bson goes with ByteArrayConverter, and json and schema with the others")
		}
	}
	formatter := t.choose("output.json.formatter", formatters+"DefaultJson", formatters+"ExtendedJson", formatters+"SimplifiedJson")
	t.set("output.json.formatter", "MONGO_KAFKA_JSON", strings.ToLower(strings.TrimSuffix(formatter[len(formatters):], "Json")))
	if option := "change.stream.document.key.as.key"; t.choose(option, "true", "false") == "false" {
		t.set(option, "MONGO_KAFKA_TOKEN_KEY", "true")
	}

	images := map[string]string{"updateLookup": "lookup", "whenAvailable": "when-available", "required": "required"}
	const after, before, only = "change.stream.full.document", "change.stream.full.document.before.change", "publish.full.document.only"
	t.set(after, "FULL_DOCUMENT", images[t.choose(after, "default", "updateLookup", "whenAvailable", "required")])
	t.set(before, "BEFORE", images[t.choose(before, "default", "off", "whenAvailable", "required")])
	if !t.flag(only) {
		t.dismiss("", only+".tombstone.on.delete", "it needs "+only)
		return format.PublishEvent
	}
	publish := format.PublishDocument
	if t.flag(only + ".tombstone.on.delete") {
		publish = format.PublishTombstones
	}
	t.set(only, "FULL_DOCUMENT", "lookup")
	t.set(only, "MONGO_KAFKA_PUBLISH", string(publish))
	return publish
}

func (t *translation) mongoKafkaStartup() {
	const option = "startup.mode"
	modes := []string{"latest", "timestamp", "copy_existing"}
	if t.flag("copy.existing") {
		modes[0], modes[2] = modes[2], modes[0]
	}
	t.set(option, "SNAPSHOT", "never")
	switch t.choose(option, modes...) {
	case "timestamp":
		t.mongoKafkaStart()
	case "copy_existing":
		copied := t.mongoKafkaSnapshotCollections()
		t.setWhere(option, "COPY", copied, "SNAPSHOT", "initial")
		t.mongoKafkaSnapshotFilter(copied)
	}
}

// snapshotOption takes an option of the snapshot by its present name, or else by its former one.
func (t *translation) snapshotOption(name string) (option, value string) {
	option = "startup.mode.copy.existing." + name
	if t.left[option] == "" {
		option = "copy.existing." + name
	}
	return option, t.takeKnown(option)
}

func (t *translation) mongoKafkaSnapshotCollections() change.Patterns {
	option, expression := t.snapshotOption("namespace.regex")
	if expression == "" {
		return t.watch
	}
	t.requireNames(option)
	return t.watched(t.matchingAsMeant(option, expression, wholeName, func(anywhere string) string { return anywhere }))
}

func (t *translation) mongoKafkaStart() {
	const option = "startup.mode.timestamp.start.at.operation.time"
	text := t.takeKnown(option)
	if text == "" {
		return
	}
	var wrapped struct{ Time bson.Timestamp }
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil {
		t.startAt(option, time.Unix(seconds, 0))
	} else if moment, err := time.Parse(time.RFC3339, text); err == nil {
		t.startAt(option, moment)
	} else if _, err := readShellJSON(`{"time":`+text+`}`, &wrapped); err == nil {
		t.startAt(option, time.Unix(int64(wrapped.Time.T), 0))
	} else {
		t.refuse(option, "%q is not seconds, an ISO 8601 time or a BSON timestamp", text)
	}
}
