package migrate

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"tailrace/internal/format"
	"tailrace/internal/mongodb"
)

func (t *translation) debezium() {
	t.debeziumFormerNames()
	t.debeziumURI()
	t.debeziumCollections()
	t.set("connector.class", "FORMAT", string(format.Debezium))
	key, value := t.converter("key", format.SchemaConverter), t.converter("value", format.SchemaConverter)
	t.debeziumTopics(key == format.SchemaConverter || value == format.SchemaConverter || key.Registers() || value.Registers())
	t.debeziumSnapshot()
	t.debeziumCursor()
	t.debeziumFields()
	if strings.HasSuffix(t.left["header.converter"], "StringConverter") { // which writes text and numbers as the default does
		t.take("header.converter")
	}
	t.apply("", table{same: debeziumTable.same})
	t.debeziumFormerDeletes()
	t.tolerance("event.processing.failure.handling.mode", "errors.tolerance")
	t.transforms()
	t.debeziumCapture()
}

func (t *translation) debeziumURI() {
	const option = "mongodb.connection.string"
	text, user, password := t.take(option), t.take("mongodb.user"), t.take("mongodb.password")
	source, tls := cmp.Or(t.take("mongodb.authsource"), "admin"), t.flag("mongodb.ssl.enabled")
	if t.flag("mongodb.ssl.invalid.hostname.allowed") {
		t.check("mongodb.ssl.invalid.hostname.allowed", "Tailrace checks the host's name; tlsInsecure=true in TAILRACE_MONGO_URI turns off that and every other check")
	}
	parts, readable := parseURI(text)
	switch {
	case text == "":
		t.refuse(option, "it is required")
	case user == "" && !tls:
	case !readable:
		t.check(option, "its value must also hold what mongodb.authsource and mongodb.ssl.enabled say")
	default:
		if user != "" {
			parts.set("authSource", source)
		}
		if tls {
			parts.remove("ssl")
			parts.set("tls", "true")
		}
		text = parts.String()
	}
	if user != "" && readable && !t.hides(user+password) {
		text = mongodb.WithLogin(text, user, password)
	} else if user != "" { // the value of a placeholder is not percent-encoded
		t.set("mongodb.user", "MONGO_USERNAME", user)
		t.set("mongodb.password", "MONGO_PASSWORD", password)
	}
	t.set(option, "MONGO_URI", forOurDriver(text))
}

func (t *translation) debeziumTopics(schemas bool) {
	prefix, delimiter := t.take("topic.prefix"), cmp.Or(t.take("topic.delimiter"), ".")
	t.set("topic.prefix", "DEBEZIUM_PREFIX", prefix)
	if prefix == "" {
		t.refuse("topic.prefix", "it is required")
	}
	if delimiter != "." {
		if schemas {
			t.refuse("topic.delimiter", "the names of schemas always have dots")
		}
		t.set("topic.delimiter", "TOPIC", prefix+delimiter+"{db}"+delimiter+"{collection}")
	}
	if t.flag("provide.transaction.metadata") {
		t.set("provide.transaction.metadata", "TRANSACTION_TOPIC", prefix+delimiter+cmp.Or(t.take("topic.transaction"), "transaction"))
	}
	const usual = "__debezium-heartbeat"
	beats := cmp.Or(t.take("topic.heartbeat.prefix"), usual) + delimiter + prefix
	beats = cmp.Or(t.take("topic.heartbeat.name"), beats)
	if beats != usual+"."+prefix {
		t.set("topic.heartbeat.prefix", "HEARTBEAT_TOPIC", beats)
	}
}

