package migrate

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/format"
)

const (
	unwrapClass = "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState"
	outboxClass = "io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter"
	routerClass = "org.apache.kafka.connect.transforms.RegexRouter"
)

var unwrapTable = table{
	same: []same{
		{"delete.tombstone.handling.mode", "DEBEZIUM_DELETES", nil},
		{"delete.tombstone.handling.mode.rewrite-with-id", "DEBEZIUM_DELETES_WITH_ID", nil},
	},
	fixed: []fixed{
		{"flatten.struct", "false", "documents are not flattened"},
		{"array.encoding", "array", "arrays are not written as documents"},
		{"route.by.field", "", "only the outbox router takes the topic from a field"},
		{"field.name.adjustment.mode", "none", "names are not adjusted for Avro"},
		{"drop.tombstones delete.handling.mode", "", "Debezium 3.6 ignores this and earlier ones obey it: say what you want with delete.tombstone.handling.mode instead"},
	},
	obsolete: []remarked{
		{"flatten.struct.delimiter replace.null.with.default", whyNoEffect},
	},
}

var outboxTable = table{
	same: []same{
		{"collection.field.event.id", "OUTBOX_ID_FIELD", nil},
		{"collection.field.event.key", "OUTBOX_KEY_FIELD", nil},
		{"collection.field.event.payload", "OUTBOX_PAYLOAD_FIELD", nil},
		{"route.by.field", "OUTBOX_ROUTE_FIELD", nil},
		{"route.topic.replacement", "OUTBOX_TOPIC", routeTemplate.Replace},
	},
	fixed: []fixed{
		{"collection.expand.json.payload", "false", "the payload is not expanded"},
		{"route.tombstone.on.empty.payload", "false", "an empty payload is not made a tombstone"},
		{"route.topic.regex", "(?<routedByValue>.*)", "the field's whole value goes into the topic's name"},
		{"collection.field.event.timestamp", "", "a record's timestamp is the time of sending"},
		{"collection.field.event.schema.version", "", "schemas have no versions"},
	},
	checked: []remarked{
		{"tracing.*", "Tailrace adds no tracing headers; TAILRACE_OUTBOX_HEADERS can copy a field into one"},
	},
	obsolete: []remarked{
		{"collection.op.invalid.behavior", "updates of an outbox publish nothing"},
		{"collection.field.additional.missing", "a missing field gives no header"},
		{"collection.field.event.type", whyNoEffect},
	},
}

var routeTemplate = strings.NewReplacer("${routedByValue}", "{route}", "$1", "{route}")

// transforms translates the chain. The topics' names must be settled by now.
func (t *translation) transforms() {
	debezium := t.variable("FORMAT").Value == string(format.Debezium)
	for _, alias := range items(t.takeKnown("transforms")) {
		prefix := "transforms." + alias + "."
		option := prefix + "type"
		class, earlier := t.takeKnown(option), format.Transform(t.variable("DEBEZIUM_TRANSFORM").Value)
		t.apply(prefix, table{fixed: []fixed{{"predicate", "", "a transform applies to all records or to none"}}, obsolete: []remarked{{"negate plugin.version", whyNoEffect}}})
		switch {
		case class == routerClass && earlier != format.OutboxRouter:
			t.route(prefix)
		case class == unwrapClass && debezium && earlier == "":
			t.set(option, "DEBEZIUM_TRANSFORM", string(format.Unwrap))
			t.apply(prefix, unwrapTable)
			t.additions(prefix+"add.fields", "DEBEZIUM_ADD_FIELDS")
			t.additions(prefix+"add.headers", "DEBEZIUM_ADD_HEADERS")
		case class == outboxClass && debezium && earlier == "":
			t.set(option, "DEBEZIUM_TRANSFORM", string(format.OutboxRouter))
			t.apply(prefix, outboxTable)
			t.placements(prefix + "collection.fields.additional.placement")
		default:
			t.refuse(option, "%s is not reproduced here, only RegexRouter and, for Debezium, ExtractNewDocumentState or a final MongoEventRouter", cmp.Or(class, "a transform without a type"))
			t.dismiss(prefix, "*", whyNoEffect)
		}
		t.ignoreRest(prefix)
	}
}