func (t *translation) debeziumSnapshot() {
	const option = "snapshot.mode"
	snapshot := "initial"
	switch t.debeziumSnapshotMode(option) {
	case "always":
		t.check(option, "Tailrace takes a snapshot on its first run and not on every start; `tailrace snapshot NS` takes another")
	case "no_data", "never":
		t.set(option, "SNAPSHOT", "never")
		t.dismiss("", "snapshot.include.collection.list snapshot.collection.filter.overrides*", "snapshot.mode does not use it")
		t.debeziumStart()
		return
	case "initial_only":
		snapshot = "only"
	case "when_needed":
		t.set(option, "ON_HISTORY_LOST", "snapshot")
	}
	t.dismiss("", "capture.start.op.time", "snapshot.mode does not use it")
	const list = "snapshot.include.collection.list"
	copied := t.watch
	if expressions := t.takeKnown(list); expressions != "" {
		copied = t.watched(t.listed(list, expressions, wholeName))
		t.checkListLater(list, expressions, copied)
	}
	if snapshot == "only" && !t.allWatchedIn(copied) { // the others would stream
		t.watch = copied
		t.setWatch(list)
		t.listChecks = t.listChecks[len(t.listChecks)-1:]
	}
	t.set(option, "SNAPSHOT", "never")
	t.setWhere(list, "COPY", copied, "SNAPSHOT", snapshot)
	t.debeziumSnapshotFilters(copied)
}

// debeziumSnapshotMode returns the mode, or the one that the options of configuration_based amount to.
func (t *translation) debeziumSnapshotMode(option string) string {
	mode := t.choose(option, "initial", "no_data", "never", "initial_only", "when_needed", "always", "configuration_based")
	if mode != "configuration_based" {
		return mode
	}
	const prefix = "snapshot.mode.configuration.based."
	switch copies, streams := t.flag(prefix+"snapshot.data"), t.flag(prefix+"start.stream"); {
	case copies && streams:
		return "always"
	case copies:
		return "initial_only"
	case !streams:
		t.refuse(option, "the connector neither takes a snapshot nor streams")
	}
	return "no_data"
}

func (t *translation) debeziumStart() {
	const option = "capture.start.op.time"
	text := cmp.Or(t.takeKnown(option), "-1")
	if both, err := strconv.ParseInt(text, 10, 64); err != nil {
		t.refuse(option, "%q is not a BSON timestamp as one number", text)
	} else if both >= 0 {
		t.startAt(option, time.Unix(both>>32, 0))
	}
}

func (t *translation) startAt(option string, moment time.Time) {
	if moment.Unix() < 1 {
		t.refuse(option, "Tailrace starts at a time, not at the oplog's start: give one that the oplog holds")
		return
	}
	t.set(option, "START_AT", moment.UTC().Format(time.RFC3339))
}

var skipped = map[string]string{"c": "insert", "u": "update,replace", "d": "delete", "r": "", "t": "", "none": ""}

func (t *translation) debeziumCursor() {
	var operations []string
	for _, letter := range items(t.takeKnown("skipped.operations")) {
		if names, known := skipped[strings.ToLower(letter)]; !known {
			t.refuse("skipped.operations", "%q is not one of c, u, d, r, t and none", letter)
		} else if names != "" {
			operations = append(operations, names)
		}
	}
	t.set("skipped.operations", "SKIP_OPERATIONS", strings.Join(operations, ","))

	if t.choose("cursor.oversize.handling.mode", "fail", "split") == "split" {
		t.obsolete("cursor.oversize.handling.mode", "large events are always split and joined")
	}
	t.choose("cursor.pipeline.order", "internal_first", "user_first")
	if stages := t.pipeline("cursor.pipeline", "documentKey"); len(stages) > 0 && t.options.takesSnapshot() {
		t.check("cursor.pipeline", "Debezium's snapshot ignores it, but Tailrace passes each snapshot row through it as an insert")
	}
}

func (o Options) takesSnapshot() bool {
	return !strings.EqualFold(o["snapshot.mode"], "no_data") && !strings.EqualFold(o["snapshot.mode"], "never")
}

func (t *translation) debeziumCapture() {
	const option = "capture.mode"
	mode := t.choose(option, "change_streams_update_full", "change_streams", "change_streams_with_pre_image", "change_streams_update_full_with_pre_image")
	document := "lookup"
	if t.choose("capture.mode.full.update.type", "lookup", "post_image") == "post_image" {
		document = "when-available"
	}
	if t.isOutbox() { // it publishes only inserts
		return
	}
	if !strings.Contains(mode, "update_full") {
		document = "off"
	}
	t.set(option, "FULL_DOCUMENT", document)
	if strings.HasSuffix(mode, "pre_image") {
		t.set(option, "BEFORE", "when-available")
	}
}