// additions translates unwrap's lists of [struct.]field[:name].
func (t *translation) additions(option, variable string) {
	prefix := t.takeOr(option+".prefix", "__")
	var all []string
	for _, item := range items(t.takeKnown(option)) {
		path, name, _ := strings.Cut(item, ":")
		name = prefix + cmp.Or(name, strings.ReplaceAll(path, ".", "_"))
		if !strings.Contains(path, ".") && !slices.Contains([]string{"op", "ts_ms", "ts_us", "ts_ns"}, path) {
			path = "source." + path
		}
		all = append(all, path+"="+name)
	}
	t.set(option, variable, strings.Join(all, ","))
}

// placements translates the outbox router's list of field:place[:name].
func (t *translation) placements(option string) {
	var headers []string
	for _, item := range items(t.takeKnown(option)) {
		parts := strings.Split(item, ":")
		if len(parts) < 2 || len(parts) > 3 || !strings.EqualFold(parts[1], "header") {
			t.refuse(option, "%q is not reproduced, only field:header and field:header:name", item)
			continue
		}
		headers = append(headers, strings.Join(slices.Delete(parts, 1, 2), "="))
	}
	t.set(option, "OUTBOX_HEADERS", strings.Join(headers, ","))
}

var numberedGroup = regexp.MustCompile(`\$(\d)`)

// route translates a RegexRouter by running it on each topic's name.
func (t *translation) route(prefix string) {
	option := prefix + "regex"
	expression, replacement := t.takeKnown(option), numberedGroup.ReplaceAllString(t.take(prefix+"replacement"), "$${$1}")
	finder, err := regexp.Compile(expression)
	matcher, wholeErr := regexp.Compile(whole(expression))
	settings, loadErr := config.Load(t.Environment())
	switch {
	case err != nil || wholeErr != nil || expression == "":
		t.refuse(option, "%q is not an expression that Tailrace reads", expression)
		return
	case t.watch.Open():
		t.refuse(option, "it is reproduced only for collections that are named one by one, and %s has patterns; list the names, or remove the transform and set TAILRACE_TOPIC", t.watch)
		return
	case loadErr != nil: // validate reports it
		t.validate()
		return
	}
	rename := func(topic string) string {
		if t.hides(topic) {
			t.refuse(option, "it depends on the name %s: put the placeholder's value in", topic)
		}
		if !matcher.MatchString(topic) {
			return topic
		}
		at := finder.FindStringSubmatchIndex(topic)
		return topic[:at[0]] + string(finder.ExpandString(nil, replacement, topic, at)) + topic[at[1]:]
	}
	t.Variables = slices.DeleteFunc(t.Variables, func(v Variable) bool { return v.Name == "TOPIC" || strings.HasPrefix(v.Name, "RULE_TOPIC") })
	t.rules["TOPIC"] = 0
	for _, name := range t.watch {
		profile := settings.Connector.For(change.Namespace(name))
		topic, _ := profile.Format.Topic(profile.Topic, settings.Connector.Name, change.Namespace(name))
		topic = rename(topic)
		if topic == "" {
			t.refuse(prefix+"replacement", "it leaves %s no topic", name)
		}
		t.setWhere(prefix+"replacement", "TOPIC", change.Patterns{name}, "TOPIC", topic)
	}
	if topic := settings.Connector.Profiles[0].TransactionTopic; topic != "" {
		t.set(prefix+"replacement", "TRANSACTION_TOPIC", rename(topic))
	}
	if beats := settings.Connector.Profiles[0].Format; beats.HeartbeatInterval() > 0 {
		t.set(prefix+"replacement", "HEARTBEAT_TOPIC", rename(beats.HeartbeatName(settings.Connector.Name)))
	}
}
